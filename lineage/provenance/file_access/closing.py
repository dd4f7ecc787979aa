"""Notices when a command has closed an output, so that what another job then writes there is not its own."""

from __future__ import annotations

import contextlib
import os
import time

from lineage.disk import stamp_of
from lineage.provenance.digests import file_digest
from lineage.provenance.file_access.log import FileLog

_QUIET_SECONDS = 0.5
_MAX_AT_ONCE = 200
_HASHED_BYTES = 1 << 20


def note_closed_files(log: FileLog) -> None:
    """Takes the stamp of each written file that no process holds any more. Call it about once a second."""
    now = time.time()
    with log.refresh().lock:
        due = [(path, each) for path, each in log.being_written.items() if each.time < now - _QUIET_SECONDS]
        pids = list(log.ancestors)
    if not (due and os.path.isdir("/proc/self/fd")):
        return
    held = _inodes_held_open_by(pids)
    for path, opening in due[:_MAX_AT_ONCE]:
        stamp, digest = stamp_of(path), None
        # Native code may write elsewhere first, and rename that file much later.
        is_closed = stamp and stamp != opening.stamp and stamp.inode not in held
        if stamp and is_closed and stamp.size <= _HASHED_BYTES:
            with contextlib.suppress(OSError):
                digest = file_digest(path)
        with log.refresh().lock:
            if log.being_written.get(path) is not opening or stamp_of(path) != stamp:
                continue
            del log.being_written[path]
            if stamp and is_closed:
                log.closed[path] = stamp
                log.digests.update({(path, stamp): digest} if digest else {})
            elif stamp:  # A log that stays open is looked at less and less often.
                log.being_written[path] = opening._replace(time=now + min(now - (opening.changed or now), 60))


def _inodes_held_open_by(pids: list[int]) -> set[int]:
    held = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                if stamp := stamp_of(f"/proc/{pid}/fd/{name}"):
                    held.add(stamp.inode)
    return held
