"""Telling effects from chance.

Settings are taken one at a time, each judged on what the earlier ones leave unexplained. The strongest
one counts only if it beats the strongest of all settings on shuffled scores (Westfall and Young's maxT).
So the chance of a false claim does not grow with the number of settings, whatever the scores look like.
"""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineage.query.compare.importance.result import ENOUGH_RUNS, Effect, Importance
from lineage.query.compare.importance.shapes import Floats, Setting, quantiles, setting_of
from lineage.query.table.fields import field_of
from lineage.query.table.metrics import Columns, is_number

_FALSE_CLAIM_RATE = 0.04
_SHUFFLES = 399
_MIN_FREEDOM = 4
_ROUNDING = 1e-9
_MAX_RUNS = 20_000
_MAX_CELLS = 2_000_000


@dataclass(frozen=True)
class _Fit:
    share: float
    p_value: float
    fitted: Floats | None = None
    """Its part of each score, if it matters."""


def find_effects(settings: Mapping[str, Setting], scores: Floats) -> tuple[dict[str, _Fit], Floats]:
    """Returns what each setting explains beyond those found before it, and what none explains."""
    fits = dict.fromkeys(settings, _Fit(0.0, 1.0))
    rest = scores - scores.mean()
    total, freedom = float(rest @ rest), len(scores) - 1
    # Seeded, so that the same runs always get the same answer. The first order is the real one.
    orders = np.tile(np.arange(len(scores), dtype=np.int32), (_SHUFFLES + 1, 1))
    np.random.default_rng(0).permuted(orders[1:], axis=1, out=orders[1:])
    bases = {name: _orthonormal(setting.shapes()) for name, setting in settings.items()}

    while rest @ rest > _ROUNDING * total:
        bases = {name: basis for name, basis in bases.items() if 0 < len(basis) <= freedom - _MIN_FREEDOM}
        if not bases:
            break
        left = float(rest @ rest)
        shuffled = rest[orders].T / np.sqrt(left)
        explained = {name: np.cumsum((basis @ shuffled) ** 2, axis=0) for name, basis in bases.items()}
        strengths = {
            name: _evidence_strength(explained[name], freedom, settings[name].ordered) for name in bases
        }
        by_chance = np.max(list(strengths.values()), axis=0)
        for name, basis in bases.items():
            beyond_chance = 1 - (1 - explained[name][-1, 0]) * freedom / (freedom - len(basis))
            p_value = np.mean(by_chance >= strengths[name][0] - _ROUNDING)
            fits[name] = _Fit(max(0.0, float(beyond_chance)) * left / total, float(p_value))

        strongest = max(bases, key=lambda name: float(strengths[name][0]))
        if fits[strongest].p_value > _FALSE_CLAIM_RATE:
            break
        taken = bases.pop(strongest)
        fits.update(dict.fromkeys(bases, _Fit(0.0, 1.0)))
        fitted = (taken @ rest) @ taken
        fits[strongest] = replace(fits[strongest], fitted=fitted)
        rest = rest - fitted
        freedom -= len(taken)
        bases = {name: _orthonormal(basis - (basis @ taken.T) @ taken) for name, basis in bases.items()}
    return fits, rest


def _evidence_strength(explained: Floats, freedom: int, ordered: bool) -> Floats:
    """Returns the evidence as a normal deviate, which makes few shapes and many comparable.

    It is the signed root of the likelihood ratio, less its mean under chance. Row k of `explained` is the
    share of the first k + 1 shapes. A number is judged at its best k.
    """
    used = np.arange(1, len(explained) + 1)[:, None]
    expected, seen = used / freedom, np.clip(explained, _ROUNDING, 1 - _ROUNDING)
    divergence = expected * np.log(expected / seen) + (1 - expected) * np.log((1 - expected) / (1 - seen))
    deviates = np.sign(seen - expected) * np.sqrt(freedom * np.abs(divergence)) + np.sqrt(2 / used) / 3
    strength: Floats = deviates.max(axis=0) if ordered else deviates[-1]
    return strength


def _orthonormal(rows: Floats) -> Floats:
    """Applies Gram-Schmidt. Unlike QR, it both keeps the order and drops the rows that add nothing."""
    basis, count = np.empty_like(rows), 0
    for row in rows:
        new = row - (basis[:count] @ row) @ basis[:count]
        if (square := new @ new) > _ROUNDING:
            basis[count] = new / np.sqrt(square)
            count += 1
    return basis[:count]


def rank_effects(
    candidates: Columns, results: Sequence[Any], metric: str, lower_is_better: bool
) -> Importance:
    """Ranks the `candidates` by their effect on `results`, which holds each run's value of the metric."""
    varied = {
        name: values
        for name, values in candidates.items()
        if name != metric and any(value != values[0] for value in values)
    }
    runs = [run for run, value in enumerate(results) if is_number(value)]
    affordable = min(_MAX_RUNS, _MAX_CELLS // max(1, len(varied)))
    if len(runs) > affordable:
        runs = sorted(random.Random(0).sample(runs, affordable))
    scores = _metric_ranks([results[run] for run in runs], lower_is_better)

    settings: dict[str, Setting] = {}
    twins: dict[bytes, list[str]] = {}
    for name, values in varied.items():
        if setting := setting_of([values[run] for run in runs], optional=field_of(name).optional):
            settings[name] = setting
            twins.setdefault(setting.pattern(), []).append(name)
    fits, rest = find_effects({names[0]: settings[names[0]] for names in twins.values()}, scores)
    effects = [_effect_from_fit(names, settings[names[0]], fits[names[0]], rest) for names in twins.values()]
    effects.sort(key=lambda effect: (not effect.matters, -(effect.share or 0), effect.p_value))

    verdict = "no_effect" if len(runs) >= ENOUGH_RUNS else "too_few_runs"
    found = any(effect.matters for effect in effects)
    return Importance(metric, lower_is_better, len(runs), "effects" if found else verdict, tuple(effects))


def _metric_ranks(values: Sequence[Any], lower_is_better: bool) -> Floats:
    """Returns ranks, so that one exploded loss cannot outweigh the rest. A diverged run is the worst."""
    numbers = np.array(values, dtype=float) * (-1 if lower_is_better else 1)
    return quantiles(np.where(np.isfinite(numbers), numbers, -math.inf))


def _effect_from_fit(names: list[str], setting: Setting, fit: _Fit, rest: Floats) -> Effect:
    """Returns the result for a hyperparameter. The further `names` are those that vary in step with it."""
    name, *twins = names
    if fit.fitted is None:
        return Effect(name, False, None, fit.p_value, (), tuple(twins))
    best = setting.best(fit.fitted + rest)  # The other settings' effects would only blur it.
    return Effect(name, True, round(fit.share, 4), fit.p_value, best, tuple(twins))
