"""Which run wrote a checkpoint, an export or another file, and what came before and after it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.digests import data_digest
from lineage.provenance.weights import checkpoint_weights
from lineage.query.graph.candidates import Relatives
from lineage.query.graph.checkpoint_metrics import common_scores, scores_of
from lineage.query.graph.link_keys import name_key
from lineage.query.graph.parents import Family, Link, best_fit, only_held, trainings_of, written_by
from lineage.query.graph.relocation import BucketFiles
from lineage.query.table.index.table import Table
from lineage.query.table.scanning import collector_paused, default_base
from lineage.run import Checkpoint, Run, Training, Values
from lineage.storage.mirror import mirror_of
from lineage.storage.urls import is_bucket_url


@dataclass(frozen=True)
class Match:
    run: Run
    checkpoints: tuple[Checkpoint, ...]
    """The run's records of the file, as a checkpoint or an artifact. Empty if it knows only the weights."""
    by: str
    """`digest`; `weights`, for a file that was saved again or exported; or `path` and size."""
    matched: int = 0
    total: int = 0
    """The file holds `matched` of the `total` tensors that the run sampled."""
    metrics: Values = field(default_factory=dict)
    """The run's scores of these very weights."""
    epoch: int | None = None
    """How far they had been trained."""

    def __repr__(self) -> str:
        return f"<Match with {self.run.name} by {self.by}>"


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
    """Of the writers. If there is none, the runs that used the file, and their descendants."""
    scored_by: tuple[Match, ...] = ()
    """Other runs that evaluated its weights."""
    earlier: frozenset[tuple[str, str | None]] = frozenset()
    """The name and id of each of these runs that is not the latest in its folder."""

    def __repr__(self) -> str:
        writers = " or ".join(match.run.name for match in self.writers[:3]) or "no recorded run"
        counts = f"ancestors: {len(self.ancestors)}, descendants: {len(self.descendants)}"
        return f"<Trace of {self.checkpoint}: written by {writers}; {counts}>"

    def _repr_html_(self) -> str:
        from lineage.query.graph.trace_views import trace_html

        return trace_html(self)


def trace_checkpoint(checkpoint: StrPath, base: StrPath | None = None) -> Trace:
    """Looks for a local file or folder, by its content, among the runs below a folder or bucket URL."""
    path, base = os.fspath(checkpoint), default_base() if base is None else base
    if is_bucket_url(path):
        raise LineageError(f"{path}: checkpoints are not fetched; download it, and give the local file")
    if not os.path.exists(path):
        raise LineageError(
            f"{path}: there is no such file; give a checkpoint first, and then the folder of runs"
        )
    file = identify(path)
    with collector_paused():
        trace = _trace(path, file, Relatives(Table(mirror_of(base))))
    return _with_urls(trace, BucketFiles(os.fspath(base))) if is_bucket_url(base) else trace


def identify(path: str, *, cached: bool = False) -> Checkpoint:
    """A file or folder by its real path, its digest and the hashes of all tensors in it."""
    if not os.path.isfile(path) and not os.path.isdir(path):
        raise LineageError(f"{path}: it is no regular file; give a file or a folder")
    try:
        folder = Checkpoint(os.path.realpath(path), digest=data_digest(path, cached=cached))
        if os.path.isdir(path):
            return folder
        return replace(folder, size=os.path.getsize(path), weights=checkpoint_weights(path))
    except OSError as error:
        raise LineageError(f"{path}: {error.strerror}; give a file that you can read") from error


def _trace(path: str, file: Checkpoint, index: Relatives) -> Trace:
    assert file.digest
    makers = index.making([file.digest, *file.weights])
    writers, similar = writers_among(file, index.runs(makers))
    # Tensors that the writer never trained would lead to every run with the same seed.
    untrained = {each for match in writers for each in (match.run.training or Training()).initial_weights}
    readers = index.reading([file.digest, *set(file.weights) - untrained])
    users = trainings_of(index.runs(readers))
    if not writers:
        makers = readers | index.making([name_key(file.path)])
        trainings = trainings_of(index.runs(makers))
        writers = [match for run, training in trainings for match in _by_evaluation(file, run, training)]
        writers = writers or [match for run, _ in trainings for match in _by_path(file, run)]
    found = [match.run for match in writers]
    rows = index.rows_of(makers, found) if writers else readers
    runs = index.runs(
        index.ancestors(rows if writers else ()) | index.with_parents(rows | index.descendants(rows))
    )
    family = Family(runs)
    starts = [] if writers else [link for run, training in users for link in _users(file, run, training)]
    most = max((match.matched for match in similar), default=0)
    others = [run for run, _ in users if all(run is not each for each in found)]
    return Trace(
        path,
        file.digest,
        tuple(writers),
        tuple(each for each in similar if each.matched == most and not writers),
        tuple(family.ancestors(*found)),
        (*starts, *family.descendants(*found, *{id(link.child): link.child for link in starts}.values())),
        tuple(
            Match(run, (), "weights", metrics=scores) for run in others if (scores := scores_of(run, file))
        ),
        frozenset(
            (each.name, each.id) for run in index.runs(makers | readers) + runs for each in run.earlier
        ),
    )


