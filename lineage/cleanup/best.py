"""A training's last and best checkpoints, among those that are still on the disk."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from lineage.query.graph.checkpoint_metrics import scores_of
from lineage.query.graph.files import NO_TRAINING
from lineage.query.table.metrics import is_finite, lower_is_better
from lineage.run import Checkpoint, Evaluation, Run


def last_checkpoints(run: Run, saved: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Returns the last, the last with weights, and what was saved with them, such as an optimizer's state."""
    model_path = (run.training or NO_TRAINING).model_path
    last = [*saved[-1:], *[each for each in saved if each.weights][-1:]]
    last += [each for each in saved if each.path == model_path]
    moments = {(each.epoch, each.step) for each in last}
    return [*last, *(each for each in _last_of_each_series(saved) if (each.epoch, each.step) in moments)]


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
        yield from ((checkpoint, name) for value, checkpoint in scored if value in ends)
    # These are also of the evaluations that a long run has dropped from its record.
    ends_of_epochs = {each.epoch: each for each in saved if each.epoch is not None}
    for name, extremes in run.extremes.items():
        if name.partition(".")[0] != "loss" or not metrics:
            epochs = _best_ends(name, extremes.min_epoch, extremes.max_epoch)
            yield from ((each, name) for epoch, each in ends_of_epochs.items() if epoch in epochs)
    for each in _last_of_each_series(saved):
        if "best" in os.path.join(*each.path.lower().split("/")[-2:]):
            yield each, "its name"


def _best_ends(metric: str, lowest: object, highest: object) -> list[object]:
    return {True: [lowest], False: [highest], None: [lowest, highest]}[lower_is_better(metric)]


def _at_its_moment(run: Run, checkpoint: Checkpoint) -> Iterator[Evaluation]:
    """Yields the evaluations of the same step, since those of a `Recorder` may name no weights."""
    for each in run.evaluations:
        if each.is_of_own_weights and not (each.weights and checkpoint.weights):
            by_step = each.step is not None and checkpoint.step is not None
            if each.step == checkpoint.step if by_step else each.epoch == checkpoint.epoch:
                yield each


def _last_of_each_series(saved: Sequence[Checkpoint]) -> list[Checkpoint]:
    """`net-1.ckpt` and `net-2.ckpt` are one series, and `ema-1.ckpt` is another."""
    return list({re.sub("[0-9]+", "0", each.path): each for each in saved}.values())
