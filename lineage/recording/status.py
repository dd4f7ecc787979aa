"""Deciding a run's status from how its code was left. `process.liveness` judges one that left no end."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from lineage.disk import replace_file
from lineage.redaction import redact
from lineage.run import Failure, Status
from lineage.summary.decode import decode_run
from lineage.summary.encode import encode_run
from lineage.summary.names import run_id_in
from lineage.summary.reader import read_stored
from lineage.values import plain

_MAX_MESSAGE = 4000
# By name, so that nothing is imported: asyncio, the debugger, click, Optuna and other tuners.
_INTERRUPTIONS = {"KeyboardInterrupt", "CancelledError", "BdbQuit", "Abort"}
_REQUESTED_STOPS = {"TrialPruned", "EarlyStopException", "EarlyStoppingException"}


def status_after(error: BaseException | None, otherwise: Status | None) -> Status:
    """`otherwise` is the outcome that was already known, if any."""
    if error is None:
        return otherwise or Status.COMPLETED
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if kinds & _INTERRUPTIONS:
        return Status.INTERRUPTED
    if kinds & _REQUESTED_STOPS:
        return Status.STOPPED
    if isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return otherwise or Status.STOPPED
    return Status.FAILED


def status_after_sigterm(
    error: BaseException | None, otherwise: Status | None, handler_raised: bool
) -> Status:
    """In a process whose own handler let it live. It may have gone on to finish, or to fail."""
    gave_up = error is None or isinstance(error, SystemExit)
    if (handler_raised or gave_up) and otherwise is not Status.COMPLETED:
        return Status.INTERRUPTED
    return status_after(error, otherwise)


def failure_of(error: BaseException, rank: int | None, secrets: Collection[str]) -> Failure:
    try:
        message = str(error)
    except Exception:  # noqa: BLE001 - a user's __str__, while their exception is on its way
        message = ""
    message = redact(plain(message), secrets).strip()
    if len(message) > _MAX_MESSAGE:  # MindSpore names the cause at either end of a long stack.
        message = f"{message[: _MAX_MESSAGE // 2]} ... {message[-_MAX_MESSAGE // 2 :]}"
    return Failure(type(error).__name__, message, rank)


def settle_status(folder: str, exit_status: int, *, is_in_epoch: bool) -> None:
    """Stores a run's status after `raise SystemExit`, whose code only the parent process learns."""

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
