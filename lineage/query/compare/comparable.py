"""What `diff` and the report compare of one run, and which of its values count as the same."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lineage.query.compare.inputs import INPUT_COLUMNS, compared_inputs
from lineage.query.table.fields import FIELDS, Group
from lineage.query.table.pipelines import Step, steps_of
from lineage.query.table.rows import failure_text, row_of
from lineage.run import Run, Stage, Status, Values
from lineage.summary.identity_cache import cached_by_identity
from lineage.values import shortest_float32

_PIPELINES = {field.name for field in FIELDS if field.group is Group.PIPELINE}
_OPTIONAL = {field.name for field in FIELDS if field.optional}
_PATH_FIELDS = [field for field in FIELDS if field.content]
_ANY_OUTPUT_PATH = "an output path"
_DATA_PATH_PARAMS = ("dataset_dir", "dataset_file", "dataset_files", "dataset_path")
_OUTPUT_KEY = re.compile(r"out|dir|folder|path|save|log|summary|url|run|exp", re.IGNORECASE)
_FLAG = re.compile(r"(-*[\w.-]+=)?(.*)", re.DOTALL)


@dataclass(frozen=True)
class Facts:
    values: Values
    """The run's row, without its pipelines."""
    complete: frozenset[str]
    """The fields that were recorded whole, so that a missing value means "none" and not "unknown"."""
    essences: Values
    """What is compared in place of a column's value: for a data path, the digest of the data.

    Values that differ are no difference while every run has the same essence for their column. The key for
    a step's parameter leaves out the step: `pipeline.dataset_dir`.
    """
    pipelines: Mapping[str, list[Step]]


def facts_of(run: Run, row: Values | None = None) -> Facts:
    """Returns what is compared of a run. A caller that already has the run's row may pass it."""
    row = row_of(run) if row is None else dict(row)
    del row["run"]
    if run.status is Status.UNKNOWN:
        del row["status"]
    names = {column: column.partition(".")[0] for column in row}
    values = {
        column: row[column]
        for column, name in names.items()
        if name not in _PIPELINES and column not in INPUT_COLUMNS
    }
    # A SummaryCollector cannot record a schedule, a parent or a failure, so in its runs they are unknown.
    optional = _OPTIONAL if "status" in row else {"user"}
    pipelines = {
        name: _float32_steps(holder.dataset.pipeline)
        for name, holder in (("pipeline", run.training), ("valid_pipeline", run.evaluation))
        if holder and holder.dataset.pipeline
    }
    complete = frozenset(names.values()).union(optional) - _PIPELINES
    return Facts(values, complete, _stand_ins_for_paths(run, values), pipelines)


def details_of(run: Run, *, everything: bool = False) -> dict[tuple[Group, str], Any]:
    """Returns what no column holds, by group and name. None is unknown. `everything` adds hosts."""
    details = {(Group.DATA, f"inputs.{name}"): each.digest for name, each in compared_inputs(run).items()}
    for each in run.artifacts:
        details[Group.RESULTS, f"artifacts.{os.path.basename(each.path)}"] = each.digest
    further = _attempt_and_evaluation_details(run, everything)
    return details | {key: value for key, value in further if value is not None}


def _attempt_and_evaluation_details(run: Run, hosts: bool) -> Iterator[tuple[tuple[Group, str], Any]]:
    """Yields the details of the earlier attempts, and of the latest evaluation of each name."""
    codes = {}
    for number, attempt in enumerate(run.attempts[:-1], 1):
        yield (Group.RESULTS, f"attempts.{number}.status"), attempt.status.value
        yield (Group.RESULTS, f"attempts.{number}.epoch"), attempt.epoch
        yield (Group.RUN, f"attempts.{number}.host"), attempt.host if hosts else None
        if attempt.code and run.code and attempt.code.files != run.code.files:
            codes[f"attempts.{number}"] = attempt.code
    for name, evaluation in {each.name: each for each in run.evaluations}.items():
        prefix = f"evaluations.{name}" if name else "evaluation"
        yield (Group.RESULTS, f"{prefix}.failure"), evaluation.failure and failure_text(evaluation.failure)
        if evaluation.environment:
            yield (Group.ENVIRONMENT, f"{prefix}.mindspore"), evaluation.environment.mindspore
        if evaluation.code:
            codes[prefix] = evaluation.code
    for prefix, code in codes.items():
        yield (Group.CODE, f"{prefix}.git_commit"), code.commit
        yield from (((Group.CODE, f"{prefix}.files.{name}"), digest) for name, digest in code.files.items())


