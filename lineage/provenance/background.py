"""Work beside a training that never keeps its process from exiting, as an executor's threads would."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future


class Lane:
    """One daemon thread that runs jobs in turn. It starts on first use, and again in a forked child."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._pid: int | None = None
        self._jobs: queue.SimpleQueue[tuple[Callable[[], str], Future[str]]] = queue.SimpleQueue()

    def submit(self, job: Callable[[], str]) -> Future[str]:
        if not self.is_running:
            self._jobs = queue.SimpleQueue()
            threading.Thread(target=self._work, name=self._name, daemon=True).start()
            self._pid = os.getpid()
        future: Future[str] = Future()
        self._jobs.put((job, future))
        return future

    @property
    def is_running(self) -> bool:
        return self._pid == os.getpid()

    @property
    def backlog(self) -> int:
        return self._jobs.qsize()

    def _work(self) -> None:
        while True:
            job, future = self._jobs.get()
            try:
                future.set_result(job())
            except Exception as error:  # noqa: BLE001 - the future carries it to the recorder
                future.set_exception(error)
