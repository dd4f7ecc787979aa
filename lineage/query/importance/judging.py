"""From columns to effects."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from lineage.query.fields import field_of
from lineage.query.importance.effects import Finding, find_effects
from lineage.query.importance.metrics import Columns, is_number
from lineage.query.importance.result import ENOUGH_RUNS, Effect, Importance
from lineage.query.importance.settings import settings_in
from lineage.query.importance.shapes import Floats, Setting, quantiles, setting_of

_MAX_RUNS = 20_000
_MAX_CELLS = 2_000_000


def judge(columns: Columns, metric: str, lower_is_better: bool) -> Importance:
    varied = {
        name: values
        for name, values in settings_in(columns).items()
        if name != metric and any(value != values[0] for value in values)
    }
    runs = [run for run, value in enumerate(columns[metric]) if is_number(value)]
    affordable = min(_MAX_RUNS, _MAX_CELLS // max(1, len(varied)))
    if len(runs) > affordable:
        runs = sorted(random.Random(0).sample(runs, affordable))
    scores = _scores([columns[metric][run] for run in runs], lower_is_better)

    settings: dict[str, Setting] = {}
    twins: dict[bytes, list[str]] = {}
    for name, values in varied.items():
        if setting := setting_of([values[run] for run in runs], optional=field_of(name).optional):
            settings[name] = setting
            twins.setdefault(setting.pattern(), []).append(name)
    findings, rest = find_effects({names[0]: settings[names[0]] for names in twins.values()}, scores)
    effects = [_effect(names, settings[names[0]], findings[names[0]], rest) for names in twins.values()]
    effects.sort(key=lambda effect: (not effect.matters, -(effect.share or 0), effect.p_value))

    verdict = "no_effect" if len(runs) >= ENOUGH_RUNS else "too_few_runs"
    found = any(effect.matters for effect in effects)
    return Importance(metric, lower_is_better, len(runs), "effects" if found else verdict, tuple(effects))


def _scores(values: Sequence[Any], lower_is_better: bool) -> Floats:
    """Ranks, so that one exploded loss cannot outweigh all other runs. A run that diverged is the worst."""
    numbers = np.array(values, dtype=float) * (-1 if lower_is_better else 1)
    return quantiles(np.where(np.isfinite(numbers), numbers, -math.inf))


def _effect(names: list[str], setting: Setting, finding: Finding, rest: Floats) -> Effect:
    name, *twins = names
    if finding.fitted is None:
        return Effect(name, False, None, finding.p_value, (), tuple(twins))
    best = setting.best(finding.fitted + rest)  # The other settings' effects would only blur it.
    return Effect(name, True, round(finding.share, 4), finding.p_value, best, tuple(twins))
