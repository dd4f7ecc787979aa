"""A training's last and best checkpoints, among those that are still on the disk."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from lineage.query.graph.checkpoint_metrics import scores_of
from lineage.query.graph.files import NO_TRAINING
from lineage.query.table.metrics import is_finite, lower_is_better
from lineage.run import Checkpoint, Evaluation, Run
from lineage.summary.curves import is_system_curve, read_curves

_T = TypeVar("_T")


def last_checkpoints(run: Run, saved: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Returns the last of each series, such as `G-*.ckpt` and `D-*.ckpt`, and the last with weights."""
    series: dict[str, list[Checkpoint]] = {}
    for each in saved:
        series.setdefault(re.sub("[0-9]+", "0", each.path), []).append(each)
    last = [each for each in saved if each.weights][-1:]
    last += [each for each in saved if each.path == (run.training or NO_TRAINING).model_path]
    # The shards of one checkpoint differ only in digits too.
    ends = [each for members in series.values() for each in saved_with(members[-1:], members)]
    return [*saved_with(last, saved), *ends]


def saved_with(chosen: Iterable[Checkpoint], saved: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Returns the chosen and all of the same steps, such as other shards and an optimizer's state."""
    moments = {(each.epoch, each.step) for each in chosen}
    return [each for each in saved if (each.epoch, each.step) in moments]


def best_checkpoints(run: Run, saved: Sequence[Checkpoint]) -> Iterator[tuple[Checkpoint, str]]:
    """Yields the best by each metric, with its name. Where a name gives no direction, both ends count."""
    metrics: dict[str, list[tuple[float, Checkpoint]]] = {}
    for checkpoint in saved:
        for evaluation in (Evaluation(scores_of(run, checkpoint)), *_at_its_moment(run, checkpoint)):
            for name, value in evaluation.numbers().items():
                if is_finite(value):
                    metrics.setdefault(name, []).append((value, checkpoint))
    for name, scored in metrics.items():
        values = [value for value, _ in scored]
        ends = _best_ends(name, min(values), max(values))
        best = (checkpoint for value, checkpoint in scored if value in ends)
        yield from ((each, name) for each in saved_with(best, saved))
    # These are also of the evaluations that a long run has dropped from its record.
    ends_of_epochs = {each.epoch: each for each in saved if each.epoch is not None}
    for name, extremes in run.extremes.items():
        if name.partition(".")[0] != "loss" or not metrics:
            epochs = _best_ends(name, extremes.min_epoch, extremes.max_epoch)
            best = (each for epoch, each in ends_of_epochs.items() if epoch in epochs)
            yield from ((each, name) for each in saved_with(best, saved))
    yield from _best_by_curves(run, saved) if saved else ()


def has_unmatched_scores(run: Run) -> bool:
    """Whether one step has several values of a metric, as when saved checkpoints are scored at the end."""
    scores: dict[object, float] = {}
    return any(
        scores.setdefault((each.epoch, each.step, name), value) != value
        for each in run.evaluations
        if not (each.weights or each.code)
        for name, value in each.numbers().items()
    )


def _best_by_curves(run: Run, saved: Sequence[Checkpoint]) -> Iterator[tuple[Checkpoint, str]]:
    """Yields those on either side of the best point of a score that is only a curve (`log_scalars`)."""
    known = {"loss", "learning_rate", *run.extremes}
    for name, curve in read_curves(run).items():
        points = [(value, step) for step, value in curve if is_finite(value)]
        if points and name not in known and not is_system_curve(name):
            for _, step in _best_ends(name, min(points), max(points)):
                before = [each for each in saved if (each.step or 0) <= step][-1:]
                after = [each for each in saved if (each.step or 0) >= step][:1]
                yield from ((each, name) for each in saved_with([*before, *after], saved))


def _best_ends(metric: str, lowest: _T, highest: _T) -> list[_T]:
    """Returns the better of a metric's two extremes, or both if its name gives no direction."""
    return {True: [lowest], False: [highest], None: [lowest, highest]}[lower_is_better(metric)]


def _at_its_moment(run: Run, checkpoint: Checkpoint) -> Iterator[Evaluation]:
    """Yields the evaluations of the same step, since those of a `Recorder` may name no weights."""
    for each in run.evaluations:
        if each.is_of_own_weights and not (each.weights and checkpoint.weights):
            by_step = each.step is not None and checkpoint.step is not None
            if each.step == checkpoint.step if by_step else each.epoch == checkpoint.epoch:
                yield each
