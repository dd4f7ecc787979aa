"""How far a transfer is: a line on a terminal, and a log record at level INFO now and then."""

from __future__ import annotations

import logging
import shutil
import sys
import threading
import time
from collections.abc import Callable

from lineage.storage.backend import Advance, StorageError, one_line

_DRAW_SECONDS = 0.2
_LOG_SECONDS = 30


class Progress:
    def __init__(self, action: str, total: int, *, draw: bool = True) -> None:
        self.stop = threading.Event()
        """Once set, each transfer fails at its next step."""
        self._action, self._total, self._done = one_line(action), total, 0
        self._draws = draw and sys.stderr is not None and sys.stderr.isatty()
        self._drawn, self._logged = float("-inf"), time.monotonic()
        self._lock = threading.Lock()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._draws:
            self._draws = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        if kind is None:
            logging.getLogger("lineage").info("%s", self._status_line())

    def track(self, transfer: Callable[[Advance], None]) -> None:
        """Makes one try at a transfer, and counts its bytes. Those of a try that fails are taken back."""
        counts = []

        def advance(count: int) -> None:
            counts.append(count)
            self.advance(count)

        self.advance(0)
        try:
            transfer(advance)
        except BaseException:
            with self._lock:
                self._done -= sum(counts)
            raise

    def advance(self, count: int) -> None:
        with self._lock:
            self._done += count
            if self.stop.is_set():
                raise StorageError("the transfer was stopped")
            now = time.monotonic()
            if self._draws and now - self._drawn >= _DRAW_SECONDS:
                self._drawn = now
                line = self._status_line()[: shutil.get_terminal_size().columns - 1]
                print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
            if now - self._logged >= _LOG_SECONDS:
                self._logged = now
                logging.getLogger("lineage").info("%s", self._status_line())

    def _status_line(self) -> str:
        return f"{amount(self._done)} of {amount(max(self._total, self._done))}: {self._action}"


def amount(size: float) -> str:
    """Returns a number of bytes as text, such as `1.5 MB`."""
    if size < 1000:
        return f"{size:.0f} bytes"
    for unit in ("kB", "MB", "GB"):
        size /= 1000
        if size < 1000:
            return f"{size:.1f} {unit}"
    return f"{size / 1000:,.1f} TB"
