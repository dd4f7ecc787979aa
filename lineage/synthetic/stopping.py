"""Ctrl-C and SIGTERM as a request, which is granted between two runs."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator


class Stop:
    signal_number: int | None = None

    @property
    def requested(self) -> bool:
        return self.signal_number is not None

    def consume(self) -> None:
        """The signal was the expected way to end, and has done its job."""
        self.signal_number = None


@contextlib.contextmanager
def held_signals() -> Iterator[Stop]:
    """A signal waits for the end of the block, and then does what it would have done."""
    stop = Stop()
    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    previous = signal.signal(number, lambda got, frame: setattr(stop, "signal_number", got))
                    restore.callback(signal.signal, number, previous)
        yield stop
    if stop.signal_number is not None:
        signal.raise_signal(stop.signal_number)
