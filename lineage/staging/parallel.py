"""Many transfers at once.

`concurrent.futures` would refuse work while the interpreter exits, which is when results go up, and would
hold up Ctrl-C until every transfer had ended.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from lineage.staging.settings import THREADS

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_parallel(
    work: Callable[[_Item], _Result], items: Sequence[_Item], *, stop: threading.Event | None = None
) -> list[_Result]:
    """Results in the order of the items. The first failure sets `stop`, and is raised once all have."""
    stopped = stop or threading.Event()
    waiting, lock = iter(range(len(items))), threading.Lock()
    results: dict[int, _Result] = {}
    failures: list[BaseException] = []

    def take_turns() -> None:
        while not stopped.is_set():
            with lock:
                index = next(waiting, None)
            if index is None:
                return
            try:
                results[index] = work(items[index])
            except BaseException as error:  # noqa: BLE001 - raised again in the caller's thread
                failures.append(error)
                stopped.set()

    try:
        for thread in [in_background(take_turns) for _ in range(min(THREADS.read(), len(items)))]:
            finish(thread)
    finally:
        stopped.set()
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(items))]


def in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="lineage-staging", daemon=True)
    with contextlib.suppress(RuntimeError):
        thread.start()
        return thread
    # Python 3.12 starts no thread at exit.
    work()
    return thread


def finish(thread: threading.Thread) -> None:
    # A signal that reaches another thread is handled only when the main one wakes.
    while thread.is_alive():
        thread.join(0.2)
