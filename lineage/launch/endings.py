"""How the script ended, worked out while Python exits, or else from its exit status."""

from __future__ import annotations

import _sitebuiltins
import dis
import sys
import threading
from types import FrameType
from typing import Any

from lineage.integrations.patching import Hook


class Ending:
    """Python tells exit handlers of an uncaught exception, but not of the code in a `SystemExit`."""

    def __init__(self) -> None:
        self._requested: list[object] = []
        self._earlier_error = getattr(sys, "last_value", None)
        self._outermost: FrameType | None = None
        frame: FrameType | None = sys._current_frames().get(threading.main_thread().ident or 0)
        while frame:
            self._outermost, frame = frame, frame.f_back

    def install(self, hook: Hook) -> None:
        hook.wrap(sys, "exit", self._exiting)
        hook.wrap(_sitebuiltins.Quitter, "__call__", self._exiting)

    def _exiting(self, original: Any, /, *args: Any, **kwargs: Any) -> None:
        try:
            original(*args, **kwargs)
        except SystemExit as request:
            if threading.current_thread() is threading.main_thread():
                self._requested = [request.code]
            raise

    def find(self) -> tuple[BaseException | None, bool]:
        """What ended the script, if anything did, and whether that is known."""
        frame = self._outermost
        if frame is None or dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
            return None, True
        error = getattr(sys, "last_value", None)
        if error is not self._earlier_error:
            return error, True
        return (SystemExit(self._requested[0]), True) if self._requested else (None, False)
