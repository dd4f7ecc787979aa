"""`lineage run`: starts a command so that its Python processes load the hooks, and stands aside.

The command gets our own stdin, stdout and stderr, and stays in our process group. So terminals, pipes and job
control work as they would without us.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lineage.integrations import INTEGRATIONS
from lineage.recording.request import Request

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH")
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


@dataclass(frozen=True)
class Outcome:
    status: int
    """The exit status, or minus the signal that ended the command."""
    pid: int
    notes: tuple[tuple[str, int, str], ...]
    """What the processes under the command told us: a kind, the process and a text."""

    def texts(self, kind: str) -> list[str]:
        return list(dict.fromkeys(text for each, _, text in self.notes if each == kind))


def launch(command: Sequence[str], request: Request) -> Outcome:
    """Raises OSError if the command cannot be started."""
    request.check_base()
    # NamedTemporaryFile would raise if the job empties TMPDIR, and on Windows cannot be opened twice.
    handle, path = tempfile.mkstemp(prefix="lineage-run-")
    try:
        with open(handle, "rb") as notes:
            variables = {
                **os.environ,
                **request.variables(),
                "LINEAGE_RUN_COMMAND": json.dumps(list(command)),
                "LINEAGE_RUN_FOLDER": os.getcwd(),
                "LINEAGE_RUN_INTEGRATIONS": " ".join(map("=".join, INTEGRATIONS.items())),
                "LINEAGE_RUN_NOTES": path,
                "PYTHONPATH": os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")])),
            }
            if hasattr(os, "fork"):
                pid, status = _run_passing_signals(command, variables)
            else:
                pid, status = 0, subprocess.call(command, env=variables)
            outcome = Outcome(status, pid, notes_in(notes.read()))
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)
    for kind, sender, folder in outcome.notes:
        if kind.startswith("unsure") and sender == pid and status >= 0:
            from lineage.recording.status import settle_status

            settle_status(folder, status, is_in_epoch=kind == "unsure-in-epoch")
    return outcome


def notes_in(content: bytes) -> tuple[tuple[str, int, str], ...]:
    told = (each.split(" ", 2) for each in os.fsdecode(content).split("\0")[:-1])
    return tuple((kind, int(sender), text) for kind, sender, text in told)


def _run_passing_signals(command: Sequence[str], variables: dict[str, str]) -> tuple[int, int]:
    numbers = {signal.Signals[name] for name in _PASSED_ON}
    # They stay blocked to our end, so that a second Ctrl-C cannot change the exit status.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*numbers, signal.SIGCHLD})
    signal.signal(signal.SIGCHLD, lambda *_: None)  # Some systems drop a blocked signal that has no handler.
    pid = _spawn(command, variables, mask)
    with contextlib.closing(_Witness(pid)) as witness:
        while True:
            number = signal.sigwait({*numbers, signal.SIGCHLD})
            if number != signal.SIGCHLD and not witness.got(number):
                os.kill(pid, number)
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return pid, os.waitstatus_to_exitcode(status)


def _spawn(command: Sequence[str], variables: dict[str, str], mask: set[Any]) -> int:
    """Starts it as a shell would, which runs a script that has no shebang line itself."""
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawnp(
            command[0], [*command], variables, setsigmask=mask, setsigdef=ignored_by_python
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    shell = shutil.which("bash") or "/bin/sh"
    return _spawn([shell, shutil.which(command[0]) or command[0], *command[1:]], variables, mask)


class _Witness:
    """A process of ours that tells whether a signal went to the whole group, as Ctrl-C does, or only to us.

    In the first case the command has it already, and must not get it twice. The witness also passes on
    the one signal that we cannot: when we are killed, it kills the command.
    """

    def __init__(self, command: int) -> None:
        questions, self._ask = os.pipe()
        self._hear, answers = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                os.close(self._ask)
                os.closerange(0, 3)
                self._serve(questions, answers)
                os.kill(command, signal.SIGKILL)
            finally:
                os._exit(0)
        os.close(questions)
        os.close(answers)

    @staticmethod
    def _serve(questions: int, answers: int) -> None:
        while question := os.read(questions, 1):
            if question[0] not in signal.sigpending():
                time.sleep(0.05)  # A scheduler signals the processes of a job one by one.
            is_pending = question[0] in signal.sigpending()
            if is_pending:
                signal.sigwait({question[0]})
            os.write(answers, bytes([is_pending]))

    def got(self, number: int) -> bool:
        with contextlib.suppress(OSError):
            os.write(self._ask, bytes([number]))
        return os.read(self._hear, 1) == b"\1"

    def close(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        os.close(self._ask)
        os.close(self._hear)


def end_like(status: int) -> None:
    """Ends this process as the command ended, be it by a signal."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Our core would take the place of the command's.
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    raise SystemExit(status if status >= 0 else 128 - status)
