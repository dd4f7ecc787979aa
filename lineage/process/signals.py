"""Signal handlers that are put back afterwards, and work on SIGTERM that does not change what it does.

MindSpore turns Ctrl-C into SIGTERM, and platforms stop a job with it. Neither unwinds the stack.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

from lineage.errors import mark_as_users

_MAIN_THREADS_TURN_SECONDS = 0.02
_SENDER_BYTES = 12  # Linux's `struct ucred`, which starts with the process id.


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Any) -> Iterator[None]:
    """Sets the handler for the block. Does nothing outside the main thread.

    A signal that is ignored stays so, as `nohup` asks, and so does one that is handled in C.
    """
    with contextlib.ExitStack() as restore:
        for number in numbers:
            if _can_set_handler(number):
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


class SigtermHook:
    """Calls `action` on SIGTERM, and then the previous handler, or dies as the process would have.

    `action` may be called in another thread.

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
        """Installs the hook, except outside the main thread or where SIGTERM is ignored or handled in C."""
        if not _can_set_handler(signal.SIGTERM):
            return
        current = signal.getsignal(signal.SIGTERM)
        if self not in _hooks:
            _hooks.append(self)
        if not isinstance(current, _Handler):
            signal.signal(signal.SIGTERM, _Handler(current))
        _wakeup_thread.arm()

    def remove(self) -> None:
        if self in _hooks:
            _hooks.remove(self)
        if not _hooks and _in_main_thread():
            _restore_sigterm_handler()


class _Handler:
    # A user's handler may call the one of ours that it replaced, from inside a later one of ours.
    is_running = False

    def __init__(self, previous: Any) -> None:
        self.previous = previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if _Handler.is_running:
            self._call_previous_handler(number, frame)
            return
        _Handler.is_running, hooks = True, _hooks_of_this_process()
        try:
            actions = [] if _wakeup_thread.has_acted() else [hook.action for hook in hooks]
            _call_all([*actions, lambda: self._call_previous_handler(number, frame)])
        finally:
            _Handler.is_running = False
        _call_all([hook.survived for hook in hooks if hook.survived])

    def _call_previous_handler(self, number: int, frame: FrameType | None) -> None:
        if callable(self.previous):
            try:
                self.previous(number, frame)
            except Exception as error:
                mark_as_users(error)  # The signal may have arrived in the middle of recording.
                raise
        elif would_die():
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)


class _WakeupThread:
    """Python runs a handler only when the main thread is back from C, which in sink mode takes an epoch.

    The signal's number is written to a socket at once, and a thread that reads it acts for the handler.
    """

    def __init__(self) -> None:
        self._wakeup: int | None = None
        self._previous = -1
        self._acting = threading.Lock()
        self._has_acted = self._was_handled = False

    def arm(self) -> None:
        if os.name != "posix":
            return
        if self._wakeup is None:
            reader, writer = socket.socketpair()
            reader.setblocking(True)
            writer.setblocking(False)
            if sys.platform == "linux":
                reader.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            self._wakeup = writer.detach()
            threading.Thread(
                target=self._run_hooks_on_sigterm, args=(reader,), name="lineage-sigterm", daemon=True
            ).start()
        previous = signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)
        self._previous = self._previous if previous == self._wakeup else previous

    def disarm(self) -> None:
        if self._wakeup is not None and (current := signal.set_wakeup_fd(-1)) != -1:
            with contextlib.suppress(OSError, ValueError):  # Its owner may have closed it since.
                signal.set_wakeup_fd(self._previous if current == self._wakeup else current)

    def has_acted(self) -> bool:
        """Returns whether the thread ran the hooks. Waits for it, or else keeps it from starting."""
        with self._acting:
            has_acted, self._has_acted = self._has_acted, False
            self._was_handled = not has_acted
            return has_acted

    def _run_hooks_on_sigterm(self, reader: socket.socket) -> None:
        for numbers in _own_signals(reader):
            with contextlib.suppress(OSError):
                os.write(self._previous, numbers)  # An event loop has its signals from there.
            if signal.SIGTERM in numbers:
                time.sleep(_MAIN_THREADS_TURN_SECONDS)
                with self._acting:
                    is_ours = isinstance(signal.getsignal(signal.SIGTERM), _Handler)
                    was_handled, self._was_handled = self._was_handled, False
                    if is_ours and not (was_handled or self._has_acted):
                        self._has_acted = True
                        actions = [hook.action for hook in _hooks_of_this_process()]
                        _call_all([*actions, _die_unless_user_handles_sigterm])


def _own_signals(reader: socket.socket) -> Iterator[bytes]:
    """Yields this process's signal numbers. A child forked in C writes its own to the same socket."""
    while True:
        numbers, senders, _, _ = reader.recvmsg(512, socket.CMSG_SPACE(_SENDER_BYTES))
        if not numbers:
            return
        if all(int.from_bytes(sender[:4], sys.byteorder) == os.getpid() for _, _, sender in senders):
            yield numbers


def _die_unless_user_handles_sigterm() -> None:
    if would_die():
        import ctypes

        ctypes.CDLL(None).signal(signal.SIGTERM, None)  # Python sets handlers only in the main thread.
        os.kill(os.getpid(), signal.SIGTERM)


def would_die() -> bool:
    """Returns whether SIGTERM ends the process after the hooks, as it does without a user's handler."""
    current = signal.getsignal(signal.SIGTERM)
    return isinstance(current, _Handler) and not callable(current.previous)


def _hooks_of_this_process() -> list[SigtermHook]:
    return sorted((hook for hook in _hooks if hook.pid == os.getpid()), key=lambda hook: hook.order)


_wakeup_thread = _WakeupThread()
_hooks: list[SigtermHook] = []


def _call_all(calls: list[Callable[[], None]]) -> None:
    """Calls each in order, even if an earlier one raises."""
    if calls:
        try:
            calls[0]()
        finally:
            _call_all(calls[1:])


def _can_set_handler(number: int) -> bool:
    return _in_main_thread() and signal.getsignal(number) not in (None, signal.SIG_IGN)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _restore_sigterm_handler() -> None:
    current = signal.getsignal(signal.SIGTERM)
    if isinstance(current, _Handler):
        signal.signal(signal.SIGTERM, current.previous)
    _wakeup_thread.disarm()


_forking = threading.local()


def _block_sigterm_before_fork() -> None:
    # Python drops a signal that reaches a handler in a child which is still starting.
    if _hooks:
        _forking.holds = True  # First, since the next call may run a handler that raises.
        _forking.holds = signal.SIGTERM not in signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})


def _unblock_sigterm() -> None:
    if vars(_forking).pop("holds", False):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})


def _remove_hooks_in_child() -> None:
    # A data worker that is blocked in C would never run a Python handler, and so outlive its SIGTERM.
    global _wakeup_thread
    _hooks.clear()
    _restore_sigterm_handler()
    _wakeup_thread = _WakeupThread()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_remove_hooks_in_child)
    os.register_at_fork(before=_block_sigterm_before_fork)
    os.register_at_fork(after_in_parent=_unblock_sigterm, after_in_child=_unblock_sigterm)
