"""`--devices N`: local workers under msrun."""

from __future__ import annotations

import contextlib
import os
import shutil
import site
import socket
import sys
import tempfile
import time
from pathlib import Path

import lineage
from lineage import LineageError
from trainer.console import Console
from trainer.settings import Settings
from trainer.supervision import supervised
from trainer.worker_logs import RELAY_VARIABLE, WorkerLogs


def run_workers(settings: Settings, count: int, console: Console) -> None:
    """Trains in `count` workers and relays rank 0's results. Raises LineageError if one fails."""
    environment = _worker_environment()
    command = _msrun_command(count, environment["PATH"])
    worker = [_python_name(), "-m", "lineage", "train", *settings.as_flags()]
    logs = WorkerLogs(Path(tempfile.mkdtemp(prefix="lineage-workers-")), count)
    with contextlib.ExitStack() as removal:
        removal.callback(shutil.rmtree, logs.folder)
        with supervised([*command, f"--log_dir={logs.folder}", *worker], environment, logs.launcher) as msrun:
            # After a failure, msrun would wait half a minute for its scheduler to notice.
            while msrun.poll() is None and not logs.a_worker_failed():
                logs.relay(console)
                time.sleep(0.2)
        logs.relay(console)
        if msrun.returncode != 0:
            removal.pop_all()
            raise LineageError(f"{logs.failures()} (the workers' logs are in {logs.folder})")


def _msrun_command(count: int, path: str) -> list[str]:
    program = shutil.which("msrun", path=path)
    if program is None:
        raise LineageError("--devices needs msrun, which is not on PATH: install MindSpore 2.3 or later")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    workers = [f"--worker_num={count}", f"--local_worker_num={count}"]
    return [program, *workers, "--master_addr=127.0.0.1", f"--master_port={port}", "--join=True"]


def _python_name() -> str:
    """Returns `python` or `python3`, since msrun takes no path to an interpreter."""
    for name in ("python", "python3"):
        with contextlib.suppress(OSError):
            if Path(sys.executable).with_name(name).samefile(sys.executable):
                return name
    raise LineageError(f"msrun cannot start {sys.executable}, only `python`: use a virtual environment")


def _worker_environment() -> dict[str, str]:
    environment = {**os.environ, RELAY_VARIABLE: "1"}
    first = {"PATH": os.path.dirname(sys.executable)}
    root = os.path.dirname(lineage.__path__[0])
    if root not in site.getsitepackages():
        first["PYTHONPATH"] = root
    for name, folder in first.items():
        environment[name] = os.pathsep.join(filter(None, [folder, os.environ.get(name)]))
    return environment
