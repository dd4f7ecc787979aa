"""Running small commands under `lineage run`, and reading back the files that their runs name."""

import hashlib
import os
import sys
import textwrap
from pathlib import Path

from lineage import read_run
from tests.support.programs import run_lineage


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return folder


def step(folder, *words, options=(), name="step", status=0, **variables):
    """Returns the command's run, and what `lineage run` returned."""
    done = run_lineage("run", "--name", name, *options, "--", *words, cwd=folder, **variables)
    assert done.returncode == status, done.stderr
    return read_run(folder / "runs" / name), done


def script(folder, source, *words, **options):
    write(folder, {"job.py": source})
    return step(folder, sys.executable, "job.py", *words, **options)[0]


def names(artifacts, folder):
    return sorted(os.path.relpath(each.path, folder) for each in artifacts)


def files_of(run, folder):
    return names(run.inputs, folder), names(run.artifacts, folder)


def entry(artifacts, name):
    (found,) = (each for each in artifacts if each.path.endswith(f"/{name}"))
    return found


def sha256(content):
    content = content.read_bytes() if isinstance(content, Path) else content.encode()
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
