"""Work in background threads.

Not `concurrent.futures`: its executors refuse work while the interpreter exits, which is when results are
uploaded, and they delay Ctrl-C and the exit until every job has ended.
"""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from lineage.variables import THREADS

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_parallel(
    work: Callable[[_Item], _Result], items: Sequence[_Item], *, stop: threading.Event | None = None
) -> list[_Result]:
    """Returns the results in order. The first failure sets `stop`, and is raised when all threads end."""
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
    """Runs `work` in a daemon thread, or at once where no thread can start. Returns the thread."""
    thread = threading.Thread(target=work, name="lineage-staging", daemon=True)
    with contextlib.suppress(RuntimeError):
        thread.start()
        return thread
    # Python 3.12 starts no thread at exit.
    work()
    return thread


def finish(thread: threading.Thread) -> None:
    """Waits for a thread, and lets signals be handled meanwhile."""
    # A signal that reaches another thread is handled only when the main one wakes.
    while thread.is_alive():
        thread.join(0.2)


class Lane:
    """One daemon thread that runs jobs in turn. It starts on first use, and again in a forked child."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._pid: int | None = None
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()

    def submit(self, job: Callable[[], _Result]) -> Future[_Result]:
        if not self.is_running:
            self._jobs = queue.SimpleQueue()
            threading.Thread(target=self._run_jobs, name=self._name, daemon=True).start()
            self._pid = os.getpid()
        future: Future[_Result] = Future()
        self._jobs.put((job, future))
        return future

    @property
    def is_running(self) -> bool:
        return self._pid == os.getpid()

    def _run_jobs(self) -> None:
        while True:
            _run_into_future(*self._jobs.get())


def done_now(job: Callable[[], _Result]) -> Future[_Result]:
    """Runs a job that is too small to be worth a `Lane`, and returns its finished future."""
    future: Future[_Result] = Future()
    _run_into_future(job, future)
    return future


def _run_into_future(job: Callable[[], _Result], future: Future[_Result]) -> None:
    try:
        future.set_result(job())
    except Exception as error:  # noqa: BLE001 - the future carries it to the recorder
        future.set_exception(error)
