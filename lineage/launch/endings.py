"""How the script, a thread, or a task of a pool ended."""

from __future__ import annotations

import _sitebuiltins
import dis
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from types import FrameType
from typing import Any

from lineage.integrations.patching import Hook


class Ending:
    """Python tells exit handlers of an uncaught exception, but not of the code in a `SystemExit`."""

    def __init__(self) -> None:
        self._requested: list[SystemExit] = []
        self._earlier_error = getattr(sys, "last_value", None)
        self._outermost: FrameType | None = None
        frame: FrameType | None = sys._current_frames().get(threading.main_thread().ident or 0)
        while frame:
            self._outermost, frame = frame, frame.f_back

    def install(self, hook: Hook, leaving: Callable[[int | None], None]) -> None:
        """Calls `leaving` before `os._exit` (its code) and `exec` (None), which skip exit handlers."""

        def exit_at_once(original: Any, /, status: Any) -> None:
            if isinstance(status, int):
                leaving(status)
            original(status)

        def replace_program(original: Any, /, path: Any, *args: Any, **kwargs: Any) -> None:
            if isinstance(path, int) or os.access(path, os.X_OK):  # `execvp` tries each folder of PATH.
                leaving(None)
            original(path, *args, **kwargs)

        hook.wrap(sys, "exit", self._note_exit_request)
        hook.wrap(_sitebuiltins.Quitter, "__call__", self._note_exit_request)
        hook.wrap_functions(os, {"_exit": exit_at_once, "execv": replace_program, "execve": replace_program})

    def _note_exit_request(self, original: Any, /, *args: Any, **kwargs: Any) -> None:
        try:
            original(*args, **kwargs)
        except SystemExit as request:
            if threading.current_thread() is threading.main_thread():
                self._requested = [request]
            raise

    def find(self) -> tuple[BaseException | None, bool]:
        """Returns what ended the script, if anything did, and whether that is known."""
        frame, requested, self._requested = self._outermost, self._requested, []
        if frame is None or dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
            return None, True
        error = getattr(sys, "last_value", None)
        if error is not self._earlier_error:
            return error, True
        if requested and not _was_swallowed(requested[0]):
            return SystemExit(requested[0].code), True
        return None, False


def _was_swallowed(request: SystemExit) -> bool:
    """Returns whether the script caught this `SystemExit` and did not raise it again."""
    if (caught := request.__traceback__) is None:
        return False
    code, last = caught.tb_frame.f_code.co_code, caught.tb_frame.f_lasti
    operation = dis.opname[code[last]]
    is_raised_again = operation == "RERAISE" or (operation == "RAISE_VARARGS" and not code[last + 1])
    return not (last == caught.tb_lasti or is_raised_again)


def after_each_thread(hook: Hook, ended: Callable[[BaseException | None], None]) -> None:
    """Calls `ended` in a thread that dies of an exception, and in a pool's thread after each task."""

    def dying(original: Any, /, arguments: threading.ExceptHookArgs) -> None:
        ended(arguments.exc_value)
        original(arguments)

    def set_result(original: Any, future: Any, /, result: Any) -> None:
        ended(None)
        original(future, result)

    def set_exception(original: Any, future: Any, /, exception: BaseException | None) -> None:
        ended(exception)
        original(future, exception)

    hook.wrap(threading, "excepthook", dying)
    hook.wrap(Future, "set_result", set_result)
    hook.wrap(Future, "set_exception", set_exception)


def after_each_task(hook: Hook, ended: Callable[[BaseException | None], None]) -> None:
    """Calls `ended` in a pool's worker with a task's exception, before its result is sent back."""
    from multiprocessing.reduction import ForkingPickler

    def dumps(original: Any, /, result: Any, *args: Any, **kwargs: Any) -> Any:
        sender = sys._getframe(2).f_back or sys._getframe()  # Above our wrapper and the queue's `put`.
        name = sender.f_code.co_name
        if name == "worker" and sender.f_globals.get("__name__") == "multiprocessing.pool":
            succeeded, value = result[2]
            ended(None if succeeded else getattr(value, "exc", value))
        elif name == "_sendback_result":  # Of `concurrent.futures`.
            ended(getattr(result.exception, "exc", result.exception))
        return original(result, *args, **kwargs)

    hook.wrap(ForkingPickler, "dumps", dumps)
