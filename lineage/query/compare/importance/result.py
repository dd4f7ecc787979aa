"""What is known of the hyperparameters' effects on a metric. The field names are the keys of the JSON."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lineage.values import as_text

ENOUGH_RUNS = 30
"""With fewer, finding nothing says nothing."""


@dataclass(frozen=True)
class Effect:
    name: str
    matters: bool
    share: float | None
    """How much of the runs' ranking it explains beyond the settings above it. None unless it matters."""
    p_value: float
    """How often the strongest of all these settings looks as strong by chance."""
    best: tuple[Any, ...]
    """The best value, or the two ends of the best range. Empty unless it matters and the runs suffice."""
    same_as: tuple[str, ...]
    """Settings that change in step with it, so that these runs cannot tell them apart."""


@dataclass(frozen=True)
class Importance:
    metric: str
    lower_is_better: bool
    runs: int
    """How many runs it rests on."""
    verdict: str
    """`effects`, `no_effect` or `too_few_runs`."""
    settings: tuple[Effect, ...]
    """Those that differ between the runs, the most important first."""


def verdict_text(importance: Importance) -> str:
    """Returns one sentence on how many hyperparameters matter."""
    metric = importance.metric.removeprefix("metrics.")
    runs = f"{importance.runs:,} run{'' if importance.runs == 1 else 's'}"
    if importance.verdict == "too_few_runs":
        return f"Too few runs to tell: {runs} with {metric}, and it usually takes {ENOUGH_RUNS} or more."
    if importance.verdict == "no_effect":
        return f"No hyperparameter has an effect on {metric} that stands out from chance in {runs}."
    count = sum(effect.matters for effect in importance.settings)
    subject = "1 hyperparameter has" if count == 1 else f"{count} hyperparameters have"
    return f"{subject} an effect on {metric} that stands out from chance in {runs}."


def share_text(effect: Effect) -> str | None:
    return None if effect.share is None else f"{max(0.01, effect.share):.0%}"


def best_text(effect: Effect) -> str:
    """Returns the best value, or the best range as `low to high`."""

    def brief(value: Any) -> str:
        if value is None:
            return "not set"
        return f"{value:.3g}" if isinstance(value, float) and len(effect.best) > 1 else as_text(value)

    return " to ".join(map(brief, effect.best))
