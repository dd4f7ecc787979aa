"""Running msrun so that it can be stopped without losing the run."""

from __future__ import annotations

import contextlib
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import psutil  # MindSpore brings it.

_UPLOAD_SECONDS = 60


@contextlib.contextmanager
def supervised(
    command: list[str], environment: dict[str, str], log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts msrun, and ends all that it started with the block, also at SIGTERM or SIGHUP.

    The `train` command turns those signals into SystemExit.
    """
    with log.open("wb") as output:
        # In a session of its own, because msrun answers Ctrl-C by killing its workers outright.
        msrun = subprocess.Popen(
            command, env=environment, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        )
    try:
        yield msrun
    finally:
        if msrun.poll() is None:
            _stop_msrun(msrun)


def _stop_msrun(msrun: subprocess.Popen[bytes]) -> None:
    """Stops rank 0 first, so it can record and upload the run. Without a peer it would hang."""
    launcher = psutil.Process(msrun.pid)
    launcher.suspend()
    started = launcher.children(recursive=True)
    try:
        for process in launcher.children():
            with contextlib.suppress(psutil.Error):
                variables = process.environ()
                if (variables.get("MS_ROLE"), variables.get("RANK_ID")) == ("MS_WORKER", "0"):
                    process.terminate()
                    _wait_for_exit(process)
    finally:
        for process in (*started, launcher):
            with contextlib.suppress(psutil.Error):
                process.kill()
        msrun.wait()


def _wait_for_exit(process: psutil.Process) -> None:
    deadline = time.monotonic() + _UPLOAD_SECONDS
    # Its parent is suspended, so it ends as a zombie.
    while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
        time.sleep(0.1)
