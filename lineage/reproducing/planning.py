"""What a second run will do: its command, its variables and its inputs. Nothing is written or run here."""

from __future__ import annotations

import os
import re
import shutil
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.digests import has_digest
from lineage.provenance.snapshot import Snapshot
from lineage.reproducing.buckets import check_buckets
from lineage.reproducing.restoring import gaps_in, python_arguments
from lineage.reproducing.sandbox import is_within
from lineage.reproducing.scratch import Scratch
from lineage.run import Checkpoint, Run
from lineage.storage.urls import is_bucket_url

_MAX_NAMED = 5
_RESULTS_FLAG = re.compile(r"--train[_-]url")
_AFFECT_RESULTS = ("HCCL_DETERMINISTIC", "OMP_NUM_THREADS", "PYTHONHASHSEED")
_NOT_THE_RUNS = re.compile(
    r"(LD_|LINEAGE_|MS_(ROLE|SCHED|NODE|WORKER)|OMPI_|PYTHON|RANK_|XDG_).*|.*DEVICE(_ID|S)|PATH|HOME|PWD|TMPDIR"
)


@dataclass(frozen=True)
class InputCheck:
    kind: str
    """`data`, `parent` or `input`."""
    path: str
    """As it was recorded."""
    state: str
    """`same`, `changed`, `missing`, or `unknown` where there is no digest to go by."""
    found_at: str | None = None


@dataclass(frozen=True)
class Plan:
    folder: str
    working_folder: str
    command: tuple[str, ...]
    variables: Mapping[str, str]
    """Those that are taken over from the first run."""
    inputs: tuple[InputCheck, ...]
    warnings: tuple[str, ...]
    reads_buckets: bool = False
    """Whether the command gets the keys to your buckets."""


def make_plan(run: Run, snapshot: Snapshot, scratch: Scratch) -> Plan:
    """Raises LineageError if the run cannot be repeated here, or not without harm to its outputs."""
    arguments = list(_redirected_arguments(snapshot, scratch))
    recorded = run.environment.variables if run.environment else {}
    variables = {name: recorded[name] for name in _AFFECT_RESULTS if name in recorded}
    for name, value in snapshot.variables.items():
        if value is not None and is_the_runs(name):
            variables[name] = scratch.redirected(value)
    texts = {"its command": " ".join(arguments), **{f"${name}": value for name, value in variables.items()}}
    texts.update(
        (file.name, scratch.redirected(file.text)) for file in snapshot.files if file.kind != "launcher"
    )
    reads_buckets = check_buckets(run, texts)
    return Plan(
        folder=scratch.folder,
        working_folder=scratch.seen_at(snapshot.working_folder),
        command=tuple(_launched(run, snapshot, scratch, arguments)),
        variables=variables,
        inputs=tuple(_checked_inputs(run, snapshot, scratch)),
        warnings=tuple(gaps_in(snapshot)),
        reads_buckets=reads_buckets,
    )


def is_the_runs(variable: str) -> bool:
    """False for a variable that belongs to the machine or to the launcher."""
    return not _NOT_THE_RUNS.fullmatch(variable)


def moves_of(run: Run, snapshot: Snapshot, given: Mapping[str, StrPath]) -> dict[str, str]:
    """The new places of inputs: those that the user names, and the project's if it moved with the run."""
    moves = {}
    if snapshot.run_folder and not is_bucket_url(run.folder) and not os.path.exists(snapshot.folder):
        inside = os.path.relpath(snapshot.run_folder, snapshot.folder)
        if (here := os.path.abspath(run.folder)).endswith(os.sep + inside):
            moves[snapshot.folder] = here[: -len(inside) - 1]
    paths = [path for _, path, _, _ in _inputs_of(run, snapshot)]
    texts = [*snapshot.command, *(file.text for file in snapshot.files)]
    for old, new in given.items():
        if not os.path.exists(new):
            raise LineageError(f"{os.fspath(new)} does not exist, so it cannot stand in for {old}")
        spellings = [os.path.normpath(os.path.join(snapshot.working_folder, old)), os.path.abspath(old)]
        known = [each for each in spellings if any(is_within(path, each) for path in paths)]
        if not known and not any(old.rstrip("/") in text for text in texts):
            raise LineageError(
                f"{run.name} read nothing from {old}; it read {', '.join(paths[:5]) or 'no file'}"
            )
        moves[old.rstrip("/") if is_bucket_url(old) else (*known, *spellings)[0]] = os.path.abspath(new)
    return moves


