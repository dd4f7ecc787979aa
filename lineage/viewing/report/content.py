"""Everything that the page knows, as plain values. page/data.js reads them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lineage import __version__
from lineage.query.fields import Group
from lineage.query.importance.metrics import Columns, is_cost, metrics_in
from lineage.query.importance.ranking import importance_in
from lineage.query.importance.result import best_text, share_text, verdict_text
from lineage.run import Run
from lineage.viewing.report.codebook import Codebook, Pool
from lineage.viewing.report.columns import columns_of, pack_columns
from lineage.viewing.report.comparisons import pack_facts
from lineage.viewing.report.families import pack_families
from lineage.viewing.report.histories import pack_checkpoints, pack_curves
from lineage.viewing.report.pipelines import pack_pipelines

_JUDGED_METRICS = 8


def content_of(
    runs: Sequence[Run], everyone: Sequence[Run], metric: str | None, lower_is_better: bool | None
) -> dict[str, Any]:
    columns, pool, book = columns_of(runs), Pool(), Codebook()
    names = list(dict.fromkeys(filter(None, [metric, *metrics_in(columns)])))
    metrics = [
        _judged(columns, name, lower_is_better if name == names[0] else None)
        for name in names[:_JUDGED_METRICS]
    ]
    metrics += [{"name": name, "lowerIsBetter": is_cost(name)} for name in names[_JUDGED_METRICS:]]
    return {
        "version": __version__,
        "count": len(runs),
        "groups": [group.value for group in Group],
        "columns": pack_columns(columns),
        "metrics": metrics,
        "warnings": [run.warnings for run in runs],
        "earlier": [len(run.earlier) for run in runs],
        "facts": pack_facts(runs, pool, book),
        "pipelines": pack_pipelines(runs, pool, book),
        "parts": pool.parts,
        "parameters": book.values,
        "families": pack_families(runs, everyone),
        "checkpoints": pack_checkpoints(runs),
        "curves": pack_curves(runs, names[0] if names else None),
    }


def _judged(columns: Columns, metric: str, lower_is_better: bool | None) -> dict[str, Any]:
    importance = importance_in(columns, metric, lower_is_better)
    return {
        "name": metric,
        "lowerIsBetter": importance.lower_is_better,
        "verdict": verdict_text(importance),
        "effects": [
            {
                "name": effect.name,
                "share": share_text(effect),
                "best": best_text(effect),
                "sameAs": effect.same_as,
            }
            for effect in importance.settings
            if importance.verdict != "too_few_runs"
        ],
    }
