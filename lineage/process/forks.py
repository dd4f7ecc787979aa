"""Spreading work over the cores, where that is safe."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Sequence
from typing import TypeVar

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_MAX_WORKERS = 8


def map_on_cores(work: Callable[[_Task], _Result], tasks: Sequence[_Task]) -> list[_Result]:
    workers = min(usable_cores(), len(tasks))
    if workers > 1:
        import multiprocessing
        from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

        if not multiprocessing.current_process().daemon:
            try:
                pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker)
                try:
                    return list(pool.map(work, tasks))
                finally:
                    pool.shutdown(cancel_futures=True)
            except (OSError, NotImplementedError, BrokenProcessPool):
                pass  # No semaphores, or no room for more processes. One process gets there too.
    return list(map(work, tasks))


def usable_cores() -> int:
    """Forking is safe only in a process of one thread, which a notebook or a training is not."""
    try:
        return (
            min(len(os.sched_getaffinity(0)), _MAX_WORKERS) if len(os.listdir("/proc/self/task")) == 1 else 1
        )
    except (OSError, AttributeError):
        return 1


def _start_worker() -> None:
    import multiprocessing
    import threading

    def leave_with_parent() -> None:
        parent = multiprocessing.parent_process()
        if parent:
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
