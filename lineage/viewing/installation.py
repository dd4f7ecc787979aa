"""MindInsight's own environment: it needs protobuf 3.20, and so cannot sit beside a recent MindSpore."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from lineage.disk import StrPath, cache_folder, replace_file
from lineage.errors import LineageError
from lineage.process.locks import locked

Progress = Callable[[str], None]
"""Gets one line at a time. Those that are only details are indented."""

VERSION = "2.3.1"
# Its own requirements have no upper bounds, and with newer releases of these it shows empty pages or charts.
_REQUIREMENTS = (
    f"mindinsight=={VERSION}",
    "marshmallow<4",
    "numpy<2; python_version < '3.12'",
    "pandas<2; python_version < '3.12'",
    "pandas<3",
    "standard-imghdr; python_version >= '3.13'",
)
_RECEIPT = "installed.txt"
_WAITING = "Waiting for another process that is installing MindInsight"
# These are meant for the user's environment, and would leak packages into this one or out of it.
_FOREIGN_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_CONSTRAINT")


def mindinsight_python(existing: StrPath | None = None, progress: Progress = lambda line: None) -> Path:
    """Returns MindInsight's Python: `existing`, else LINEAGE_MINDINSIGHT, else ours, made on first use."""
    existing = existing or os.environ.get("LINEAGE_MINDINSIGHT")
    if existing:
        return _find_python_in(Path(existing).expanduser().absolute())
    python = "{}.{}".format(*sys.version_info)
    folder = cache_folder() / f"mindinsight-{VERSION}-python{python}"
    if not _is_installed(folder):
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with locked(Path(f"{folder}.lock"), on_wait=lambda: progress(_WAITING)) as lock:
                if not _is_installed(folder):
                    _build_environment(folder, lock.descriptor, progress)
        except OSError as error:
            raise LineageError(
                f"cannot install MindInsight in {folder}: {error.strerror}; "
                "set LINEAGE_CACHE_DIR to a writable folder with 1 GB free"
            ) from error
    return folder / "bin" / "python"


def isolated_variables() -> dict[str, str]:
    """Returns the environment without the variables that would mix in the user's packages."""
    return {name: value for name, value in os.environ.items() if name not in _FOREIGN_VARIABLES}


def _find_python_in(existing: Path) -> Path:
    # Links stay unresolved: an environment's Python is a link to one that lacks its packages.
    if existing.name.startswith("python") and existing.is_file():
        candidates = [existing]
    else:
        folders = [existing / "bin", existing] if existing.is_dir() else [existing.parent]
        candidates = [folder / name for folder in folders for name in ("python", "python3")]
    for candidate in candidates:
        if existing.exists() and candidate.is_file() and os.access(candidate, os.X_OK):
            return candidate
    raise LineageError(
        f"{existing} is no Python environment; give --mindinsight or LINEAGE_MINDINSIGHT "
        "the folder of one that has MindInsight, or its python"
    )


def _is_installed(folder: Path) -> bool:
    """Checks the receipt, which is written last. It counts the files, since cache cleaners delete some."""
    try:
        count, *requirements = (folder / _RECEIPT).read_text().splitlines()
        unchanged = tuple(requirements) == _REQUIREMENTS and _count_files(folder) > int(count)
    except (OSError, ValueError):
        return False
    return unchanged and (folder / "bin" / "python").exists()


def _count_files(folder: Path) -> int:
    return sum(len(files) for path, _, files in os.walk(folder) if not path.endswith("__pycache__"))


def _build_environment(folder: Path, lock: int, progress: Progress) -> None:
    progress(f"Installing MindInsight {VERSION} in {folder}. This happens once, and takes a minute or two")
    if folder.exists():
        shutil.rmtree(folder)
    python = str(folder / "bin" / "python")
    pip = [python, "-m", "pip", "install", "--no-user", "--no-input", "--disable-pip-version-check"]
    offline = "check pip's network settings, or point --mindinsight at an existing MindInsight"
    steps = (
        ([sys.executable, "-m", "venv", str(folder)], "install Python's venv module (Debian: python3-venv)"),
        ([*pip, "--prefer-binary", "--no-compile", *_REQUIREMENTS], offline),
    )
    log = Path(f"{folder}.log")
    log.write_text("")
    for command, cure in steps:
        if failure := _run_step(command, log, lock, progress):
            raise LineageError(f"cannot install MindInsight: {failure}; {cure}. The full output is in {log}")
    replace_file(folder / _RECEIPT, "\n".join([str(_count_files(folder)), *_REQUIREMENTS]).encode())


def _run_step(command: list[str], log: Path, lock: int, progress: Progress) -> str | None:
    """Runs and logs a command. Returns None if it succeeds, and else the line that best says why not."""
    lines = []
    with (
        _install_process(command, lock) as process,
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
def _install_process(command: list[str], lock: int) -> Iterator[subprocess.Popen[str]]:
    """Starts a command. If the block is interrupted, neither its children nor its downloads remain."""
    with (
        tempfile.TemporaryDirectory(prefix="lineage-") as scratch,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=scratch,
            env={**isolated_variables(), "TMPDIR": scratch},
            errors="replace",
            # If we are killed, the next install must wait until this pip has ended.
            pass_fds=[lock],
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
