"""`--devices N`: local workers under msrun."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil  # MindSpore brings it.

import lineage
from lineage import LineageError
from trainer.console import Console
from trainer.settings import Settings
from trainer.worker_logs import WorkerLogs

_LAST_WORDS_SECONDS = 60


def run_workers(settings: Settings, count: int, console: Console) -> None:
    environment = _environment()
    command = _msrun(count, environment["PATH"])
    worker = [_python_name(), "-m", "lineage", "train", *settings.as_flags()]
    logs = WorkerLogs(Path(tempfile.mkdtemp(prefix="lineage-workers-")), count)
    with _started([*command, f"--log_dir={logs.folder}", *worker], environment, logs.launcher) as msrun:
        # After a failure, msrun would wait half a minute for its scheduler to notice.
        while msrun.poll() is None and not logs.a_worker_failed():
            logs.relay(console)
            time.sleep(0.2)
    logs.relay(console)
    if msrun.returncode != 0:
        raise LineageError(f"{logs.failures()} (the workers' logs are in {logs.folder})")
    shutil.rmtree(logs.folder)


def _msrun(count: int, path: str) -> list[str]:
    program = shutil.which("msrun", path=path)
    if program is None:
        raise LineageError("--devices needs msrun, which is not on PATH: install MindSpore 2.3 or later")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    workers = [f"--worker_num={count}", f"--local_worker_num={count}"]
    return [program, *workers, "--master_addr=127.0.0.1", f"--master_port={port}", "--join=True"]


def _python_name() -> str:
    """msrun takes no path to an interpreter, only one of these names."""
    for name in ("python", "python3"):
        with contextlib.suppress(OSError):
            if Path(sys.executable).with_name(name).samefile(sys.executable):
                return name
    raise LineageError(f"msrun cannot start {sys.executable}, only `python`: use a virtual environment")


def _environment() -> dict[str, str]:
    environment = dict(os.environ)
    first = {"PATH": os.path.dirname(sys.executable)}
    root = os.path.dirname(lineage.__path__[0])
    if root not in site.getsitepackages():
        first["PYTHONPATH"] = root
    for name, folder in first.items():
        environment[name] = os.pathsep.join(filter(None, [folder, os.environ.get(name)]))
    return environment


@contextlib.contextmanager
def _started(command: list[str], environment: dict[str, str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Nothing that it started outlives the block."""
    with log.open("wb") as output:
        # In a session of its own, because msrun answers Ctrl-C by killing its workers outright.
        msrun = subprocess.Popen(
            command, env=environment, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        )
    endings = (signal.SIGTERM, signal.SIGHUP)
    previous = {number: signal.getsignal(number) for number in endings}
    for number in endings:
        if previous[number] is signal.SIG_DFL:  # Not under nohup.
            signal.signal(number, lambda received, frame: sys.exit(128 + received))
    try:
        yield msrun
    finally:
        if msrun.poll() is None:
            _stop(msrun)
        for number, handler in previous.items():
            signal.signal(number, handler)


def _stop(msrun: subprocess.Popen[bytes]) -> None:
    """Rank 0 goes first, to record and upload the run: once a peer is gone, it would hang in a collective."""
    launcher = psutil.Process(msrun.pid)
    launcher.suspend()
    started = launcher.children(recursive=True)
    try:
        for process in launcher.children():
            with contextlib.suppress(psutil.Error):
                variables = process.environ()
                if (variables.get("MS_ROLE"), variables.get("RANK_ID")) == ("MS_WORKER", "0"):
                    process.terminate()
                    _wait_for(process)
    finally:
        for process in (*started, launcher):
            with contextlib.suppress(psutil.Error):
                process.kill()
        msrun.wait()


def _wait_for(process: psutil.Process) -> None:
    deadline = time.monotonic() + _LAST_WORDS_SECONDS
    # Its parent is suspended, so it ends as a zombie.
    while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
        time.sleep(0.1)
