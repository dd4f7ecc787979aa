"""The runs that wrote a file which is on this machine, and the evidence for each."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lineage.provenance.digests import folder_files
from lineage.query.graph.checkpoint_metrics import common_scores, scores_of
from lineage.query.graph.files import NO_TRAINING, Read, as_read, written_by
from lineage.query.graph.identify import digest_now, enclosing_folders
from lineage.query.graph.link_keys import count_key, keys_of, name_key, read_keys
from lineage.query.graph.parents import best_fit, with_earlier
from lineage.query.graph.run_graph import RunGraph
from lineage.query.graph.writers import Write, Writers, likeliest
from lineage.run import Checkpoint, Run, Values

_CLOCK_GRAIN_SECONDS = 0.05
_MOST_FILES_COUNTED = 200_000
_EVIDENCE = {
    "digest": "the same bytes",
    "weights": "other bytes, but {0.matched} of {0.total} match",
    "part": "the same bytes as files in this folder",
    "folder": "it lies in this folder, unchanged since",
    "path": "the same path and size; the run recorded no digest",
}


@dataclass(frozen=True)
class Match:
    """A run that wrote a file, or trained or evaluated its weights."""

    run: Run
    checkpoints: tuple[Checkpoint, ...]
    """The run's records of the file, as a checkpoint or an artifact. Empty if it knows only the weights."""
    by: str
    """`digest`; `weights`, for a file that was saved again or exported; `folder`, for a file in a folder that
    the run wrote; `part`, for a folder that holds files which it wrote; or `path` and size."""
    matched: int = 0
    total: int = 0
    """The file holds `matched` of the `total` tensors that the run sampled."""
    metrics: Values = field(default_factory=dict)
    """The metrics of these very weights."""
    epoch: int | None = None
    """How far they had been trained."""

    def __repr__(self) -> str:
        return f"<Match with {self.run.name} by {self.by}>"

    @property
    def evidence(self) -> str:
        """The reason for the match, in words."""
        return _EVIDENCE[self.by].format(self)


def find_writers(file: Checkpoint, graph: RunGraph, base: str) -> tuple[list[Match], list[Match]]:
    """Returns the runs that wrote the file or its weights, and all those that trained any of its tensors."""
    clues = [file.digest, *file.members.values(), *file.weights]
    writers, similar = writers_among(file, graph.runs_making(clues))
    if not writers and file.weights:
        readers = with_earlier(graph.runs(graph.reading(keys_of(clues))))
        writers = [match for run in readers for match in _match_by_evaluated_weights(file, run)]
    if not writers or writers[0].by == "part":
        found = {id(each.run) for each in writers}
        writers += [each for each in _match_by_location(file, graph) if id(each.run) not in found]
    return writers or _match_by_moved_folder(file, graph, base), similar


def writers_among(file: Checkpoint, runs: Sequence[Run]) -> tuple[list[Match], list[Match]]:
    """Returns what `find_writers` does, among runs that were read already and by content alone."""
    similar = [match for run in runs for match in _match_by_weights(file, run)]
    whole = [each for each in similar if _matches_all_weights(each, file)]
    writers = Writers(runs)
    same = writers.with_content(as_read(file))
    # Of a checkpoint's very bytes, a training that was repeated stays a tie.
    if any(each.artifact or each.file.digest != file.digest for each in same):
        same = likeliest(same, file.path)
    if same:
        return [_with_metrics(each, file, whole) for each in _matches_per_run(same, "digest")], similar
    digests = set(file.members.values())
    parts = [
        write
        for name, digest in file.members.items()
        for write in likeliest(writers.with_content(Read("input", name, digest)), f"{file.path}/{name}")
        # One shard alone may be a frozen part of another model.
        if digests.issuperset(write.file.members.values())
    ]
    return _matches_per_run(parts, "part") or whole, similar


def _matches_per_run(writes: Sequence[Write], by: str) -> list[Match]:
    """Groups the writes into one `Match` for each run, in the order of their names."""
    runs = sorted({id(each.run): each.run for each in writes}.values(), key=lambda run: run.name)
    return [Match(run, tuple(dict.fromkeys(w.file for w in writes if w.run is run)), by) for run in runs]


