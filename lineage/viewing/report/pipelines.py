"""Pipelines as the trees that the page draws."""

from __future__ import annotations

from collections.abc import Sequence

from lineage.run import Operation, Run, Stage
from lineage.values import flatten
from lineage.viewing.report.codebook import Codebook, Pool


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
