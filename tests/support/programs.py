"""Finding system programs, and running our own command as a user would."""

import inspect
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

ROOT = Path(__file__).resolve().parents[2]


def unavailable(reason):
    """Skip on a user's machine, and fail in CI, which must have installed everything."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def require_program(*names):
    for name in names:
        if found := shutil.which(name):
            return found
    return unavailable(f"{names[0]} is not on PATH")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**variables):
    """The environment for a child process that must import this checkout."""
    return {**os.environ, "PYTHONPATH": str(ROOT), **{key: str(value) for key, value in variables.items()}}


def run_lineage(*arguments, cwd=None, timeout=240, **variables):
    """Run the command line as a process of its own."""
    command = [sys.executable, str(ROOT / "cli.py"), *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, timeout=timeout, env=environment(**variables)
    )


def needs_mindspores_messages():
    """Up to 2.7, MindSpore's own summary messages cannot be used with protobuf 4 or later."""
    from importlib.metadata import version

    if int(version("protobuf").split(".")[0]) > 3 and int(version("mindspore").split(".")[1]) <= 7:
        pytest.skip("this MindSpore's own summary classes need protobuf 3")


def cli_runner():
    """One that keeps stderr apart from stdout, as click does by itself from 8.2."""
    return (
        CliRunner(mix_stderr=False)
        if "mix_stderr" in inspect.signature(CliRunner).parameters
        else CliRunner()
    )
