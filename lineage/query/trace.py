"""Which run wrote a checkpoint file, and what came before and after it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.digests import file_digest
from lineage.provenance.weights import checkpoint_weights
from lineage.query.parents import Family, Link, best_fit, files_of, trainings_of
from lineage.query.scanning import collector_paused, read_runs
from lineage.run import Checkpoint, Run, Training
from lineage.storage.urls import is_bucket_url


@dataclass(frozen=True)
class Match:
    run: Run
    checkpoints: tuple[Checkpoint, ...]
    """The run's records of the file. Empty if it holds the run's final weights, but is no recorded file."""
    by: str
    """`digest`; `weights`, for a file that was saved again; or `path` and size, where no more is known."""
    matched: int = 0
    total: int = 0
    """The file holds `matched` of the `total` tensors that the run sampled."""


@dataclass(frozen=True)
class Trace:
    checkpoint: str
    digest: str
    writers: tuple[Match, ...]
    """More than one is a tie, as when a seeded training was repeated."""
    relatives: tuple[Match, ...]
    """If no run wrote the file: those that trained most of its tensors."""
    ancestors: tuple[Link, ...]
    descendants: tuple[Link, ...]
    """Of the writers. If there is none, the runs that started from the file, and their descendants."""


def trace_checkpoint(checkpoint: StrPath, base: StrPath) -> Trace:
    """Looks for a local file, by its content, among the runs below a folder or bucket URL."""
    path = os.fspath(checkpoint)
    file = _read_checkpoint(path)
    with collector_paused():
        runs = read_runs(base)
        family, trainings = Family(runs), trainings_of(runs)
    similar = [match for run, training in trainings for match in _by_weights(file, run, training)]
    writers = (
        [match for run, training in trainings for match in _by_digest(file, run, training)]
        or [match for match in similar if match.matched == match.total]
        or [match for run, training in trainings for match in _by_path(file, run, training)]
    )
    assert file.digest
    if writers:
        found = [match.run for match in writers]
        return Trace(
            path,
            file.digest,
            tuple(writers),
            (),
            tuple(family.ancestors(*found)),
            tuple(family.descendants(*found)),
        )
    most = max((match.matched for match in similar), default=0)
    starts = [link for run, training in trainings for link in _started_from(file, run, training)]
    later = family.descendants(*(link.child for link in starts))
    return Trace(
        path, file.digest, (), tuple(each for each in similar if each.matched == most), (), (*starts, *later)
    )


def _read_checkpoint(path: str) -> Checkpoint:
    if is_bucket_url(path):
        raise LineageError(f"{path}: checkpoints are not fetched; download it, and give the local file")
    if not os.path.isfile(path):
        cause = "it is no regular file" if os.path.exists(path) else "there is no such file"
        raise LineageError(f"{path}: {cause}; give a checkpoint first, and then the folder of runs")
    try:
        size, digest = os.path.getsize(path), file_digest(path)
        return Checkpoint(os.path.realpath(path), size, digest, weights=checkpoint_weights(path))
    except OSError as error:
        raise LineageError(f"{path}: {error.strerror}; give a checkpoint that you can read") from error


def _by_digest(file: Checkpoint, run: Run, training: Training) -> Iterator[Match]:
    if found := tuple(each for each in training.checkpoints if each.digest == file.digest):
        yield Match(run, found, "digest", len(found[0].weights), len(found[0].weights))


def _by_weights(file: Checkpoint, run: Run, training: Training) -> Iterator[Match]:
    found, matched, trained = best_fit(file.weights, training)
    if trained:
        yield Match(
            run, found, "weights", matched, len(set(found[0].weights if found else training.final_weights))
        )


def _by_path(file: Checkpoint, run: Run, training: Training) -> Iterator[Match]:
    for each in files_of(training):
        unproven = not (each.digest or each.weights or each.rotated) and each.size in (None, file.size)
        if unproven and "\0" not in each.path and os.path.realpath(each.path) == file.path:
            yield Match(run, (each,), "path")


def _started_from(file: Checkpoint, run: Run, training: Training) -> Iterator[Link]:
    start = set(training.initial_weights)
    matched, named = (
        len(start.intersection(file.weights)),
        bool(training.parent and training.parent.digest == file.digest),
    )
    if matched or named:
        yield Link(None, run, (file,), matched, len(start), 0, named=named)


def trace_document(trace: Trace) -> dict[str, Any]:
    return {
        "checkpoint": trace.checkpoint,
        "digest": trace.digest,
        "writers": list(map(_match, trace.writers)),
        "relatives": list(map(_match, trace.relatives)),
        "ancestors": [_link(link, link.parent, child=link.child.name) for link in trace.ancestors],
        "descendants": [
            _link(link, link.child, parent=link.parent and link.parent.name) for link in trace.descendants
        ],
    }


def _match(match: Match) -> dict[str, Any]:
    evidence = {key: getattr(match, key) for key in ("by", "matched", "total")}
    return {**_member(match.run), "checkpoints": [each.path for each in match.checkpoints], **evidence}


def _link(link: Link, member: Run | None, **other_end: object) -> dict[str, Any]:
    evidence = {
        key: getattr(link, key) for key in ("matched", "total", "trained", "named", "tied", "certain")
    }
    return {
        **_member(member),
        **other_end,
        "checkpoints": [each.path for each in link.checkpoints],
        **evidence,
    }


def _member(run: Run | None) -> dict[str, Any]:
    run = run or Run()
    return {
        "run": run.name or None,
        "id": run.id,
        "status": run.status,
        "started": run.started,
        "metrics": run.metrics,
        "data": run.training.dataset.sources if run.training else (),
        "code": run.code,
    }
