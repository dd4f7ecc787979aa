"""The files that one run read and wrote, whichever field of its record holds them."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lineage.errors import LineageError
from lineage.query.graph.joined_scripts import joined_scripts
from lineage.run import Artifact, Checkpoint, Code, Dataset, Run, Training

NO_TRAINING = Training()
EVALUATION = "evaluation"
"""The role of evaluation data, and of the files of a script that joined a training to score or export it."""
POSSIBLE_INPUT = "possible input"
"""The role of a file that an older run's code named, but that nobody saw it open."""
PART = "part"
"""The role of an output folder that also holds files which the run did not write."""
DAMAGED = "its record is damaged"
WEIGHTS_SUFFIXES = (".ckpt", ".safetensors")
MODEL_SUFFIXES = (*WEIGHTS_SUFFIXES, ".mindir", ".onnx", ".om", ".ms", ".air", ".pt", ".pth", "model.bin")
_VERBS = {"data": "trained on", EVALUATION: "scored on", "parent": "started from", "code": "ran"}


class Read(NamedTuple):
    """A file or folder that a run read."""

    kind: str
    """`parent`, `data`, `input` or `code`."""
    path: str
    digest: str | None = None
    url: str | None = None
    role: str | None = None
    """`data` or `evaluation` for a dataset. For an input what the user called it, such as `teacher`."""
    members: tuple[tuple[str, str], ...] = ()
    """The name and digest of each file of a checkpoint that is a folder."""
    size: int | None = None
    time: float | None = None
    note: str | None = None
    """Why there is no digest."""
    files: int | None = None
    """How many files an input holds that is a folder."""

    @property
    def how(self) -> str:
        """What the run did with it, such as `trained on` or `read as teacher`."""
        if self.kind == "input":
            return f"read as {self.role or 'input'}"
        return _VERBS[self.role or self.kind]


def reads_of(run: Run) -> list[Read]:
    """Returns the run's named parent, its training and evaluation data, and its other inputs."""
    found = [as_read(parent)] if (parent := named_parent(run)) else []
    for role, dataset in datasets_of(run):
        found += [Read("data", s.path, s.digest, s.url, role, note=s.note) for s in dataset.sources]
    for a in input_files(run):
        found.append(Read("input", a.path, a.digest, a.url, a.role, (), a.size, a.time, a.note, a.files))
    return list(dict.fromkeys(found)) if len(found) > 1 else found


def reads_from_outside(run: Run) -> list[Read]:
    """Returns `reads_of(run)` without its own checkpoints, and without the data that it made itself."""
    saved = {each.digest for each in files_of(run.training or NO_TRAINING) if each.digest}
    made = {each.path for each in run.artifacts}.difference(each.path for each in run.inputs)
    return [
        each
        for each in reads_of(run)
        if not (each.kind == "input" and each.digest in saved)
        and not (each.kind == "data" and each.path in made)
    ]


def as_read(parent: Checkpoint) -> Read:
    """Returns a checkpoint as a `Read` of the kind `parent`."""
    members = tuple(parent.members.items())
    return Read("parent", parent.path, parent.digest, parent.url, size=parent.size, members=members)


def input_files(run: Run) -> tuple[Artifact, ...]:
    """Returns `run.inputs`, and for a run from before files were recorded also those in its snapshot."""
    if run.unseen is not None or run.synthetic or not (run.id and run.code):
        return run.inputs
    training = run.training or NO_TRAINING
    listed: list[Artifact | Checkpoint | None] = [*run.inputs, *written_by(run), training.parent]
    known = {each.path for each in listed if each}
    stored = _snapshot_inputs(run.folder, run.id, run.updated)
    return (*run.inputs, *(each for each in stored if each.path not in known))


@functools.lru_cache(maxsize=1024)
def _snapshot_inputs(folder: str, run_id: str, updated: float | None) -> tuple[Artifact, ...]:
    """Returns the inputs in a run's snapshots. `updated` is only part of the cache's key."""
    from lineage.provenance.snapshot import read_snapshots

    found: dict[Artifact, None] = {}
    # Such a run counts as not fully known anyway, so a snapshot that cannot be read hides nothing more.
    with contextlib.suppress(LineageError, OSError, ValueError):
        for snapshot in read_snapshots(Run(id=run_id, folder=folder)):
            for each in snapshot.inputs:
                found[Artifact(each.path, None if each.seen else POSSIBLE_INPUT, digest=each.digest)] = None
    return tuple(found)


