"""`lineage run`: starts a command so that its Python processes load the hooks, and stands aside.

The command stays in our process group and gets our own stdin. If it is Python, it gets our stdout and stderr
too. So terminals, pipes and job control work as they would without us.
"""

from __future__ import annotations

import contextlib
import errno
import gc
import importlib
import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lineage.integrations import INTEGRATIONS
from lineage.launch.named_paths import NamedPaths, redirection_of
from lineage.launch.strace import Strace
from lineage.provenance.file_access.channel import Channel
from lineage.provenance.file_access.hook import VARIABLE, FileHook
from lineage.recording.request import Request
from lineage.variables import Setting

if TYPE_CHECKING:
    from lineage.launch.command_record import CommandRecord

DIGEST_SECONDS = Setting("LINEAGE_DIGEST_SECONDS", 600, least=0)
_DIGEST_SECONDS_AFTER_SIGNAL = 5
_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH")
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_CAN_FORK = hasattr(os, "fork")


class Launch:
    """Starts a command. Raises OSError if that fails, and LineageError for a request that cannot be met."""

    def __init__(self, command: Sequence[str], request: Request) -> None:
        request.check_base()
        request = replace(request, stdin=redirection_of(0), stdout=redirection_of(1))
        self._command, self._request, self._seconds = list(command), request, DIGEST_SECONDS.read()
        self._hook, self._output = FileHook(Channel(), is_of_command=True), Channel()
        self._strace = Strace(self._hook) if request.strace else None
        variables = {
            **os.environ,
            **request.variables(),
            VARIABLE: self._hook.channel.address,
            "LINEAGE_RUN_COMMAND": json.dumps(self._command),
            "LINEAGE_RUN_CONSOLE": self._output.address,
            "LINEAGE_RUN_FOLDER": os.getcwd(),
            "LINEAGE_RUN_INTEGRATIONS": " ".join(map("=".join, INTEGRATIONS.items())),
            "PYTHONPATH": os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")])),
        }
        self._named = NamedPaths(self._hook, command, request, variables)
        self._hook.send("programs", *self._named.programs)
        self._started, self._endings = time.time(), list[Callable[[], None]]()
        if _CAN_FORK:
            self._pid = self._start_with_helpers(variables)
        else:
            self._process = subprocess.Popen(command, env=variables)
            self._pid = self._process.pid

    def wait(self, say: Callable[[str], None]) -> int:
        """Returns the exit status, or minus the signal. Nothing that fails in our own work changes it."""
        record = None
        with _printing_exceptions(say):
            record = _import_command_record()(
                self._hook, self._output, self._request, self._command, self._started, self._pid
            )
        status = self._forward_signals_until_exit() if _CAN_FORK else self._process.wait()
        with _printing_exceptions(say):
            for end in self._endings:
                end()
            seconds = min(self._seconds, _DIGEST_SECONDS_AFTER_SIGNAL) if status < 0 else self._seconds
            for line in record.finish(status, self._named, seconds, _is_interrupted) if record else ():
                say(line)
        return status

    def _start_with_helpers(self, variables: dict[str, str]) -> int:
        """Starts the command, and the processes that relay its output and signals. Returns its pid."""
        from lineage.launch.relay import Relay

        words, strace = self._command, self._strace
        if strace:
            if not shutil.which(words[0]):
                raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
            shell = ["/bin/sh", "-c", 'exec "$@"', "sh"] if os.sep in words[0] else []
            words = strace.around([*shell, *words])
        self._signals = {signal.SIGCHLD, *(signal.Signals[name] for name in _PASSED_ON)}
        # They stay blocked to our end, so that a second Ctrl-C cannot change the exit status.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._signals)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # Some systems drop a blocked one without a handler.
        is_prompt = len(self._command) == 1 and os.path.basename(self._command[0]) in ("sh", "bash", "zsh")
        relay = None if self._named.is_python or is_prompt else Relay(self._output)
        if relay:
            del variables["LINEAGE_RUN_CONSOLE"]
        try:
            pid = _spawn(words, variables, mask, relay.file_actions if relay else [])
        finally:
            if relay:
                relay.started()
        self._witness = _SignalWitness(pid)
        if strace:
            strace.start()
        self._endings = [each.finish for each in (strace, relay) if each]
        return pid

    def _forward_signals_until_exit(self) -> int:
        with contextlib.closing(self._witness):
            while True:
                number = signal.sigwait(self._signals)
                if number != signal.SIGCHLD and not self._witness.got(number):
                    os.kill(self._pid, number)
                ended, status = os.waitpid(self._pid, os.WNOHANG)
                if ended:
                    return os.waitstatus_to_exitcode(status)


def _import_command_record() -> type[CommandRecord]:
    """Imports what records the command, once that has started. A short command has to wait for this."""
    gc.disable()
    # The first import chooses protobuf's backend. No MindSpore runs here that would need the slow one.
    importlib.import_module("google.protobuf.descriptor")
    from lineage.launch.command_record import CommandRecord

    gc.freeze()  # No collection, not even the one at exit, need go through the modules.
    gc.enable()
    return CommandRecord


@contextlib.contextmanager
def _printing_exceptions(say: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if os.environ.get("LINEAGE_STRICT_HOOKS") and not isinstance(error, OSError):
            raise
        say(f"cannot record the command ({type(error).__name__}: {error})")


def _is_interrupted() -> bool:
    """Returns whether Ctrl-C or another signal to stop has come since the command ended."""
    return _CAN_FORK and not signal.sigpending().isdisjoint({signal.SIGINT, signal.SIGTERM, signal.SIGHUP})


def _spawn(command: Sequence[str], variables: dict[str, str], mask: set[Any], actions: list[Any]) -> int:
    """Starts it as a shell would, which runs a script that has no shebang line itself."""
    ignored = (signal.SIGPIPE, signal.SIGXFSZ)  # By Python, and the command must not inherit that.
    try:
        return os.posix_spawnp(
            command[0], [*command], variables, file_actions=actions, setsigmask=mask, setsigdef=ignored
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    shell = shutil.which("bash") or "/bin/sh"
    return _spawn([shell, shutil.which(command[0]) or command[0], *command[1:]], variables, mask, actions)


class _SignalWitness:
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
                self._answer_whether_signalled(questions, answers)
                os.kill(command, signal.SIGKILL)
            finally:
                os._exit(0)
        os.close(questions)
        os.close(answers)

    @staticmethod
    def _answer_whether_signalled(questions: int, answers: int) -> None:
        """Replies, for each signal number that it is asked, whether this process got that signal too."""
        while question := os.read(questions, 1):
            if question[0] not in signal.sigpending():
                time.sleep(0.05)  # A scheduler signals the processes of a job one by one.
            is_pending = question[0] in signal.sigpending()
            if is_pending:
                signal.sigwait({question[0]})
            os.write(answers, bytes([is_pending]))

    def got(self, number: int) -> bool:
        """Returns whether the signal went to the whole process group."""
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