def _stand_ins_for_paths(run: Run, values: Values) -> Values:
    """Returns, only for the command and the columns that hold paths, what is compared in their place."""
    essences: dict[str, Any] = {"command": command_without_outputs(run) or None}
    for field in _PATH_FIELDS:
        # A run that names no parent differs from one that does, even with the same weights.
        if field.content and (field.name in values or not field.optional):
            essences[field.name] = values.get(field.content)
    for dataset, pipeline in (("train_dataset", "pipeline"), ("valid_dataset", "valid_pipeline")):
        essences.update({f"{pipeline}.{key}": values.get(f"{dataset}_digest") for key in _DATA_PATH_PARAMS})
    for column, value in values.items():
        if not isinstance(value, (str, list)):
            continue
        if column.startswith("user.") and is_output(value, column.rpartition(".")[2], run):
            essences[column] = _ANY_OUTPUT_PATH
        elif column.startswith("evaluations."):
            evaluation, _, key = column.rpartition(".")
            if key in ("dataset_path", "dataset_url"):
                essences[column] = values.get(f"{evaluation}.dataset_digest")
            elif key == "checkpoint":
                essences[column] = os.path.basename(str(value))
    return {column: essence for column, essence in essences.items() if essence is not None}


@cached_by_identity
def _float32_steps(pipeline: Stage) -> list[Step]:
    """Returns the steps in float32, in which MindSpore applies numbers and a SummaryCollector stores them."""
    return [
        replace(step, params={key: _as_float32(value) for key, value in step.params.items()})
        for step in steps_of(pipeline)
    ]


def _as_float32(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_float32, value))
    return shortest_float32(value) if isinstance(value, float) else value


def is_output(value: Any, key: str, run: Run) -> bool:
    """Tells whether the value names the run's folder or checkpoint, a folder above, or a file inside."""
    if not isinstance(value, str):
        return False
    parts = _path_parts(value)
    # A bare word needs more proof: a run with `optimizer="adam"` may well be in a folder called adam.
    if not parts or ("/" not in value and not _OUTPUT_KEY.search(key)):
        return False
    homes = [_path_parts(run.folder if "://" in run.folder else os.path.abspath(run.folder))]
    if run.training and run.training.model_path:
        homes.append(_path_parts(run.training.model_path)[:-1])
    for home in homes:
        for start in range(len(home[:1]) if value.startswith("/") else len(home)):
            shared = min(len(parts), len(home) - start)
            if home[start : start + shared] == parts[:shared]:
                return True
    # The run may have been moved or uploaded since.
    return parts[-1:] == homes[0][-1:] and bool(re.search("out|save|summary|train_url", key, re.IGNORECASE))


def command_without_outputs(run: Run) -> list[str | None]:
    """Returns the command's words. Of one that names an output, only its `--flag=` stays, or None."""
    words = run.code.command if run.code else ()
    kept: list[str | None] = []
    for previous, word in zip(("", *words), words):
        found = _FLAG.fullmatch(word)
        assert found
        flag, value = found.groups()
        key = flag or (previous if previous.startswith("-") else "")
        kept.append(flag if is_output(value, key, run) else word)
    return kept


def _path_parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".", "..")]


def same(one: Any, other: Any) -> bool:
    """Compares like ==, except that NaN equals NaN, and True does not equal 1."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(value, other[key]) for key, value in one.items())
    return (one == other and isinstance(one, bool) == isinstance(other, bool)) or (
        one != one and other != other
    )


def all_same(values: Sequence[Any]) -> bool:
    """Tells whether all the values are the `same`."""
    return all(same(values[0], value) for value in values)