def unwatched_reasons(run: Run) -> tuple[str, ...]:
    """Returns why the run may have read or written files that its record does not list."""
    return ("the files that it opened were not recorded",) if run.unseen is None else run.unseen


def unknown_reads(run: Run, reads: Iterable[Read] | None = None) -> tuple[str, ...]:
    """Returns why the run may have read content that its record does not show. Empty if it cannot have."""
    reasons = unwatched_reasons(run) + (DAMAGED,) * bool(run.warnings)
    unhashed = [each.path for each in (reads_of(run) if reads is None else reads) if not each.digest]
    if unhashed and run.unseen is not None:
        more = f" and {len(unhashed) - 1} more" if len(unhashed) > 1 else ""
        reasons += (f"no digest was recorded for {unhashed[0]}{more}",)
    return reasons


def datasets_of(run: Run) -> Iterator[tuple[str, Dataset]]:
    """Yields the training's dataset with the role `data`, and then those of the evaluations."""
    yield "data", (run.training or NO_TRAINING).dataset
    previous = None
    for evaluation in run.evaluations:
        if evaluation.dataset is not previous:
            yield EVALUATION, (previous := evaluation.dataset)


def named_parent(run: Run) -> Checkpoint | None:
    """Returns the checkpoint that the run recorded as its start, unless it only resumed itself from that."""
    named = run.training.parent if run.training else None
    if named and run.attempts:
        for own in written_by(run):
            if own.digest == named.digest if own.digest and named.digest else own.path == named.path:
                return None
    return named


def files_of(training: Training) -> tuple[Checkpoint, ...]:
    """Returns its checkpoints. A SummaryCollector records only the last one, and only its path and size."""
    if training.checkpoints or not training.model_path:
        return training.checkpoints
    return (Checkpoint(training.model_path, training.model_size),)


def written_by(run: Run) -> tuple[Checkpoint, ...]:
    """Returns the run's checkpoints, and then its artifacts as `Checkpoint` values."""
    artifacts = (Checkpoint(a.path, a.size, a.digest, weights=a.weights, url=a.url) for a in run.artifacts)
    return (*files_of(run.training or NO_TRAINING), *artifacts)


def shard_digests(members: Iterable[tuple[str, str]]) -> list[str]:
    """Returns the digests of a model folder's weights. Its config and index are the same for many models."""
    return [digest for name, digest in members if not name.endswith(".json")]


def digests_in_memory(dataset: Dataset) -> list[str]:
    """Returns the digests of the arrays that a pipeline read. They have no path."""
    stages = dataset.pipeline.walk() if dataset.pipeline else ()
    digests = [stage.params.get("digest") for stage in stages if not stage.children]
    return [each for each in digests if isinstance(each, str)]


def codes_of(run: Run) -> list[Code]:
    """Returns the run's code, each attempt's, and that of each script that joined it."""
    codes = [run.code, *[each.code for each in run.attempts], *[each.code for each in run.evaluations]]
    codes += [each.code for each in joined_scripts(run) if not each.evaluations]
    return [code for code in codes if code]


def code_reads(codes: Iterable[Code]) -> list[Read]:
    """Returns each source file as a `Read` of the kind `code`."""
    return [Read("code", source_path(each, name), each.files[name]) for each in codes for name in each.files]


def source_path(code: Code, name: str) -> str:
    """Returns the path that one of `code.files` had when the run read it."""
    path = f"{code.folder}/{name}" if code.folder else name
    return os.path.normpath(path) if name.startswith("..") else path


@functools.lru_cache(maxsize=4096)
def folders_above(path: str) -> tuple[str, ...]:
    """Returns the folders that hold a recorded path, nearest first, without the root."""
    folder = path[: max(path.rfind("/"), path.rfind("\\"), 0)]
    return (folder, *folders_above(folder)) if folder else ()
