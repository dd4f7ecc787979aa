"""A loss curve that leads to a run's recorded loss."""

from __future__ import annotations

import math

from lineage.run import Run
from lineage.summary.curves import encode_point
from lineage.summary.names import curves_name
from lineage.synthetic.dice import Dice, rounded
from lineage.synthetic.outcome import UNTRAINED_LOSS

_MAX_POINTS = 100


def curves_file_name(run: Run) -> str:
    return curves_name(run.started or 0, run.id or "0", run.host)


def loss_on_the_way(final: float, progress: float, dice: Dice) -> float:
    """`progress` is 0 at the start, and 1 where the loss has all but settled."""
    start = UNTRAINED_LOSS / 2 if final > UNTRAINED_LOSS else UNTRAINED_LOSS
    return rounded((final + (start - final) * math.exp(-5 * progress)) * (1 + 0.03 * dice.noise()))


def encode_curves(run: Run) -> bytes:
    """A point for each epoch, thinned if there are many. Nothing for a run without a finite loss."""
    training = run.training
    if not training or not training.epoch or training.loss is None or not math.isfinite(training.loss):
        return b""
    dice = Dice(f"{run.id}/curve")
    steps = min(training.steps or training.epoch, 2**62)
    count = min(training.epoch, steps, _MAX_POINTS)
    started, updated = run.started or 0, run.updated or 0
    points = [
        encode_point(
            round(started + (updated - started) * index / count, 3),
            steps * index // count,
            {"loss": loss_on_the_way(training.loss, index / count, dice)},
        )
        for index in range(1, count)
    ]
    return b"".join([*points, encode_point(updated, steps, {**run.metrics, "loss": training.loss})])
