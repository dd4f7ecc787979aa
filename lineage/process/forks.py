"""Spreading work over forked processes. Where there is no fork, this process does it all.

The standard library's pools take in all tasks at once, need semaphores, and outlive a killed parent.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, TypeVar

from lineage.errors import LineageError

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_MAX_WORKERS = 8


class WorkerDiedError(LineageError):
    pass


def map_on_cores(work: Callable[[_Task], _Result], tasks: Sequence[_Task]) -> list[_Result]:
    """Maps `work` over the tasks. Only results are pickled, so `work` may be a closure over large data."""
    results: list[_Result] = []
    with contextlib.suppress(WorkerDiedError, OSError):
        results.extend(map_in_workers(work, lambda: tasks, min(usable_cores(), len(tasks)), quiet=True))
    # What a worker could not do is done here, where an error in `work` reaches the caller.
    return results + list(map(work, tasks[len(results) :]))


def usable_cores() -> int:
    """Returns how many workers to fork: 1 in a process with threads, such as a notebook or a training."""
    try:
        single = len(os.listdir("/proc/self/task")) == 1
        return min(len(os.sched_getaffinity(0)), _MAX_WORKERS) if single else 1
    except (OSError, AttributeError):
        return 1


def map_in_workers(
    work: Callable[[_Task], _Result],
    tasks: Callable[[], Iterable[_Task]],
    workers: int,
    *,
    quiet: bool = False,
) -> Generator[_Result, None, None]:
    """Yields the results in order, in constant memory. Each worker calls `tasks` and takes every nth.

    A full pipe holds a worker back, and a closed one ends it. With `quiet`, one that fails prints nothing.
    """
    if workers <= 1 or not _can_fork():
        yield from map(work, tasks())
        return
    import multiprocessing

    context = multiprocessing.get_context("fork")
    pipes: list[Any] = []

    def serve(index: int, pipe: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for parents_end in pipes:
            parents_end.close()
        with contextlib.suppress(Exception if quiet else ConnectionError):
            for task in itertools.islice(tasks(), index, None, workers):
                pipe.send(work(task))

    with contextlib.ExitStack() as ending:
        for index in range(workers):
            ours, theirs = context.Pipe()
            pipes.append(ours)
            process = context.Process(target=serve, args=(index, theirs))
            with theirs:
                process.start()
            ending.callback(process.join)
            ending.callback(process.kill)
            ending.callback(ours.close)
        for _, pipe in zip(tasks(), itertools.cycle(pipes)):
            try:
                result = pipe.recv()
            except (EOFError, OSError):
                raise WorkerDiedError("a worker process died; try again with --workers 1") from None
            yield result


def _can_fork() -> bool:
    import multiprocessing

    return hasattr(os, "fork") and not multiprocessing.current_process().daemon
