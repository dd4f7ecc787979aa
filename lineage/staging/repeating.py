"""Staging's background work: done on request, and requested by the clock."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable

from lineage.process.threads import Task

_WARN_AGAIN_SECONDS = 300
SHORTEST_PAUSE_SECONDS = 2.0


class Repeater:
    """Does its work in a thread. Requests that come meanwhile are met by doing it once more."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._request: threading.Event | None = None
        self._is_working = self.has_failed = False
        self._warned = float("-inf")

    def request(self) -> threading.Event:
        """Asks for the work, and returns an event that is set once it has been done."""
        with self._lock:
            request = self._request = self._request or threading.Event()
            start, self._is_working = not self._is_working, True
        if start:
            Task(self._work_while_requested)
        return request

    def cancel(self) -> None:
        self._request = None

    def _work_while_requested(self) -> None:
        while request := self._take_request():
            try:
                self._work()
                self.has_failed, self._warned = False, float("-inf")
            except Exception as error:  # noqa: BLE001 - nothing here may end a training, or its later uploads
                self.has_failed = True
                if time.monotonic() - self._warned >= _WARN_AGAIN_SECONDS:
                    self._warned = time.monotonic()
                    logging.getLogger("lineage").warning("%s; this is tried again later", error)
            request.set()

    def _take_request(self) -> threading.Event | None:
        """Returns the pending request, or None after noting that the worker ends."""
        with self._lock:
            request, self._request = self._request, None
            self._is_working = request is not None
            return request


def growing_pause(age: float, longest: float = 30) -> float:
    """Returns short pauses while a job is young, when people look whether it runs, and longer ones later."""
    return min(max(age / 10, SHORTEST_PAUSE_SECONDS), longest)
