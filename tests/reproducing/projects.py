"""Small projects that are run as a user would run them."""

import json
import subprocess
import sys

from click.testing import CliRunner

from lineage.commands import main
from tests.support.programs import environment

# It needs no MindSpore. Its "weights" are the text in `result`, and its checkpoint proves them.
SAVES_RESULT = """
def train(folder, result):
    from lineage import Recorder
    with Recorder(folder) as run:
        run.log_step(1.0)
        run.log_epoch()
        with open(f"{folder}/last.ckpt", "w") as file:
            file.write(result)
        run.log_checkpoint(f"{folder}/last.ckpt")
        run.log_metrics({"length": len(result)})
"""
START = "import os, sys\nfrom lineage import Recorder\nfrom saving import train\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def python(folder, *arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment(**variables), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def record(folder, source, *arguments, files=(), launcher=(), **variables):
    project = write(
        folder / "project", {"train.py": START + source, "saving.py": SAVES_RESULT, **dict(files)}
    )
    python(project, *launcher, "train.py", *arguments, **variables)
    return project


def state(folder):
    """Every byte, mode and time of change below a folder."""
    found = {path: path.lstat() for path in (folder, *folder.rglob("*"))}
    return contents(folder), {path: (e.st_mode, e.st_mtime_ns, e.st_ctime_ns) for path, e in found.items()}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def lineage(*arguments, code=0, answer=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=answer, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def reproduce(run, *options, code=0):
    output = lineage("reproduce", run, "--yes", "--format", "json", *options, code=code)
    return json.loads(output[output.index('{\n  "') :])
