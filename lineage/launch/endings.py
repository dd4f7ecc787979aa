"""How the script ended, worked out while Python exits, or else from its exit status."""

from __future__ import annotations

import _sitebuiltins
import contextlib
import dis
import sys
import threading
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

from lineage.integrations.patching import wrap


class Ending:
    """Python tells exit handlers of an uncaught exception, but not of the code in a `SystemExit`."""

    def __init__(self) -> None:
        self._requested: list[object] = []
        self._earlier_error = getattr(sys, "last_value", None)
        self._outermost: FrameType | None = None
        frame: FrameType | None = sys._current_frames().get(threading.main_thread().ident or 0)
        while frame:
            self._outermost, frame = frame, frame.f_back

    def install(self) -> None:
        wrap(sys, "exit", self._exiting)
        wrap(_sitebuiltins.Quitter, "__call__", self._exiting)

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


def settle_status(folder: str, exit_status: int, *, is_in_epoch: bool) -> None:
    """Stores a run's status after `raise SystemExit`, whose code only the parent process learns."""
    from lineage.disk import replace_file
    from lineage.run import Failure, Status
    from lineage.summary.decode import decode_run
    from lineage.summary.encode import encode_run
    from lineage.summary.names import run_id_in
    from lineage.summary.reader import read_stored

    status = Status.FAILED if exit_status else Status.STOPPED if is_in_epoch else Status.COMPLETED
    failures = (Failure("SystemExit", str(exit_status)),) if exit_status else ()
    with contextlib.suppress(OSError):
        stored = read_stored(folder, "")
        for name in stored.files if stored and stored.status is Status.UNKNOWN else ():
            path = Path(folder, name)
            run = decode_run(path.read_bytes()).run if stored and run_id_in(name) == stored.id else None
            if run:
                attempts = (*run.attempts[:-1], *(replace(each, status=status) for each in run.attempts[-1:]))
                ended = replace(run, status=status, failures=run.failures + failures, attempts=attempts)
                replace_file(path, encode_run(ended))
