"""A detailed run epoch by epoch: its curves, evaluations and checkpoints.

The manifest's answers are taken from the full history here, and not from the properties of `Run` that
queries use, so that each can test the other.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from lineage.run import Dataset, Evaluation, Extremes, Run, Source
from lineage.synthetic.fine_tuning import checkpoints_of_all_epochs
from lineage.synthetic.recipe import Details, Recipe
from lineage.synthetic.seeding import SeededRandom, digest, hashes, rounded
from lineage.synthetic.simulation import Fake, Point, draw_metrics, evaluate, loss_at_progress, quality_of

_OVERFITTING = 0.08
"""The quality that a run has halfway, and loses again by the end."""
_FILES_KEPT = 5
_SPLIT_ROWS = 5000


def time_at(run: Run, progress: float) -> float:
    """Returns the time at which the run had done this share of its steps."""
    updated = run.updated or 0
    return updated - round((updated - (run.started or 0)) * (1 - progress), 3)


def with_history(
    recipe: Recipe, details: Details, fake: Fake, traits: Collection[str], resumed_at: Collection[int]
) -> Fake:
    """Adds curves, evaluations and checkpoints. `resumed_at` are epochs that must leave a checkpoint."""
    run, training, last = fake.run, fake.training, fake.training.epoch or 1
    points = _draw_training_curves(details, fake, gan="gan" in traits)
    ends = [
        (step // fake.steps_per_epoch, values)
        for _, step, values in points
        if not step % fake.steps_per_epoch
    ]
    every_epoch = checkpoints_of_all_epochs(run, training)
    evaluations = [
        replace(each, weights=every_epoch[(each.epoch or 1) - 1].weights)
        for each in _draw_evaluations(recipe, details, fake, "other_data" in traits)
    ]
    needed = {last, *resumed_at, *(each.epoch or 1 for each in evaluations if each.other_weights)}
    checkpoints = {
        epoch: replace(each, rotated=True) if epoch <= last - _FILES_KEPT and epoch not in needed else each
        for epoch, each in enumerate(every_epoch, 1)
        if epoch > last - details.checkpoints or epoch in needed
    }
    evaluations = [
        replace(each, checkpoint=checkpoints[each.epoch].path if each.epoch in checkpoints else None)
        for each in evaluations
    ]
    scores = [(each.epoch or 1, each.numbers()) for each in evaluations]
    losses = [
        (epoch, {tag: values[tag] for tag in values if tag.split(".")[0] == "loss"}) for epoch, values in ends
    ]
    points += [(each.time or 0, each.step or 0, numbers) for each, (_, numbers) in zip(evaluations, scores)]
    dropped = max(0, len(evaluations) - details.kept_evaluations)
    training = replace(training, checkpoints=tuple(checkpoints.values()), loss_extremes=_extremes(losses))
    if "gan" in traits:
        training = replace(
            training, loss=None, losses={tag[5:]: value for tag, value in losses[-1][1].items()}
        )
    if details.real_size:
        by_epoch = {str(each.epoch): hashes(each.weights[-1], 1)[0] for each in every_epoch}
        training = replace(training, epoch_weights=by_epoch)
    run = replace(
        run,
        training=training,
        evaluations=tuple(evaluations[dropped:]),
        evaluations_dropped=dropped,
        dropped_extremes=_extremes(scores[:dropped]),
    )
    answers = {
        "metrics": _latest_metrics(evaluations),
        "scores": {
            each.name: {"dataset": each.dataset.path, "epoch": each.epoch, "checkpoint": each.checkpoint}
            for each in evaluations
            if each.name
        },
        "extremes": {tag: asdict(each) for tag, each in _extremes(losses + scores).items()},
        "losses": training.losses,
        "curves": _curves_for_manifest(points),
        "checkpoints": _checkpoints_for_manifest(run, evaluations),
    }
    return replace(fake, run=run, points=sorted(points, key=lambda point: point[0])).with_answers(**answers)


def _draw_training_curves(details: Details, fake: Fake, *, gan: bool) -> list[Point]:
    training, per_epoch = fake.training, fake.steps_per_epoch
    rng, count = SeededRandom(f"{fake.run.id}/history"), min(details.points_per_epoch, per_epoch)
    ticks, final = (training.epoch or 1) * count, training.loss or 0
    points: list[Point] = []
    for tick in range(1, ticks + 1):
        loss = final if tick == ticks else loss_at_progress(final, tick / ticks, rng)
        values = {"loss.generator": loss, "loss.critic": rounded(1.4 / (1 + loss))} if gan else {"loss": loss}
        values["learning_rate"] = training.learning_rate or 0
        for number, name in enumerate(details.scalars, 1):
            values[name] = rounded(number * math.sqrt(loss) * (2 + 0.3 * rng.noise()))
        points.append((time_at(fake.run, tick / ticks), per_epoch * tick // count, values))
    return points


def _draw_evaluations(recipe: Recipe, details: Details, fake: Fake, other_data: bool) -> list[Evaluation]:
    """Returns the run's evaluations, oldest first, and without their weights."""
    run, training, last = fake.run, fake.training, fake.training.epoch or 1
    rng = SeededRandom(f"{run.id}/scores")
    final = run.evaluations[0] if run.evaluations else evaluate(recipe, training, run.updated, rng)

    def measured(epoch: int, name: str | None) -> Evaluation:
        if epoch == last and not name:
            return final
        quality = quality_of(
            loss_at_progress(training.loss or 0, epoch / last, rng) if epoch < last else training.loss
        )
        quality *= 1 + _OVERFITTING * math.sin(math.pi * (epoch / last) ** 2)
        return Evaluation(
            metrics=draw_metrics(recipe, min(quality, 1), rng),
            dataset=_named_split(final.dataset.path or "", name, other_data) if name else final.dataset,
            time=time_at(run, epoch / last),
            epoch=epoch,
            step=epoch * fake.steps_per_epoch,
            name=name,
        )

    every = details.evaluate_every
    epochs = sorted({*(range(every, last + 1, every) if every else ()), *([last] if run.evaluations else ())})
    names = [None, *(name for name, when in details.scores.items() if when == "every")]
    evaluations = [measured(epoch, name) for epoch in epochs for name in names]
    if run.evaluations:
        metric, sign = recipe.goal
        best = max(evaluations[:: len(names)], key=lambda each: sign * each.metrics[metric]).epoch or last
        for name, when in details.scores.items():
            if when != "every":
                epoch = best if when == "best" else last
                evaluations.append(
                    replace(measured(epoch, name), time=run.updated, other_weights=epoch < last)
                )
    return evaluations


