"""What a second run will do: its command, its variables and its inputs. Nothing is written or run here."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import socket
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.digests import has_digest
from lineage.provenance.snapshot import Snapshot
from lineage.query.graph.files import EVALUATION, Read, as_read
from lineage.reproducing.buckets import check_buckets
from lineage.reproducing.restoring import gaps_in, is_command_step, original_path, python_arguments
from lineage.reproducing.sandbox import is_within
from lineage.reproducing.scratch import Scratch
from lineage.run import Checkpoint, Run, Training
from lineage.storage.urls import is_bucket_url
from lineage.values import listed

_PYTHON = re.compile(r"python[0-9.]*")
_RESULTS_FLAG = re.compile(r"--train[_-]url")
_AFFECT_RESULTS = ("HCCL_DETERMINISTIC", "OMP_NUM_THREADS", "PYTHONHASHSEED")
_NOT_THE_RUNS = re.compile(
    r"(LD_|LINEAGE_|MS_(ROLE|SCHED|NODE|WORKER)|OMPI_|PYTHON|RANK_|XDG_).*|.*DEVICE(_ID|S)|PATH|HOME|PWD|TMPDIR"
)


@dataclass(frozen=True)
class InputCheck:
    """Whether an input still is what the first run read."""

    kind: str
    """`data`, `parent` or `input`."""
    path: str
    """As it was recorded."""
    state: str
    """`same`, `changed`, `missing`, `unknown` without a digest, or `made` by an earlier step of a chain."""
    found_at: str | None = None


@dataclass(frozen=True)
class Plan:
    """What is about to be executed for one run."""

    folder: str
    """The scratch folder."""
    working_folder: str
    command: tuple[str, ...]
    variables: Mapping[str, str]
    """Those that are taken over from the first run."""
    inputs: tuple[InputCheck, ...]
    warnings: tuple[str, ...]
    reads_buckets: bool = False
    """Whether the command gets the keys to your buckets."""


def make_plan(run: Run, snapshot: Snapshot, scratch: Scratch, made: Collection[str] = ()) -> Plan:
    """Returns the plan. `made` are the inputs that earlier steps of a chain will write.

    Raises LineageError if the run cannot be repeated here, or not without harm to a bucket.
    """
    if is_command_step(run, snapshot):
        command = arguments = _step_arguments(snapshot, scratch)
    else:
        arguments = list(_redirected_arguments(snapshot, scratch))
        command = _python_command(run, snapshot, scratch, arguments)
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
        command=tuple(_under_lineage_run(command, snapshot, scratch)),
        variables=variables,
        inputs=tuple(_check_inputs_unchanged(run, snapshot, scratch, made)),
        warnings=tuple(gaps_in(snapshot)),
        reads_buckets=reads_buckets,
    )


def input_fault(inputs: Iterable[InputCheck]) -> str | None:
    """Returns why nothing may run on these inputs, or None."""
    faulty = dict.fromkeys(f"{e.path} ({e.state})" for e in inputs if e.state in ("missing", "changed"))
    cure = "name the new place with --data OLD=NEW, or go on with --other-data"
    return f"nothing was run, since its inputs differ: {', '.join(faulty)}; {cure}" if faulty else None


def is_the_runs(variable: str) -> bool:
    """Whether a variable is the run's own, and belongs neither to the machine nor to the launcher."""
    return not _NOT_THE_RUNS.fullmatch(variable)


def moves_of(runs: Sequence[tuple[Run, Snapshot]], given: Mapping[str, StrPath]) -> dict[str, str]:
    """Returns the new places of inputs: those that the user names, and a project's that moved."""
    moves = {}
    for run, snapshot in runs:
        if snapshot.run_folder and not is_bucket_url(run.folder) and not os.path.exists(snapshot.folder):
            inside = os.path.relpath(snapshot.run_folder, snapshot.folder)
            if (here := os.path.abspath(run.folder)).endswith(os.sep + inside):
                moves[snapshot.folder] = here[: -len(inside) - 1]
    paths = [read.path for run, snapshot in runs for read, _ in _inputs_of(run, snapshot)]
    texts = [text for _, its in runs for text in (*its.command, *(file.text for file in its.files))]
    for old, new in given.items():
        if not os.path.exists(new):
            raise LineageError(f"{os.fspath(new)} does not exist, so it cannot stand in for {old}")
        folders = [*(snapshot.working_folder for _, snapshot in runs), os.getcwd()]
        spellings = [os.path.normpath(os.path.join(folder, old)) for folder in folders]
        known = [each for each in spellings if any(is_within(path, each) for path in paths)]
        if not known and not any(old.rstrip("/") in text for text in texts):
            reader = runs[0][0].name if len(runs) == 1 else "the chain"
            raise LineageError(f"{reader} read nothing from {old}; it read {listed(paths) or 'no file'}")
        moves[old.rstrip("/") if is_bucket_url(old) else (*known, *spellings)[0]] = os.path.abspath(new)
    return moves


