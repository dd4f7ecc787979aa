"""How a training turns out: its settings give it a quality from 0 to 1, which loss and metrics show."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lineage.run import Dataset, Evaluation, Training
from lineage.synthetic.catalog import CORPORA
from lineage.synthetic.dice import Dice, rounded
from lineage.synthetic.recipe import Recipe

UNTRAINED_LOSS = 2.3
_LOWEST_LOSS = 0.03
_HEAD_START = 0.4
"""The share of what a run lacks that a perfect parent makes up for."""
_TEST_DATA = {corpus.train.path: corpus.test for corpus in CORPORA.values()}


def diverges(recipe: Recipe, settings: Mapping[str, Any]) -> bool:
    return any(
        effect.diverges_above < math.inf and settings[effect.setting] > effect.diverges_above
        for effect in recipe.effects
    )


def final_loss(recipe: Recipe, settings: Mapping[str, Any], parent_loss: float | None, dice: Dice) -> float:
    if diverges(recipe, settings):
        return rounded(UNTRAINED_LOSS * (1.5 + 4 * dice.fraction()))
    quality = 1.0
    for effect in recipe.effects:
        quality *= 1 - effect.cost(settings[effect.setting])
    lack = (1 - quality) * (1 - _HEAD_START * _quality(parent_loss))
    loss = _LOWEST_LOSS + (UNTRAINED_LOSS - _LOWEST_LOSS) * lack
    return rounded(loss * (1 + 0.02 * dice.noise()))


def _quality(loss: float | None) -> float:
    if loss is None or not loss < UNTRAINED_LOSS:
        return 0.0
    return min(1.0, (UNTRAINED_LOSS - loss) / (UNTRAINED_LOSS - _LOWEST_LOSS))


def evaluate(recipe: Recipe, training: Training, time: float | None, dice: Dice) -> Evaluation:
    """Of the training's last weights."""
    quality = _quality(training.loss)
    metrics = {}
    for name, metric in recipe.metrics.items():
        # Folded back at both ends: cutting off there would give many runs the very same value.
        share = 1 - abs(1 - abs(quality + metric.noise * dice.noise()))
        metrics[name] = rounded(metric.worst + (metric.best - metric.worst) * share)
    return Evaluation(
        metrics=metrics,
        dataset=_TEST_DATA.get(training.dataset.path) or Dataset(),
        time=time,
        epoch=training.epoch,
        step=training.steps,
        weights=training.final_weights,
        checkpoint=training.model_path,
    )
