"""Starting a generation, and looking at what it has left."""

import contextlib
import dataclasses
import json
import resource
import signal
import subprocess
import sys

from lineage import read_run
from tests.support.programs import ROOT, environment


@contextlib.contextmanager
def faking(folder, *options, stderr=subprocess.PIPE, max_file_size=None):
    """In a process group of its own, which is what a terminal sends Ctrl-C to."""

    def set_up():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Background jobs ignore it.
        if max_file_size:
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))

    with subprocess.Popen(
        [sys.executable, ROOT / "cli.py", "fake", folder, *map(str, options)],
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        env=environment(TERM="xterm", PYTHONDONTWRITEBYTECODE=1),
        start_new_session=True,
        preexec_fn=set_up,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def contents(folder, pattern="**/*"):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in folder.glob(pattern) if path.is_file()
    }


def manifest_in(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    (path,) = folder.glob("manifest-*.json")
    return json.loads(path.read_bytes(), parse_constant=refuse)


def whole_runs(folder):
    """The names of the run folders, each checked to hold a whole run and nothing else."""
    names = set()
    for path in folder.iterdir():
        if not path.name.startswith("manifest-"):
            assert read_run(path).warnings == ()
            assert all(file.name.startswith("events.") for file in path.iterdir())
            names.add(path.name)
    return names


def by_case(manifest):
    return {entry["case"]: entry for entry in manifest["runs"]}


def as_in_a_manifest(value):
    return json.loads(json.dumps(value), parse_constant=str)


def every_value(value):
    """For comparing runs: `==` is false of NaN and skips some fields, and `repr` is a summary."""

    def as_plain(each):
        if not dataclasses.is_dataclass(each):
            return {type(each).__name__: str(each)}
        return {field.name: getattr(each, field.name) for field in dataclasses.fields(each)}

    return json.dumps(value, default=as_plain)
