"""Files by which a process says that it is making, or using, a staged copy.

Unlike a lock, they are seen by other nodes on an NFS mount with `nolock`. A claim names its process, and is
touched while that lives, for those who cannot see the process.
"""

from __future__ import annotations

import atexit
import contextlib
import glob
import json
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lineage.process.liveness import is_alive, this_process
from lineage.process.threads import start_ticking
from lineage.provenance.origins import marker_path
from lineage.run import Process
from lineage.staging.repeating import growing_pause
from lineage.staging.run_names import job_key

STALE_SECONDS = 30.0
_OLD_SECONDS = 600  # By our clock, which may differ from the file server's.
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class _Claim:
    touched: float
    job: str = ""
    is_alive: bool | None = None
    """None where its process cannot be seen from here."""

    @property
    def has_ended(self) -> bool:
        return self.is_alive is False or (not self.is_alive and time.time() - self.touched > _OLD_SECONDS)


@dataclass(frozen=True)
class Lease:
    path: Path
    content: bytes
    waited: bool
    """Whether a living process had it first."""

    def is_ours(self) -> bool:
        """Returns whether we still have it. After a long pause, another node may have taken us for dead."""
        with contextlib.suppress(OSError):
            return self.path.read_bytes() == self.content
        return False


@contextlib.contextmanager
def leased(path: Path, on_wait: Callable[[], None]) -> Iterator[Lease]:
    """Lets one process at a time into the block, of all that share the folder."""
    content, last, since, waited = _new_claim_content(), None, time.monotonic(), False
    while not _create_exclusively(path, content):
        if claim := _read_claim(path):
            if last is None or claim.touched != last.touched:
                waited, since = waited or bool(last or claim.is_alive), time.monotonic()
            if claim.has_ended or time.monotonic() - since > STALE_SECONDS:
                path.unlink(missing_ok=True)
                continue
            if last is None:
                on_wait()
            last = claim
        time.sleep(_POLL_SECONDS)
    lease = Lease(path, content, waited)
    stop_touching = start_ticking(lambda: _touch([path]), lambda age: growing_pause(age, STALE_SECONDS / 10))
    try:
        yield lease
    finally:
        stop_touching()
        if lease.is_ours():
            path.unlink()


def hold(target: Path) -> None:
    """Says that this process uses the copy, until it ends."""
    path = marker_path(target, f"{_token}-{os.getpid()}.user")
    _create_exclusively(path, _new_claim_content())
    if not _held:
        atexit.register(_remove_claims_at_exit, os.getpid())
        start_ticking(lambda: _touch(list(_held)), growing_pause)
    _held.add(path)


def is_held(target: Path, *, by_others: bool = False) -> bool:
    """Returns whether a running process uses the copy. With `by_others`, those of this job do not count."""
    for path in markers(target, "user"):
        claim = _read_claim(path)
        if claim and claim.has_ended:
            with contextlib.suppress(OSError):
                path.unlink()
        elif claim and not (by_others and (path in _held or claim.job == job_key())):
            return True
    return False


def markers(target: Path, kind: str) -> list[Path]:
    """Returns the target's marker files of one kind, such as `user`, of which each process has its own."""
    stem = marker_path(target, "")
    return list(stem.parent.glob(f"{glob.escape(stem.name)}*.{kind}"))


_token = os.urandom(4).hex()
_held: set[Path] = set()


def _new_claim_content() -> bytes:
    """Returns JSON that names this job and process, and that no other claim has."""
    process = this_process()
    seen = process and [process.scope, process.pid, process.start]
    return json.dumps({"job": job_key(), "process": seen, "token": os.urandom(8).hex()}).encode()


def _create_exclusively(path: Path, content: bytes) -> bool:
    try:
        with open(path, "xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    return True


def _read_claim(path: Path) -> _Claim | None:
    """Returns a claim file's time and job, and whether its process lives. None if there is no file."""
    try:
        # NFS renews what it knows of a file when that is opened.
        with open(path, "rb") as file:
            touched, content = os.fstat(file.fileno()).st_mtime, file.read()
    except FileNotFoundError:
        return None
    except PermissionError:
        return _Claim(path.stat().st_mtime)
    with contextlib.suppress(KeyError, TypeError, ValueError):
        fields, here = json.loads(content), this_process()
        process = Process(*fields["process"]) if fields["process"] else None
        if process and here and process.scope == here.scope:
            return _Claim(touched, fields["job"], is_alive(process) is not False)
        return _Claim(touched, fields["job"])
    return _Claim(touched)


def _touch(claims: list[Path]) -> None:
    """Sets the time of each claim to now, which shows that its process lives."""
    for path in claims:
        with contextlib.suppress(OSError):
            os.utime(path)


def _remove_claims_at_exit(pid: int) -> None:
    for path in _held if os.getpid() == pid else ():
        with contextlib.suppress(OSError):
            path.unlink()
