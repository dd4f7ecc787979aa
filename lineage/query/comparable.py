"""What `diff` and the report compare of one run, and which of its values count as the same."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lineage.query.fields import FIELDS, Group, field_of
from lineage.query.pipelines import Step, steps_of
from lineage.query.rows import row_of
from lineage.run import Run, Status, Values
from lineage.values import shortest_float32

_OUTPUT = "an output path"
_PLACES = ("dataset_dir", "dataset_file", "dataset_files", "dataset_path")
_OUTPUT_KEY = re.compile(r"out|dir|folder|path|save|log|summary|url|run|exp", re.IGNORECASE)
_FLAG = re.compile(r"(-*[\w.-]+=)?(.*)", re.DOTALL)


@dataclass(frozen=True)
class Facts:
    values: Values
    """The run's row, without its pipelines."""
    complete: frozenset[str]
    """The fields in which a missing value means that there is none. Elsewhere it means unknown."""
    essences: Values
    """What is compared in place of a column's value: for a data path, the digest of the data.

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
    # A SummaryCollector cannot record a schedule, a parent or a failure, so in its runs they are unknown.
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
    essences: dict[str, Any] = {"command": command_without_outputs(run) or None}
    for field in FIELDS:
        # A run that names no parent differs from one that does, even with the same weights.
        if field.content and (field.name in values or not field.optional):
            essences[field.name] = values.get(field.content)
    for dataset, pipeline in (("train_dataset", "pipeline"), ("valid_dataset", "valid_pipeline")):
        essences.update({f"{pipeline}.{key}": values.get(f"{dataset}_digest") for key in _PLACES})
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


def is_output(value: Any, key: str, run: Run) -> bool:
    """Whether the value names the run's folder or checkpoint, a folder above them, or a file inside."""
    if not isinstance(value, str):
        return False
    parts = _parts(value)
    # A bare word needs more proof: a run with `optimizer="adam"` may well be in a folder called adam.
    if not parts or ("/" not in value and not _OUTPUT_KEY.search(key)):
        return False
    homes = [_parts(run.folder if "://" in run.folder else os.path.abspath(run.folder))]
    if run.training and run.training.model_path:
        homes.append(_parts(run.training.model_path)[:-1])
    for home in homes:
        for start in range(len(home[:1]) if value.startswith("/") else len(home)):
            shared = min(len(parts), len(home) - start)
            if home[start : start + shared] == parts[:shared]:
                return True
    # The run may have been moved or uploaded since.
    return parts[-1:] == homes[0][-1:] and bool(re.search("out|save|summary|train_url", key, re.IGNORECASE))


def command_without_outputs(run: Run) -> list[str | None]:
    words = run.code.command if run.code else ()
    kept: list[str | None] = []
    for previous, word in zip(("", *words), words):
        found = _FLAG.fullmatch(word)
        assert found
        flag, value = found.groups()
        key = flag or (previous if previous.startswith("-") else "")
        kept.append(flag if is_output(value, key, run) else word)
    return kept


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".", "..")]


def same(one: Any, other: Any) -> bool:
    """Like ==, except that NaN is NaN, and True is not 1."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(value, other[key]) for key, value in one.items())
    return (one == other and isinstance(one, bool) == isinstance(other, bool)) or (
        one != one and other != other
    )


def all_same(values: Sequence[Any]) -> bool:
    return all(same(values[0], value) for value in values)
