"""Timing whole processes, and printing a result beside its target."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LINEAGE = (sys.executable, str(ROOT / "cli.py"))


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """Peak resident memory of the largest process."""


def peer(program: str) -> str:
    """A program of the environment that holds MLflow and the AWS command line."""
    path = Path(os.environ.get("LINEAGE_PEERS", ROOT / ".venv-peers"), "bin", program)
    if not path.exists():
        sys.exit(f"{path} is missing: run this through `make bench`, or set LINEAGE_PEERS")
    return str(path)


def measure(command: Sequence[object], env: Mapping[str, str] | None = None) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(seconds, usage.ru_maxrss / 1024)


def report(what: str, figures: str, target: str, met: bool) -> None:
    print(f"{'met   ' if met else 'MISSED'} {what}: {figures} (target: {target})", flush=True)
