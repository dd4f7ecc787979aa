"""All that a comparison needs to know of one run. `diff` and the report's page apply the same rules to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from lineage.query.comparing.outputs import command_without_outputs, is_output
from lineage.query.fields import FIELDS, Group, field_of
from lineage.query.rows import row_of
from lineage.query.steps import Step, steps_of
from lineage.run import Run, Status, Values
from lineage.values import shortest_float32

_OUTPUT = "an output path"
_PLACES = ("dataset_dir", "dataset_file", "dataset_files", "dataset_path")


@dataclass(frozen=True)
class Facts:
    values: Values
    """The run's row, without its pipelines."""
    complete: frozenset[str]
    """The fields in which a missing value means that there is none. Elsewhere it means unknown."""
    essences: Values
    """What a column comes down to, as a data path does to its digest.

    Values that differ are no difference while every run has the same essence for their column. The key for
    a step's parameter leaves out the step: `pipeline.dataset_dir`.
    """
    pipelines: Mapping[str, list[Step]]


def facts_of(run: Run) -> Facts:
    row = row_of(run)
    del row["run"]
    if run.status is Status.UNKNOWN:
        del row["status"]
    values = {column: value for column, value in row.items() if field_of(column).group is not Group.PIPELINE}
    # Another writer has no way to tell of a schedule, a parent or a failure.
    optional = {field.name for field in FIELDS if field.optional and "status" in row}
    datasets = {
        "pipeline": run.training and run.training.dataset,
        "valid_pipeline": run.evaluation and run.evaluation.dataset,
    }
    return Facts(
        values,
        frozenset({"user", *optional, *(field_of(column).name for column in values)}),
        _essences(run, values),
        {
            name: list(map(_as_applied, steps_of(dataset.pipeline)))
            for name, dataset in datasets.items()
            if dataset and dataset.pipeline
        },
    )


def _essences(run: Run, values: Values) -> Values:
    essences: dict[str, Any] = {
        "command": command_without_outputs(run) or None,
        "parent": values.get("initial_weights") if "parent" in values else None,
    }
    for dataset, pipeline in (("train_dataset", "pipeline"), ("valid_dataset", "valid_pipeline")):
        places = [f"{dataset}_path", f"{dataset}_url", *(f"{pipeline}.{key}" for key in _PLACES)]
        essences.update(dict.fromkeys(places, values.get(f"{dataset}_digest")))
    for column, value in values.items():
        if field_of(column).group is Group.USER and is_output(value, column.rpartition(".")[2], run):
            essences[column] = _OUTPUT
    return {column: essence for column, essence in essences.items() if essence is not None}


def _as_applied(step: Step) -> Step:
    """MindSpore applies an operation's numbers as float32, and a SummaryCollector keeps no more."""

    def applied(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(applied, value))
        return shortest_float32(value) if isinstance(value, float) else value

    return replace(step, params={key: applied(value) for key, value in step.params.items()})
