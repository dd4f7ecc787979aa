"""What the page knows of each metric: its direction, its data, and which hyperparameters and seeds matter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from lineage.query.compare.importance.ranking import importance_in
from lineage.query.compare.importance.result import best_text, share_text, verdict_text
from lineage.query.compare.statistics import spread_of, too_close
from lineage.query.table.metrics import (
    Columns,
    curve_of_score,
    data_of,
    epoch_column,
    is_metric,
    lower_is_better,
)

_MOST_RANKINGS = 16
_FEWEST_RANKINGS = 2
_RANKED_RUNS = 20_000


def curve_of(metric: str) -> str:
    """Returns the name of the curve that a metric's column belongs to."""
    family, _, key = metric.partition(".")
    curves = {"metrics": curve_of_score(key), "losses": f"loss.{key}", "max": key, "min": key}
    return curves.get(family, metric)


def directions_of(names: Sequence[str], first_is_lower: bool | None) -> dict[str, bool | None]:
    """Returns for each metric whether lower is better, or None where neither user nor name says."""
    directions = {name: lower_is_better(name) for name in names}
    if names and first_is_lower is not None:
        directions[names[0]] = first_is_lower
    return directions


def rankings_to_make(directions: dict[str, bool | None], runs: int) -> list[tuple[str, bool]]:
    """Returns (metric, lower is better) pairs, the likeliest first. The more runs, the fewer."""
    usual = [(name, bool(lower)) for name, lower in directions.items()]
    turned = [(name, not lower) for name, lower in usual]
    unsure = [(name, lower) for name, lower in turned[:1] if directions[name] is None]
    wanted = list(dict.fromkeys([*usual[:1], *unsure, *usual, *turned]))
    return wanted[: max(_FEWEST_RANKINGS, min(_MOST_RANKINGS, _RANKED_RUNS // runs))]


def pack_ranking(columns: Columns, metric: str, lower: bool) -> dict[str, Any]:
    """Returns how much each hyperparameter matters for the metric, as the page shows it."""
    importance = importance_in(columns, metric, lower)
    effects = () if importance.verdict == "too_few_runs" else importance.settings
    return {
        "verdict": verdict_text(importance),
        "effects": [
            {"name": each.name, "share": share_text(each), "best": best_text(each), "sameAs": each.same_as}
            for each in effects
        ],
    }


def pack_metric(
    columns: Columns, name: str, lower: bool | None, groups: Sequence[Sequence[int]]
) -> dict[str, Any]:
    """Returns a metric's entry. `groups` are all groups over seeds, or none if each has one run."""
    data = Counter(filter(None, data_of(name, columns)) if is_metric(name) else ())
    scores = [[columns[name][run] for run in members] for members in groups]
    means = [(spread.mean, each) for each in scores if (spread := spread_of(each))]
    rising = [each for _, each in sorted(means, key=lambda pair: pair[0])]
    return {
        "name": name,
        "better": None if lower is None else "lower" if lower else "higher",
        "curve": curve_of(name),
        "epochColumn": epoch_column(name, columns),
        "data": data.most_common() if len(data) > 1 else None,
        "lower": {"tooClose": len(rising) > 1 and too_close(*rising[:2])},
        "higher": {"tooClose": len(rising) > 1 and too_close(*rising[-2:])},
    }
