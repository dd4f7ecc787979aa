"""Deciding a run's status from how its code was left. `process.liveness` judges one that left no end."""

from __future__ import annotations

import re
import signal
from collections.abc import Sequence
from dataclasses import replace

from lineage.redaction import redact
from lineage.run import Failure, Run, Status
from lineage.values import plain

_MAX_MESSAGE = 4000
# By name, so that nothing is imported: asyncio, the debugger, click, Optuna and other tuners.
_INTERRUPTIONS = {"KeyboardInterrupt", "CancelledError", "BdbQuit", "Abort"}
_REQUESTED_STOP = re.compile(r"TrialPruned|EarlyStop(ping)?(Exception)?|StopTraining(Exception)?")


def status_after(error: BaseException | None, otherwise: Status | None) -> Status:
    """Returns the status after an exception, or none. `otherwise` is the outcome that was already known."""
    if error is None:
        return otherwise or Status.COMPLETED
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if kinds & _INTERRUPTIONS:
        return Status.INTERRUPTED
    if any(map(_REQUESTED_STOP.fullmatch, kinds)):
        return Status.STOPPED
    if isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return otherwise or Status.STOPPED
    return Status.FAILED


def status_after_sigterm(
    error: BaseException | None, otherwise: Status | None, handler_raised: bool
) -> Status:
    """Returns the status in a process that survived SIGTERM, and may have gone on to finish or to fail."""
    gave_up = error is None or isinstance(error, SystemExit)
    if (handler_raised or gave_up) and otherwise is not Status.COMPLETED:
        return Status.INTERRUPTED
    return status_after(error, otherwise)


def failure_of(error: BaseException, rank: int | None) -> Failure:
    """Returns the exception as a `Failure`, with its message shortened and its secrets hidden."""
    try:
        message = str(error)
    except Exception:  # noqa: BLE001 - a user's __str__, while their exception is on its way
        message = ""
    return Failure(type(error).__name__, _redact_and_truncate(message), rank)


def ending_of_command(
    exit_status: int, errors: Sequence[tuple[str, ...]]
) -> tuple[Status, tuple[Failure, ...]]:
    """Returns a step's status and failures. `errors` are the type and message of each uncaught exception."""
    # A shell, and Python after Ctrl-C, report a signal as 128 and its number.
    number = -exit_status if exit_status < 0 else exit_status - 128
    if exit_status == 0:
        return Status.COMPLETED, ()
    if number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", None)):
        return Status.INTERRUPTED, ()
    if number == getattr(signal, "SIGKILL", None):
        return Status.KILLED, ()
    if exit_status < 0:
        return Status.FAILED, (Failure("Signal", signal.strsignal(number) or str(number)),)
    kind, message = errors[-1] if errors else ("SystemExit", str(exit_status))
    return Status.FAILED, (Failure(kind, _redact_and_truncate(message)),)


def with_exit_status(run: Run, exit_status: int, *, is_in_epoch: bool) -> Run:
    """Returns a run whose process could not tell how it ended, with the status that its exit status gives."""
    status = Status.FAILED if exit_status else Status.STOPPED if is_in_epoch else Status.COMPLETED
    failures = (*run.failures, Failure("SystemExit", str(exit_status))) if exit_status else run.failures
    last = (replace(each, status=status, failures=failures) for each in run.attempts[-1:])
    return replace(run, status=status, failures=failures, attempts=(*run.attempts[:-1], *last))


def _redact_and_truncate(message: str) -> str:
    message = redact(plain(message)).strip()
    if len(message) > _MAX_MESSAGE:  # MindSpore names the cause at either end of a long stack.
        message = f"{message[: _MAX_MESSAGE // 2]} ... {message[-_MAX_MESSAGE // 2 :]}"
    return message
