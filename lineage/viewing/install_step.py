"""One command of an installation: logged, reported as it goes, and ended with us."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO


def run_step(
    command: list[str], variables: dict[str, str], log: Path, lock: IO[str], progress: Callable[[str], None]
) -> str | None:
    """None if the command succeeds, and otherwise the line that best says why not."""
    lines = []
    with (
        _started(command, variables, lock) as process,
        log.open("a", buffering=1, encoding="utf-8") as output,
    ):
        for line in process.stdout or ():
            output.write(line)
            lines.append(line.strip())
            if line.startswith("Collecting "):
                progress(f"  fetching {line.split()[1]}")
            elif line.startswith("Installing collected"):
                progress(f"  unpacking {line.count(',') + 1} packages")
    if process.returncode == 0:
        return None
    reasons = [line for line in lines if line.upper().startswith("ERROR")] or list(filter(None, lines))
    return reasons[-1] if reasons else f"{command[2]} ended with status {process.returncode}"


@contextlib.contextmanager
def _started(command: list[str], variables: dict[str, str], lock: IO[str]) -> Iterator[subprocess.Popen[str]]:
    """If we are interrupted, neither its children nor its downloads stay behind."""
    with (
        tempfile.TemporaryDirectory(prefix="lineage-") as scratch,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=scratch,
            env={**variables, "TMPDIR": scratch},
            errors="replace",
            # If we are killed, the next install must wait until this pip has ended.
            pass_fds=[lock.fileno()],
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        except BaseException:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()  # Its children share the pipe, so this waits for the last of them.
            raise