def resumed_checkpoint(run: Run) -> Checkpoint | None:
    """Returns the run's own checkpoint that its last attempt began with, unless it was rotated away."""
    path = run.attempts[-1].resumed_from if run.attempts else None
    checkpoints = run.training.checkpoints if run.training else ()
    return next((each for each in checkpoints if each.path == path and not each.rotated), None)


def _inputs_of(run: Run, snapshot: Snapshot) -> Iterator[tuple[Read, bool]]:
    """Yields each input, and whether the run cannot do without it. What it staged, it will stage again."""
    training = run.training or Training()
    # An evaluation with code of its own ran in another process.
    for dataset in (training.dataset, *(each.dataset for each in run.evaluations if not each.code)):
        yield from ((Read("data", each.path, each.digest), True) for each in dataset.sources if not each.url)
    if training.parent and not training.parent.url:
        yield as_read(training.parent), True
    if start := resumed_checkpoint(run):
        yield as_read(start), False
    restored = {original_path(snapshot, file.name) for file in snapshot.files}
    for each in run.inputs:
        if not (each.url or each.path in restored or (run.training and each.role == EVALUATION)):
            yield Read("input", each.path, each.digest), True
    own = {each.path for each in training.checkpoints}
    for read in snapshot.inputs:
        if read.path not in own:
            yield Read("input", read.path, read.digest), read.seen and bool(read.digest)


def _check_inputs_unchanged(
    run: Run, snapshot: Snapshot, scratch: Scratch, made: Collection[str]
) -> Iterator[InputCheck]:
    done, edited = set(), {each.path for each in run.inputs} & {each.path for each in run.artifacts}
    for read, is_needed in _inputs_of(run, snapshot):
        # What the script downloaded or made for itself, it will make again.
        is_own = any(is_within(read.path, each) for each in snapshot.outputs if each not in edited)
        if read.path in done or (is_own and read.kind != "parent"):
            continue
        done.add(read.path)
        now = scratch.moved(read.path)
        if read.path in made:
            yield InputCheck(read.kind, read.path, "made")
        elif os.path.exists(now):
            yield InputCheck(read.kind, read.path, state_of(now, read.digest, dict(read.members)), now)
        elif is_needed:
            yield InputCheck(read.kind, read.path, "missing")


def state_of(place: str, digest: str | None, members: Mapping[str, str]) -> str:
    """Returns `same`, `changed` or `unknown`. Beside a model's members, its folder may hold other files."""
    digests = {os.path.join(place, name): each for name, each in members.items()}
    if not (digests := digests or ({place: digest} if digest else {})):
        return "unknown"
    return "same" if all(os.path.exists(p) and has_digest(p, e) for p, e in digests.items()) else "changed"


def _step_arguments(snapshot: Snapshot, scratch: Scratch) -> list[str]:
    """Returns the command of a run that trained nothing, with this Python and with redirected paths."""
    program, *arguments = snapshot.command
    if _PYTHON.fullmatch(os.path.basename(program)):
        return [sys.executable, *map(scratch.redirected, arguments)]
    return list(map(scratch.redirected, snapshot.command))


def _redirected_arguments(snapshot: Snapshot, scratch: Scratch) -> Iterator[str]:
    """Yields what follows `python`, with paths and the results URL leading to the scratch folder."""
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


def _python_command(run: Run, snapshot: Snapshot, scratch: Scratch, arguments: list[str]) -> list[str]:
    if snapshot.workers:
        return [*_msrun_command(snapshot.workers, os.path.join(scratch.folder, "workers")), *arguments]
    if (devices := (run.training and run.training.device_num) or 1) > 1:
        raise LineageError(
            f"{run.name} trained on {devices} devices, and only msrun on one node can be started again: "
            "use `lineage restore`, and launch it yourself"
        )
    return [sys.executable, *arguments]


def _under_lineage_run(command: list[str], snapshot: Snapshot, scratch: Scratch) -> list[str]:
    """Returns the command under `lineage run` and with its redirections, if the first run was."""
    if snapshot.metric_patterns is None:
        return command
    metrics = (f"--metric={pattern}" for pattern in snapshot.metric_patterns)
    runs = os.path.join(scratch.folder, "runs")
    options = [*metrics, *map(scratch.redirected, snapshot.options)]
    command = [sys.executable, "-m", "lineage", "run", "--dir", runs, *options, "--", *command]
    streams = {"<": snapshot.stdin, ">": snapshot.stdout}
    redirections = [f"{sign}{shlex.quote(scratch.seen_at(path))}" for sign, path in streams.items() if path]
    return ["sh", "-c", " ".join(['exec "$@"', *redirections]), "sh", *command] if redirections else command


def _msrun_command(workers: int, logs: str) -> list[str]:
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


def search_path() -> str:
    """Returns PATH, with this interpreter's programs first."""
    return os.pathsep.join(filter(None, [os.path.dirname(sys.executable), os.environ.get("PATH")]))
