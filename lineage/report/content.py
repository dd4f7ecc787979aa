"""Everything that the page knows, as plain values. page/data.js reads them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lineage import __version__
from lineage.query.comparable import facts_of
from lineage.query.fields import Group
from lineage.query.importance.ranking import importance_in
from lineage.query.importance.result import best_text, share_text, verdict_text
from lineage.query.metrics import Columns, is_cost, metrics_in
from lineage.query.pipelines import Step
from lineage.report.columns import Codebook, Pool, columns_of, pack_columns
from lineage.report.histories import pack_checkpoints, pack_curves, pack_families
from lineage.run import Operation, Run, Stage
from lineage.values import as_text, flatten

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


def pack_facts(runs: Sequence[Run], pool: Pool, book: Codebook) -> list[int]:
    # Only their equality matters, so the page gets numbers.
    signatures, essences = Pool(), Codebook()

    def step_number(step: Step) -> int:
        signature = signatures.number(as_text([step.kind, sorted(step.params.items())]))
        params = book.entries(step.params)
        return pool.number({"kind": step.kind, "label": step.label, "signature": signature, "params": params})

    return [
        pool.number(
            {
                "complete": pool.number(sorted(facts.complete)),
                "essences": pool.number(essences.entries(facts.essences)),
                "pipelines": {name: list(map(step_number, steps)) for name, steps in facts.pipelines.items()},
            }
        )
        for facts in map(facts_of, runs)
    ]


def pack_pipelines(runs: Sequence[Run], pool: Pool, book: Codebook) -> list[list[int | None]]:
    """For each run, the last stage of its training's pipeline and of its evaluation's."""
    seen: dict[int, int] = {}  # The reader hands out one object for equal pipelines.

    def described(part: Stage | Operation) -> dict[str, object]:
        return {"name": part.name, "params": book.entries(flatten(part.params))}

    def number(stage: Stage) -> int:
        if id(stage) not in seen:
            inner = [stage.sampler, *stage.operations] if stage.sampler else stage.operations
            operations = [pool.number(described(each)) for each in inner]
            children = list(map(number, stage.children))
            seen[id(stage)] = pool.number(
                {**described(stage), "operations": operations, "children": children}
            )
        return seen[id(stage)]

    return [
        [
            number(part.dataset.pipeline) if part and part.dataset.pipeline else None
            for part in (run.training, run.evaluation)
        ]
        for run in runs
    ]
