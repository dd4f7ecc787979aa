"""Whether a run without an end record is still running, judged with no server."""

from __future__ import annotations

import functools
import hashlib
import os
import time

from lineage.run import Process, Status

SILENT_AFTER_SECONDS = 3600


def this_process() -> Process | None:
    """Returns what identifies this process, or None where there is no /proc."""
    scope, start = _pid_scope(), _start_of("self")
    return Process(scope, os.getpid(), start) if scope and start else None


def status_now(process: Process | None, updated: float | None, synthetic: bool) -> Status:
    """Returns the status of a run whose file says `running`. A synthetic one without a process stays so."""
    alive = is_alive(process) if process else None
    if alive is not None:
        return Status.RUNNING if alive else Status.KILLED
    if (synthetic and not process) or updated is None or time.time() - updated < SILENT_AFTER_SECONDS:
        return Status.RUNNING
    return Status.SILENT


def is_alive(process: Process) -> bool | None:
    """Returns whether the process still runs, or None if that cannot be told from here."""
    if process.scope != _pid_scope() or not 0 < process.pid < 2**31:
        return None
    try:
        os.kill(process.pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    start = _start_of(str(process.pid))
    # Another start time means that the id was reused. /proc may hide other users' processes.
    return None if start is None else start == process.start


@functools.cache
def _pid_scope() -> str | None:
    """Returns an id of this boot and container, outside which a process id means nothing."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            identity = file.read() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return None
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def _start_of(pid: str) -> int | None:
    """Returns a process's start in clock ticks since boot, 0 for a zombie, and None if it is unknown."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        return 0 if fields[0] in (b"Z", b"X") else int(fields[19])
    except (OSError, IndexError):
        return None
