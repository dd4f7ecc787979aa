"""Signal handlers that are put back afterwards, and work on SIGTERM that does not change what it does.

MindSpore turns Ctrl-C into SIGTERM, and platforms stop a job with it. Neither unwinds the stack.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

from lineage.errors import mark_as_users


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Any) -> Iterator[None]:
    """Sets the handler for the block. Does nothing outside the main thread.

    A signal that is ignored stays so, as `nohup` asks, and so does one that is handled in C.
    """
    with contextlib.ExitStack() as restore:
        for number in numbers:
            if _can_handle(number):
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


class SigtermHook:
    """Calls `action` on SIGTERM, and then the previous handler, or dies as the process would have.

    `survived` is called if that handler returns. Hooks with a lower `order` run first, whichever was
    installed first, so that a run is recorded before it is uploaded. Forked children call no hook.
    """

    def __init__(
        self, action: Callable[[], None], *, survived: Callable[[], None] | None = None, order: int = 0
    ) -> None:
        self.action = action
        self.survived = survived
        self.order = order
        self.pid = os.getpid()

    def install(self) -> None:
        """Does nothing outside the main thread, or where the signal is ignored or handled in C."""
        if not _can_handle(signal.SIGTERM):
            return
        current = signal.getsignal(signal.SIGTERM)
        if self not in _hooks:
            _hooks.append(self)
        if not isinstance(current, _Handler):
            signal.signal(signal.SIGTERM, _Handler(current))

    def remove(self) -> None:
        if self in _hooks:
            _hooks.remove(self)
        if not _hooks and _in_main_thread():
            _restore()


class _Handler:
    # A user's handler may call the one of ours that it replaced, from inside a later one of ours.
    is_running = False

    def __init__(self, previous: Any) -> None:
        self.previous = previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if _Handler.is_running:
            self._pass_on(number, frame)
            return
        hooks = sorted((hook for hook in _hooks if hook.pid == os.getpid()), key=lambda hook: hook.order)
        _Handler.is_running = True
        try:
            _call_all([*(hook.action for hook in hooks), lambda: self._pass_on(number, frame)])
        finally:
            _Handler.is_running = False
        _call_all([hook.survived for hook in hooks if hook.survived])

    def _pass_on(self, number: int, frame: FrameType | None) -> None:
        if callable(self.previous):
            try:
                self.previous(number, frame)
            except Exception as error:
                mark_as_users(error)  # The signal may have arrived in the middle of recording.
                raise
        elif _Handler.is_outermost():
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)

    @staticmethod
    def is_outermost() -> bool:
        """False under a user's handler that chains to us: it would have skipped the default action."""
        current = signal.getsignal(signal.SIGTERM)
        return isinstance(current, _Handler) and not callable(current.previous)


_hooks: list[SigtermHook] = []


def _call_all(calls: list[Callable[[], None]]) -> None:
    if calls:
        try:
            calls[0]()
        finally:
            _call_all(calls[1:])


def _can_handle(number: int) -> bool:
    return _in_main_thread() and signal.getsignal(number) not in (None, signal.SIG_IGN)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _restore() -> None:
    current = signal.getsignal(signal.SIGTERM)
    if isinstance(current, _Handler):
        signal.signal(signal.SIGTERM, current.previous)


def _forget_in_child() -> None:
    # A data worker that is blocked in C would never run a Python handler, and so outlive its SIGTERM.
    _hooks.clear()
    _restore()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
