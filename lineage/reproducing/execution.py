"""Running a plan's command in its scratch folder, and saying what went wrong."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from lineage.provenance.snapshot import Snapshot
from lineage.redaction import redact, remember_secrets
from lineage.reproducing.buckets import KEY_FILES, install_upload_block, refused_upload, wrong_keys
from lineage.reproducing.planning import Plan, search_path
from lineage.reproducing.sandbox import Sandbox
from lineage.reproducing.scratch import Scratch, UnprotectedScratch
from lineage.values import listed

_POLL_SECONDS = 0.5
_REFUSAL = re.compile("Read-only file system|Value too large for defined data type|InvalidAccessKeyId")
# A platform's variables would send the second run's results where the first one's are.
_NOT_INHERITED = re.compile(r"LINEAGE_(RUN_.*|SNAPSHOT)|(LOCAL_)?OUTPUT_(URL|PATH)|RANK_.*|MS_ROLE")


@dataclass(frozen=True)
class Outcome:
    error: str | None = None
    """How the command failed."""
    blocked: str | None = None
    """What it was kept from writing to."""


def execute(
    plan: Plan, scratch: Scratch, snapshot: Snapshot, sources: Collection[str], has_enough: Callable[[], bool]
) -> Outcome:
    """Runs the command until it ends or `has_enough`. `sources` are what later steps of a chain will read.

    Raises NoSandboxError before anything is run.
    """
    inputs = {*sources, *(each.path for each in plan.inputs)}
    os.makedirs(plan.folder, mode=0o700, exist_ok=True)
    scratch.lay_out(inputs, () if plan.reads_buckets else list(map(os.path.expanduser, KEY_FILES)))
    sandbox = None if isinstance(scratch, UnprotectedScratch) else Sandbox(plan.folder)
    command = sandbox.command(plan.command, plan.working_folder) if sandbox else plan.command
    log, status = Path(plan.folder, "console.txt"), None
    environment = _second_run_environment(plan, scratch, snapshot)
    with _started(command, plan.folder if sandbox else plan.working_folder, environment, log) as process:
        while status is None and not refused_upload(plan.folder) and not has_enough():
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(_POLL_SECONDS)
    foreign = scratch.foreign(sandbox.close(), inputs) if sandbox else []
    error = f"the command ended with status {status}: {_last_error_line(log)}" if status else None
    if target := refused_upload(plan.folder):
        return Outcome(blocked=f"it was stopped before it wrote to {target}")
    if foreign:
        blocked = (
            f"it tried to change {listed(foreign)}, outside its project and its recorded outputs; the "
            "sandbox kept the change in the scratch folder"
        )
        return Outcome(error, blocked)
    return Outcome(error, _printed_refusal(log) if sandbox else None)


@contextlib.contextmanager
def _started(
    command: Sequence[str], folder: str, environment: dict[str, str], log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a command with its output in `log`, and kills it with its children when the block ends."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        # One by one, since msrun's workers have sessions of their own.
        with contextlib.suppress(psutil.Error):
            top = psutil.Process(process.pid) if process.poll() is None else None
            for each in (top, *top.children(recursive=True)) if top else ():
                with contextlib.suppress(psutil.Error):
                    each.kill()
        process.wait()


def _second_run_environment(plan: Plan, scratch: Scratch, snapshot: Snapshot) -> dict[str, str]:
    search = [install_upload_block(plan.folder), *map(scratch.seen_at, snapshot.import_folders)]
    search += filter(None, [os.environ.get("PYTHONPATH")])
    if "-packages" not in (ours := str(Path(__file__).parents[2])):
        search.append(ours)
    return {
        **{name: value for name, value in os.environ.items() if not _NOT_INHERITED.fullmatch(name)},
        **plan.variables,
        **scratch.variables(),
        **({} if plan.reads_buckets else wrong_keys()),
        "LINEAGE_SCRATCH": os.path.join(plan.folder, "staging"),
        "PATH": search_path(),
        "PWD": plan.working_folder,
        "PYTHONPATH": os.pathsep.join(search),
    }


def _printed_refusal(log: Path) -> str | None:
    """Returns a refusal of which only the writer learns: by a bucket, or where no overlay takes the write."""
    with contextlib.suppress(FileNotFoundError), log.open(errors="replace") as file:
        if line := next(filter(_REFUSAL.search, file), None):
            return f"it was blocked: {_redact_and_shorten(line.strip())}"
    return None


def _last_error_line(log: Path) -> str:
    if not log.exists():
        return "it deleted its own scratch folder"
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 20_000))
        lines = [line.strip() for line in file.read().decode(errors="replace").splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
    own = [line for line in lines if not line.startswith("lineage: ")]
    return _redact_and_shorten((errors or own or ["it printed nothing"])[-1])


def _redact_and_shorten(line: str) -> str:
    remember_secrets(dict(os.environ))
    text: str = redact(line)
    return text[:500]
