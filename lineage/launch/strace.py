"""`lineage run --strace`: the files of every program, from the calls that the installed strace reports."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Sequence

from lineage.errors import LineageError
from lineage.provenance.file_access.hook import FileHook, files_below
from lineage.provenance.file_access.programs import handles_no_data

# With -D the command stays our child, so its signals and its exit status are as without strace.
_OPTIONS = (
    *("-D", "-f", "--seccomp-bpf", "-qq", "-z", "-y", "-xx", "-ttt", "-e", "signal=none"),
    *("-e", "trace=/^(open|openat2?|creat|rename|renameat2?|link|linkat|execve)$"),
)
_LINE = re.compile(rb"(\d+) +([\d.]+) (\w+)\((.*)\) += \d+(?:<([\\x0-9a-f]*)>)?")
_PATH = re.compile(rb'(?:<([\\x0-9a-f]*)>, )?"([\\x0-9a-f]*)"')
_FLAGS = {b"O_WRONLY": os.O_WRONLY, b"O_RDWR": os.O_RDWR, b"O_CREAT": os.O_CREAT, b"O_TRUNC": os.O_TRUNC}
_DRAIN_SECONDS = 5


class Strace:
    """Raises LineageError if strace is missing, or may not trace here."""

    def __init__(self, hook: FileHook) -> None:
        program = shutil.which("strace")
        if program is None:
            raise LineageError("--strace needs the program strace: install it, as with `apt install strace`")
        self._words = [program, *_OPTIONS]
        trial = subprocess.run(
            [*self._words, "-o", os.devnull, "true"], stdin=subprocess.DEVNULL, capture_output=True
        )
        if trial.returncode or b"PTRACE" in trial.stderr:
            cause = os.fsdecode(trial.stderr).strip().partition("\n")[0]
            raise LineageError(
                f"strace 5.3 or later must be allowed to trace here ({cause}): leave out --strace"
            )
        self._time = 0.0
        self._hook = FileHook(hook.channel, late=lambda: self._time)
        self._reader, self._writer = os.pipe()
        os.register_at_fork(after_in_child=self._close_pipe)  # Our helpers would hold back its end.
        self._folders: dict[bytes, str] = {}
        self._is_ignored: dict[bytes, bool] = {}
        self._thread = threading.Thread(target=self._read_trace, name="lineage-strace", daemon=True)

    def around(self, command: Sequence[str]) -> list[str]:
        """Returns the command that runs `command` under strace."""
        return [*self._words, "-o", f"/proc/{os.getpid()}/fd/{self._writer}", "--", *command]

    def _close_pipe(self) -> None:
        os.close(self._reader)
        os.close(self._writer)

    def start(self) -> None:
        self._thread.start()

    def finish(self) -> None:
        """Waits for the last calls. They end only when every process of the command has."""
        os.close(self._writer)
        self._thread.join(_DRAIN_SECONDS)
        if self._time and not self._thread.is_alive():
            self._hook.send("traced")

    def _read_trace(self) -> None:
        with open(self._reader, "rb") as lines:
            for line in lines:
                if found := _LINE.match(line):
                    self._time = float(found[2])
                    self._log_call(found[1], found[3], found[4], found[5])

    def _log_call(self, pid: bytes, call: bytes, arguments: bytes, opened: bytes | None) -> None:
        """Logs the files of one system call. `opened` is the path behind the descriptor that it returned."""
        given = [
            (_decode_hex_path(folder), _decode_hex_path(name)) for folder, name in _PATH.findall(arguments)
        ]
        if call == b"execve":
            # We run git ourselves, and libraries ask programs about the machine.
            self._is_ignored[pid] = handles_no_data([name for _, name in given])
            return
        if not given or b"O_DIRECTORY" in arguments or b"O_PATH" in arguments:
            return
        if given[0][0] and arguments.startswith(b"AT_FDCWD"):
            self._folders[pid] = given[0][0]
        if self._is_ignored.get(pid):
            return
        working = self._folders.get(pid, "")
        folder, name = given[-1]
        path = os.path.join(folder or working, name)
        if opened and not (folder or os.path.isabs(name)):
            path = _decode_hex_path(opened)
        if call.startswith(b"open"):
            self._hook.report(path, sum(flag for word, flag in _FLAGS.items() if word in arguments))
        else:
            source = os.path.join(given[0][0] or working, given[0][1])
            for each in files_below(path):
                if len(given) > 1:
                    self._hook.report(source + each[len(path) :], os.O_RDONLY)
                self._hook.report(each, os.O_WRONLY | os.O_CREAT)


def _decode_hex_path(text: bytes) -> str:
    return os.fsdecode(bytes.fromhex(text.replace(b"\\x", b"").decode()))
