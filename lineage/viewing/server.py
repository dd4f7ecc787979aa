"""A running MindInsight, which never outlives the process that started it."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lineage.errors import LineageError
from lineage.viewing.installation import VERSION, isolated_variables

_HOST = "127.0.0.1"
_SCRIPT = Path(__file__).with_name("server_script.py")
_MAX_TMPDIR_BYTES = 50
_SECONDS_TO_STOP = 5


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[bytes]

    def watch(self, seconds: float | None = None) -> None:
        """Waits for that long. Raises LineageError if the server ends meanwhile."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = self.process.wait(seconds)
            raise LineageError(f"MindInsight ended by itself with status {status}; start it again")


def listen(port: int) -> socket.socket:
    """Takes the port now, so that a busy one is reported before minutes of installing. 0 takes any."""
    if not hasattr(os, "killpg"):
        raise LineageError("MindInsight can only be started on Linux and macOS; `lineage report` works here")
    try:
        return socket.create_server((_HOST, port), backlog=128)
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise LineageError(
            f"port {port} {cause}; choose another with --port, or any with --port 0"
        ) from error


@contextlib.contextmanager
def serving(folder: Path, python: Path, listener: socket.socket) -> Iterator[Server]:
    """Serves a folder as it is, and yields once MindInsight has been through all of it."""
    port = listener.getsockname()[1]
    # MindInsight loads curves through a socket in its workspace, and a socket's path has about 100 bytes.
    parent = "/tmp" if len(os.fsencode(tempfile.gettempdir())) > _MAX_TMPDIR_BYTES else None
    with tempfile.TemporaryDirectory(prefix="lineage-", dir=parent) as workspace:
        log = Path(workspace, "server.log")
        with log.open("wb") as errors:
            process = subprocess.Popen(
                [str(python), str(_SCRIPT), str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=workspace,
                env=_server_environment(folder, workspace, port),
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        try:
            if b"loaded\n" not in (process.stdout or ()):
                lines = log.read_text(errors="replace").strip().splitlines()
                cause = lines[-1] if lines else f"it ended with status {process.wait()}"
                raise LineageError(
                    f"MindInsight did not start with {python}: {cause}; "
                    f"that Python needs mindinsight=={VERSION} and marshmallow<4"
                )
            yield Server(f"http://{_HOST}:{port}", process)
        finally:
            _stop_process_group(process)


def _server_environment(folder: Path, workspace: str, port: int) -> dict[str, str]:
    inherited = {
        name: value for name, value in isolated_variables().items() if not name.startswith("MINDINSIGHT_")
    }
    return {
        "HOME": workspace,  # It cannot start without one.
        **inherited,
        "TMPDIR": workspace,
        "MINDINSIGHT_WORKSPACE": workspace,
        "MINDINSIGHT_PORT": str(port),
        "MINDINSIGHT_SUMMARY_BASE_DIR": str(folder.absolute()),
    }


def _stop_process_group(process: subprocess.Popen[bytes]) -> None:
    # Its workers share its output pipe, so reading that to the end waits for the last of them.
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=_SECONDS_TO_STOP)
            return
