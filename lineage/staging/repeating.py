"""Staging's background work: done on request, and requested by the clock."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from lineage.process.threads import in_background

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
            in_background(self._work_while_requested)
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
        with self._lock:
            request, self._request = self._request, None
            self._is_working = request is not None
            return request


class Ticker:
    """Ticks often while a job is young, when people look whether it has started, and less often later."""

    def __init__(self, tick: Callable[[], None], *, longest: float = 30) -> None:
        self._tick, self._longest = tick, longest
        self._stopped = threading.Event()

    def start(self) -> None:
        self.stop()
        self._stopped = threading.Event()
        thread = threading.Thread(
            target=self._tick_until_stopped, args=(self._stopped,), name="lineage-ticker", daemon=True
        )
        with contextlib.suppress(RuntimeError):  # Python 3.12 starts no thread at exit.
            thread.start()

    def stop(self) -> None:
        self._stopped.set()

    def _tick_until_stopped(self, stopped: threading.Event) -> None:
        began = time.monotonic()
        while not stopped.wait(
            min(max((time.monotonic() - began) / 10, SHORTEST_PAUSE_SECONDS), self._longest)
        ):
            self._tick()
