"""A lock between the threads and processes of a node, which the system frees if its holder dies.

Not `filelock`: it adds an audit hook to the process and has a say in each fork, and this one is training.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_POLL_SECONDS = 0.05
_descriptors: set[int] = set()


@contextlib.contextmanager
def locked(path: Path, *, on_wait: Callable[[], None] = lambda: None) -> Iterator[bool]:
    """Yields whether another held the lock first."""
    descriptor, waited = os.open(path, os.O_RDWR | os.O_CREAT, 0o666), False
    _descriptors.add(descriptor)
    try:
        while not _take(descriptor):
            if not waited:
                on_wait()
            waited = True
            time.sleep(_POLL_SECONDS)
        yield waited
    finally:
        if descriptor in _descriptors:
            if sys.platform != "win32":
                # A fork that Python was not told of may share the descriptor.
                with contextlib.suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
            _descriptors.remove(descriptor)
            os.close(descriptor)


def _take(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _forget_in_child() -> None:
    # A data worker that outlived its parent would hold the lock for ever.
    while _descriptors:
        os.close(_descriptors.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