def writers_among(file: Checkpoint, runs: Sequence[Run]) -> tuple[list[Match], list[Match]]:
    """The runs that wrote the file or its weights, and all those that trained any of its tensors."""
    trainings = trainings_of(runs)
    similar = [match for run, training in trainings for match in _by_weights(file, run, training)]
    whole = [each for each in similar if _is_whole(each, file)]
    return [match for run, _ in trainings for match in _by_digest(file, run, similar)] or whole, similar


def _by_digest(file: Checkpoint, run: Run, similar: list[Match]) -> Iterator[Match]:
    if found := tuple(each for each in written_by(run) if each.digest == file.digest):
        last, count = found[-1], len(found[-1].weights)
        match = Match(run, found, "digest", count, count, scores_of(run, last), last.epoch)
        if not count:  # The run recorded no tensors for it, as for an artifact, but the file itself tells.
            fit = next((each for each in similar if each.run is run and _is_whole(each, file)), None)
            scores = match.metrics or (fit.metrics if fit else scores_of(run, file))
            match = replace(match, metrics=scores, epoch=fit.epoch if fit else match.epoch)
        yield match


def _is_whole(match: Match, file: Checkpoint) -> bool:
    """An export may leave out what only the training needs."""
    return match.matched in (match.total, len(file.weights))


def _by_weights(file: Checkpoint, run: Run, training: Training) -> Iterator[Match]:
    found, matched, trained = best_fit(file.weights, training)
    if trained:
        total = len(set(found[0].weights if found else training.final_weights))
        match = Match(run, found, "weights", matched, total)
        epochs = {each.epoch for each in found} or {training.epoch}
        if _is_whole(match, file):
            match = replace(
                match, metrics=common_scores(run, found), epoch=epochs.pop() if len(epochs) == 1 else None
            )
        yield match


def _by_evaluation(file: Checkpoint, run: Run, training: Training) -> Iterator[Match]:
    """Weights that the run scored on its way, and saved without a record. A teacher's would never change."""
    scored = [each for each in run.evaluations if each.weights and set(each.weights) <= set(file.weights)]
    if len({each.step for each in scored}) == 1 and (last := scored[-1]).step and last.is_of_own_weights:
        count = len(last.weights)
        if count >= len(training.initial_weights) > 0 and not set(last.weights) <= set(
            training.initial_weights
        ):
            yield Match(run, (), "weights", count, count, scores_of(run, file), last.epoch)


def _by_path(file: Checkpoint, run: Run) -> Iterator[Match]:
    for each in written_by(run):
        unproven = not (each.digest or each.weights or each.rotated) and each.size in (None, file.size)
        if unproven and "\0" not in each.path and os.path.realpath(each.path) == file.path:
            yield Match(run, (each,), "path", metrics=scores_of(run, each), epoch=each.epoch)


def _users(file: Checkpoint, run: Run, training: Training) -> Iterator[Link]:
    start = set(training.initial_weights)
    is_input = any(each.digest == file.digest for each in run.inputs)
    matched = len(start.intersection(file.weights) - only_held(file.weights if is_input else (), training))
    named = bool(training.parent and training.parent.digest == file.digest)
    if matched or named:
        yield Link(None, run, (file,), matched, len(start), 0, named=named)
    for each in run.inputs:
        if each.digest == file.digest:
            yield Link(None, run, (file,), 0, 0, 0, named=True, role=each.role or "input")


def _with_urls(trace: Trace, bucket: BucketFiles) -> Trace:
    def matches(found: Sequence[Match]) -> tuple[Match, ...]:
        return tuple(
            replace(each, checkpoints=bucket.with_urls(each.run, each.checkpoints)) for each in found
        )

    def links(found: Sequence[Link]) -> tuple[Link, ...]:
        return tuple(
            replace(each, checkpoints=bucket.with_urls(each.parent, each.checkpoints))
            if each.parent
            else each
            for each in found
        )

    return replace(
        trace,
        writers=matches(trace.writers),
        relatives=matches(trace.relatives),
        ancestors=links(trace.ancestors),
        descendants=links(trace.descendants),
    )