def _with_metrics(match: Match, file: Checkpoint, whole: list[Match]) -> Match:
    """Adds the metrics and epoch of the matched file. `whole` are the matches of all its weights."""
    last = match.checkpoints[-1]
    count = len(last.weights)
    metrics, epoch = scores_of(match.run, last), last.epoch
    if epoch is None or not count:  # It is an export, so the weights in it tell which checkpoint it is of.
        own = [each for each in whole if each.run is match.run]
        fit = next(iter(own or whole * (len(whole) == 1 and not match.run.training)), None)
        metrics = metrics or (fit.metrics if fit else scores_of(match.run, file))
        epoch = fit.epoch if fit else epoch
    return replace(match, matched=count, total=count, metrics=metrics, epoch=epoch)


def _matches_all_weights(match: Match, file: Checkpoint) -> bool:
    """Returns whether the file has the run's weights and no others. An export may lack some."""
    return match.matched in (match.total, len(file.weights))


def _match_by_weights(file: Checkpoint, run: Run) -> Iterator[Match]:
    """Yields a match if the run trained any of the file's tensors."""
    training = run.training or NO_TRAINING
    found, matched, trained = best_fit(file.weights, training)
    if trained:
        total = len(set(found[0].weights if found else training.final_weights))
        match = Match(run, found, "weights", matched, total)
        epochs = {each.epoch for each in found} or {training.epoch}
        if _matches_all_weights(match, file):
            epoch = epochs.pop() if len(epochs) == 1 else None
            match = replace(match, metrics=common_scores(run, found), epoch=epoch)
        yield match


def _match_by_evaluated_weights(file: Checkpoint, run: Run) -> Iterator[Match]:
    """Yields a match if the run trained and evaluated these weights, but recorded no file of them."""
    scored = [each for each in run.evaluations if each.weights and set(each.weights) <= set(file.weights)]
    if len({each.step for each in scored}) == 1 and (last := scored[-1]).step and last.is_of_own_weights:
        count, start = len(last.weights), set((run.training or NO_TRAINING).initial_weights)
        if count >= len(start) > 0 and not start.issuperset(last.weights):
            yield Match(run, (), "weights", count, count, scores_of(run, file), last.epoch)


def _match_by_location(file: Checkpoint, graph: RunGraph) -> list[Match]:
    """Finds the writers of folders above or below the file, and those that recorded no digest for it."""
    read = Read("input", file.path, file.digest, size=file.size)
    rows = graph.making([*read_keys(read), *keys_of([name_key(file.path)])])
    runs = with_earlier(graph.runs(rows))
    near = [w for w in Writers(runs).in_place(read, Run()) if _is_unchanged_since(w, file)]
    inside = [each for each in near if len(each.file.path) > len(file.path)]
    above = [each for each in near if each not in inside]
    found = _matches_per_run(inside, "part") + _matches_per_run(above, "folder")
    return found or [match for run in runs for match in _match_by_path_and_size(file, run)]


def _match_by_moved_folder(file: Checkpoint, graph: RunGraph, base: str) -> list[Match]:
    """Finds the writers of a folder above the file that has been copied or moved as a whole."""
    with contextlib.suppress(OSError):
        for folder in enclosing_folders(file.path, base):
            count = sum(1 for _ in itertools.islice(folder_files(folder), _MOST_FILES_COUNTED))
            if count == _MOST_FILES_COUNTED:
                break
            if graph.making(keys_of([count_key(count)])) and (digest := digest_now(folder)):
                writers = Writers(graph.runs_making([digest]))
                writes = likeliest(writers.with_content(Read("input", folder, digest)), folder)
                if whole := [each for each in writes if not each.is_partial]:
                    return _matches_per_run(whole, "folder")
    return []


def _is_unchanged_since(write: Write, file: Checkpoint) -> bool:
    """Returns whether the file, or the part of the folder, is as the run left it."""
    path, run = write.file.path, write.run
    if write.file.members and file.size is not None:
        return file.digest in write.file.members.values()
    if len(path) <= len(file.path) and os.path.isdir(path) and run.started and run.updated:
        with contextlib.suppress(OSError):
            times = (status.st_ctime for _, _, status in folder_files(file.path))
            if any(run.started - _CLOCK_GRAIN_SECONDS <= each <= run.updated for each in times):
                return True
    return not write.is_partial and bool(write.file.digest) and digest_now(path) == write.file.digest


def _match_by_path_and_size(file: Checkpoint, run: Run) -> Iterator[Match]:
    """Yields a match for each output at the file's path, of which the run recorded no digest."""
    for each in written_by(run):
        unproven = not (each.digest or each.weights or each.rotated) and each.size in (None, file.size)
        if unproven and "\0" not in each.path and os.path.realpath(each.path) == file.path:
            yield Match(run, (each,), "path", metrics=scores_of(run, each), epoch=each.epoch)