@functools.lru_cache(maxsize=64)
def _named_split(test_path: str, name: str, other_data: bool) -> Dataset:
    """Returns the data of a named evaluation, which lies beside the test data."""
    path = f"{test_path.rpartition('/')[0]}/splits/{name}{'-v2' if other_data else ''}"
    return Dataset(_SPLIT_ROWS, (Source(path, digest=digest(path)),))


def _extremes(history: Iterable[tuple[int, Mapping[str, float]]]) -> dict[str, Extremes]:
    series: dict[str, list[tuple[int, float]]] = {}
    for epoch, values in history:
        for tag, value in values.items():
            series.setdefault(tag, []).append((epoch, value))
    found = {}
    for tag, pairs in series.items():
        low, high = min(pairs, key=lambda pair: pair[1]), max(pairs, key=lambda pair: pair[1])
        found[tag] = Extremes(low[1], high[1], low[0], high[0])
    return found


def _latest_metrics(evaluations: Iterable[Evaluation]) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    for each in evaluations:
        metrics.update({each.name: each.metrics} if each.name else each.metrics)
    return metrics


def _curves_for_manifest(points: Iterable[Point]) -> dict[str, Any]:
    ends: dict[str, Any] = {}
    for _, step, values in points:
        for tag, value in values.items():
            ends[tag] = {"points": ends[tag]["points"] + 1 if tag in ends else 1, "last": [step, value]}
    return ends


def _checkpoints_for_manifest(run: Run, evaluations: Sequence[Evaluation]) -> list[dict[str, Any]]:
    by_epoch: dict[int | None, list[Evaluation]] = {}
    for each in evaluations:
        by_epoch.setdefault(each.epoch, []).append(each)
    return [
        {"path": each.path, "epoch": each.epoch, "metrics": _latest_metrics(by_epoch.get(each.epoch, ()))}
        for each in (run.training.checkpoints if run.training else ())
    ]
