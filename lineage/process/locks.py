"""A lock between the threads and processes of a node, which the system frees if its holder dies.

Not `filelock`, which would add an audit hook and fork handlers to a process that is training.
"""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lineage.disk import StrPath, follow_first_umask

if sys.platform == "win32":
    import msvcrt

try:
    import fcntl
except ImportError:
    fcntl = None  # type: ignore[assignment]

_POLL_SECONDS = 0.05
_NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_descriptors: set[int] = set()


@dataclass(frozen=True)
class Lock:
    descriptor: int
    """A program that inherits it keeps the lock if this process is killed."""
    waited: bool
    """Whether another held the lock first."""


@contextlib.contextmanager
def locked(path: StrPath, *, on_wait: Callable[[], None] = lambda: None) -> Iterator[Lock]:
    """Holds the lock on `path`. Calls `on_wait` once if another has it, which may raise to give up."""
    descriptor, waited = os.open(path, os.O_RDWR | os.O_CREAT, 0o666), False
    _descriptors.add(descriptor)
    if not os.path.islink(path):
        follow_first_umask(path)
    try:
        while not _take(descriptor):
            if not waited:
                on_wait()
            waited = True
            time.sleep(_POLL_SECONDS)
        yield Lock(descriptor, waited)
    finally:
        if descriptor in _descriptors:
            if fcntl:
                # A fork that Python was not told of may share the descriptor.
                with contextlib.suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
            _descriptors.remove(descriptor)
            os.close(descriptor)


def _take(descriptor: int) -> bool:
    """Tries to lock the file without waiting. Returns False if another holds the lock."""
    try:
        if fcntl:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        elif sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            os.lockf(descriptor, os.F_TLOCK, 0)
    except (BlockingIOError, PermissionError):
        return False
    except OSError as error:
        # Some network file systems have no locks. The work must still be done.
        if error.errno not in _NO_LOCKS_HERE:
            raise
    return True


def _close_in_child() -> None:
    """Closes the locks after a fork: a data worker that outlived its parent would hold them for ever."""
    while _descriptors:
        os.close(_descriptors.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)
