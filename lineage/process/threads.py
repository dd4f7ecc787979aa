"""Work in background threads.

Not `concurrent.futures`: its executors refuse work while the interpreter exits, which is when results are
uploaded, and they delay Ctrl-C and the exit until every job has ended.
"""

from __future__ import annotations

import contextlib
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from lineage.variables import THREADS

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Task(Generic[_Result]):
    """Work that begins at once in a daemon thread, or is done on the spot where no thread can start."""

    def __init__(self, work: Callable[[], _Result]) -> None:
        self._outcome: Future[_Result] = Future()
        self._thread = threading.Thread(target=self._run, args=(work,), name="lineage-task", daemon=True)
        try:
            self._thread.start()
        except RuntimeError:  # Python 3.12 starts no thread at exit.
            self._run(work)

    def wait(self, seconds: float) -> bool:
        """Returns whether the work has ended within that time. If not, it goes on."""
        if self._thread.is_alive():
            self._thread.join(seconds)
        return not self._thread.is_alive()

    def result(self) -> _Result:
        """Waits for the work, and returns or raises what it did."""
        while not self.wait(0.2):
            pass  # A signal that reaches another thread is handled only when the main one wakes.
        return self._outcome.result()

    def _run(self, work: Callable[[], _Result]) -> None:
        """Does the work, and keeps its result or its error."""
        try:
            self._outcome.set_result(work())
        except BaseException as error:  # noqa: BLE001 - raised again in the caller's thread
            self._outcome.set_exception(error)


def in_parallel(
    work: Callable[[_Item], _Result],
    items: Sequence[_Item],
    *,
    stop: threading.Event | None = None,
    threads: int | None = None,
) -> list[_Result]:
    """Returns the results in order. The first failure sets `stop`, and is raised when all threads end."""
    stopped, waiting = stop or threading.Event(), iter(range(len(items)))
    results: dict[int, _Result] = {}
    failures: list[BaseException] = []

    def take_turns() -> None:
        while not stopped.is_set() and (index := next(waiting, None)) is not None:
            try:
                results[index] = work(items[index])
            except BaseException as error:  # noqa: BLE001 - raised again in the caller's thread
                failures.append(error)
                stopped.set()

    try:
        for task in [Task(take_turns) for _ in range(min(threads or THREADS.read(), len(items)))]:
            task.result()
    finally:
        stopped.set()
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(items))]


def start_ticking(tick: Callable[[], None], pause: Callable[[float], float]) -> Callable[[], None]:
    """Calls `tick` in a daemon thread after each pause, and returns the function that stops it.

    `pause` is given the seconds since the start, and returns those until the next tick.
    """
    began, stopped = time.monotonic(), threading.Event()

    def tick_until_stopped() -> None:
        while not stopped.wait(pause(time.monotonic() - began)):
            tick()

    def stop() -> None:
        stopped.set()
        if thread.is_alive():
            thread.join()  # A query forks only while it is the one thread.

    thread = threading.Thread(target=tick_until_stopped, name="lineage-ticker", daemon=True)
    with contextlib.suppress(RuntimeError):  # Python 3.12 starts no thread at exit.
        thread.start()
    return stop


class Lane:
    """One daemon thread that runs jobs in turn. It starts on first use, and again in a forked child."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._pid: int | None = None
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()

    def submit(self, job: Callable[[], _Result]) -> Future[_Result]:
        if not self.is_running:
            self._jobs = queue.SimpleQueue()
            threading.Thread(target=self._run_queued_jobs, name=self._name, daemon=True).start()
            self._pid = os.getpid()
        future: Future[_Result] = Future()
        self._jobs.put((job, future))
        return future

    @property
    def is_running(self) -> bool:
        return self._pid == os.getpid()

    def _run_queued_jobs(self) -> None:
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
