"""A pipeline as the list of things that happen to the data, which is what people compare and filter by."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lineage.run import Stage, Values
from lineage.values import flatten


@dataclass(frozen=True)
class Step:
    kind: str
    label: str
    """The kind, numbered from its second use on: Resize, Resize_2."""
    params: Values


def steps_of(pipeline: Stage) -> list[Step]:
    """In the order that the data passes them. A map stage is its operations, however they were grouped."""
    steps, uses = [], Counter[str]()
    for kind, params in _kinds_and_params(pipeline):
        uses[kind] += 1
        steps.append(Step(kind, kind if uses[kind] == 1 else f"{kind}_{uses[kind]}", flatten(params)))
    return steps


def _kinds_and_params(pipeline: Stage) -> Iterator[tuple[str, Values]]:
    for stage in pipeline.walk():
        params = dict(stage.params)
        if len(stage.children) > 1:
            params["inputs"] = len(stage.children)  # Without it, two trees could give one list.
        if params.get("output_columns") == params.get("input_columns"):
            params.pop("output_columns", None)
        if not stage.operations:
            yield stage.name.removesuffix("Dataset") or stage.name, params
        if stage.sampler:
            yield stage.sampler.name, stage.sampler.params
        for operation in stage.operations:
            yield operation.name, {**params, **operation.params}


def outline(steps: list[Step]) -> str:
    return " > ".join(step.kind for step in steps)


def pipeline_columns(pipeline: Stage, name: str) -> Values:
    """The outline under `name`, and each parameter under `name.Step.parameter`."""
    steps = steps_of(pipeline)
    columns: dict[str, Any] = {name: outline(steps)}
    for step in steps:
        for key, value in step.params.items():
            if value is not None:
                columns[f"{name}.{step.label}.{key}"] = value
    return columns