def resumed_checkpoint(run: Run) -> Checkpoint | None:
    """The run's own checkpoint that its last attempt began with, unless the training deleted it."""
    path = run.attempts[-1].resumed_from if run.attempts else None
    checkpoints = run.training.checkpoints if run.training else ()
    return next((each for each in checkpoints if each.path == path and not each.rotated), None)


def _inputs_of(run: Run, snapshot: Snapshot) -> Iterator[tuple[str, str, str | None, bool]]:
    """Each one's kind, path and digest, and whether the run cannot do without it."""
    assert run.training
    # An evaluation with code of its own ran in another process.
    for dataset in (run.training.dataset, *(each.dataset for each in run.evaluations if not each.code)):
        yield from (("data", each.path, each.digest, True) for each in dataset.sources if not each.url)
    for parent in (run.training.parent, resumed_checkpoint(run)):
        if parent and (parent is not run.training.parent or not parent.url):
            yield "parent", parent.path, parent.digest, parent is run.training.parent
    yield from (("input", each.path, each.digest, True) for each in run.inputs if not each.url)
    own = {each.path for each in run.training.checkpoints}
    for read in snapshot.inputs:
        if read.path not in own:
            yield "input", read.path, read.digest, read.seen and bool(read.digest)


def _checked_inputs(run: Run, snapshot: Snapshot, scratch: Scratch) -> Iterator[InputCheck]:
    done = set()
    for kind, path, digest, is_needed in _inputs_of(run, snapshot):
        # What the script downloaded or made for itself, it will make again.
        if path in done or (kind != "parent" and any(is_within(path, made) for made in snapshot.outputs)):
            continue
        done.add(path)
        now = scratch.moved(path)
        if os.path.exists(now):
            state = "unknown" if digest is None else "same" if has_digest(now, digest) else "changed"
            yield InputCheck(kind, path, state, now)
        elif is_needed:
            yield InputCheck(kind, path, "missing")


def _redirected_arguments(snapshot: Snapshot, scratch: Scratch) -> Iterator[str]:
    words = list(python_arguments(snapshot))
    if not words or words[0] == "-":
        raise LineageError("the run's code was typed in or piped to Python, so it was not kept")
    while re.fullmatch(r"-[uBEIOSisq]+", words[0]) and len(words) > 1:
        # -E, -I and -S would keep the recorder from loading, and -i would wait for input.
        yield from (f"-{letter}" for letter in words.pop(0) if letter in "uO")
    if words[0].startswith("/") and not any(file.kind == "script" for file in snapshot.files):
        installed = words.pop(0)
        yield shutil.which(os.path.basename(installed), path=search_path()) or installed
    for before, word in zip(["", *words], words):
        flag, equals, value = word.partition("=") if word.startswith("-") else (before, "", word)
        if _RESULTS_FLAG.fullmatch(flag) and is_bucket_url(value):
            yield (flag + equals if equals else "") + os.path.join(scratch.folder, "results")
        else:
            yield scratch.redirected(word)


def _launched(run: Run, snapshot: Snapshot, scratch: Scratch, arguments: list[str]) -> list[str]:
    command = [sys.executable, *arguments]
    devices = (run.training and run.training.device_num) or 1
    if snapshot.workers:
        command = [*_msrun(snapshot.workers, os.path.join(scratch.folder, "workers")), *arguments]
    elif devices > 1:
        raise LineageError(
            f"{run.name} trained on {devices} devices, and only msrun on one node can be started again: "
            "use `lineage restore`, and launch it yourself"
        )
    if snapshot.metric_patterns is None:
        return command
    metrics = (f"--metric={pattern}" for pattern in snapshot.metric_patterns)
    runs = os.path.join(scratch.folder, "runs")
    return [sys.executable, "-m", "lineage", "run", "--dir", runs, *metrics, "--", *command]


def _msrun(workers: int, logs: str) -> list[str]:
    program = shutil.which("msrun", path=search_path())
    if program is None:
        raise LineageError(
            "the run was started by msrun, which is not on PATH: install MindSpore 2.3 or later"
        )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = ["--master_addr=127.0.0.1", f"--master_port={probe.getsockname()[1]}"]
    counts = [f"--worker_num={workers}", f"--local_worker_num={workers}"]
    # msrun accepts the word `python`, but not the path of an interpreter.
    return [program, *counts, *address, "--join=True", f"--log_dir={logs}", "python"]


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def search_path() -> str:
    """PATH, with this interpreter's programs first."""
    return os.pathsep.join(filter(None, [os.path.dirname(sys.executable), os.environ.get("PATH")]))
