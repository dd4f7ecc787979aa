"""The memory and CPU time of a job's processes on this machine."""

from __future__ import annotations

import contextlib
import functools
import time
from pathlib import Path, PurePosixPath

import psutil

from lineage.process.ranks import current_rank

# Launchers give all ranks of one job the same values. `msrun` may exit, so a common parent tells nothing.
_JOB_VARIABLES = ("MS_SCHED_HOST", "MS_SCHED_PORT", "PMIX_NAMESPACE", "RANK_TABLE_FILE", "MASTER_PORT")


class JobProcesses:
    """One process, the other ranks of its job, and the descendants of them all."""

    def __init__(self, pid: int | None) -> None:
        self._root = psutil.Process(pid)
        self._has_other_ranks = pid is None and current_rank().world_size > 1
        self.members = [self._root]
        self._shared_by: dict[psutil.Process, int] = {}
        self._shared = 0
        self._cpu_seconds: dict[psutil.Process, float] = {}
        self._cpu_read_at = time.time()

    def survey(self) -> None:
        """Finds the processes and the pages that they share. This walks their page tables, so it is slow."""
        members = {self._root, *self._processes_of_other_ranks()}
        for each in list(members):
            with contextlib.suppress(psutil.Error):
                members.update(each.children(recursive=True))
        shared_by, shared = {}, 0
        for each in members if len(members) > 1 else ():
            with contextlib.suppress(psutil.Error):
                memory = each.memory_full_info()
                shared_by[each] = memory.rss - memory.uss
                shared += getattr(memory, "pss", memory.uss) - memory.uss
        self.members, self._shared_by, self._shared = list(members), shared_by, shared

    def memory(self) -> int | None:
        """Returns resident bytes, with shared pages counted once. None if all processes have ended."""
        own = []
        for each in self.members:
            with contextlib.suppress(psutil.Error):
                if resident := each.memory_info().rss:
                    own.append(max(0, resident - self._shared_by.get(each, 0)))
        return self._shared + sum(own) if own else None

    def cpu_seconds(self) -> float:
        """Returns the CPU time that was used since the last call."""
        now, used, totals = time.time(), 0.0, {}
        for each in self.members:
            with contextlib.suppress(psutil.Error):
                total = totals[each] = sum(each.cpu_times()[:2])
                if each in self._cpu_seconds:
                    used += max(0, total - self._cpu_seconds[each])
                else:  # Only a share of a newly found process's time belongs to this interval.
                    used += total * min(1, (now - self._cpu_read_at) / max(now - each.create_time(), 0.01))
        self._cpu_seconds, self._cpu_read_at = totals, now
        return used

    def count_users_of(self, device: str) -> int:
        """Counts the processes that have mapped a device file, without workers that inherited the mapping."""
        parents = {}
        for each in self.members:
            with contextlib.suppress(psutil.Error, OSError):
                if device.encode() in Path(f"/proc/{each.pid}/maps").read_bytes():
                    parents[each.pid] = each.ppid()
        return sum(parent not in parents for parent in parents.values())

    def _processes_of_other_ranks(self) -> list[psutil.Process]:
        if not (self._has_other_ranks and (job := _launcher_variables_of(self._root))):
            return []
        return [each for each in psutil.process_iter() if _launcher_variables_of(each) == job]


@functools.lru_cache(maxsize=8192)
def _launcher_variables_of(process: psutil.Process) -> dict[str, str]:
    try:
        variables = process.environ()
    except (psutil.Error, OSError):
        return {}
    return {name: variables[name] for name in _JOB_VARIABLES if name in variables}


def memory_limit(root: Path = Path("/")) -> int:
    """Returns the tightest limit of this process's control groups, or else the machine's memory."""
    limits = [psutil.virtual_memory().total]
    for line in _read_text_or_empty(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = (controllers, "memory.limit_in_bytes") if controllers else ("", "memory.max")
        # A container is told its path on the host, but has its own group mounted at the top.
        path = PurePosixPath(group.lstrip("/"))
        groups = root / "sys/fs/cgroup" / mount
        texts = (_read_text_or_empty(groups / each / name) for each in (path, *path.parents))
        limits += [int(text) for text in texts if text.isdecimal()]
    return int(min(limits))


def _read_text_or_empty(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
