"""A pure function over a long series, on several processes, in order and in constant memory.

The pools of the standard library either take in the whole series at once, or outlive a killed parent.
"""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
from collections.abc import Callable, Generator, Iterable
from multiprocessing.connection import Connection
from typing import TypeVar

from lineage.errors import LineageError

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def mapped(
    work: Callable[[_Task], _Result], tasks: Callable[[], Iterable[_Task]], workers: int
) -> Generator[_Result, None, None]:
    """Workers take the tasks in turn. A full pipe holds a worker back, and a closed one ends it."""
    if workers == 1 or "fork" not in multiprocessing.get_all_start_methods():
        yield from map(work, tasks())
        return
    context = multiprocessing.get_context("fork")
    pipes: list[Connection] = []

    def serve(index: int, pipe: Connection) -> None:
        for parents_end in pipes:
            parents_end.close()
        with contextlib.suppress(ConnectionError):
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
                raise LineageError("a worker process died; try again with --workers 1") from None
            yield result
