"""A run as one flat row of plain values."""

from __future__ import annotations

import functools
import hashlib
import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict
from operator import attrgetter
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from lineage.query.table.fields import FIELDS, LISTED_KEYS, field_of
from lineage.query.table.pipelines import pipeline_columns
from lineage.run import Artifact, Dataset, Evaluation, Failure, Layer, Run, Stage, Training, Values
from lineage.summary.identity_cache import cached_by_identity
from lineage.values import flatten

_SCALARS = frozenset({str, int, float, bool, type(None)})
NO_SEED = "none set"
_NO_TRAINING = Training()
_NAME = attrgetter("name")
_path_url_digest = attrgetter("path", "url", "digest")
_EXTREMES = {
    field.name: field.source.partition(".")[2] for field in FIELDS if field.source.startswith("extremes.")
}
_extreme_values = attrgetter(*_EXTREMES.values())
_LISTED_OF_TRAINING = [name for name in LISTED_KEYS if not field_of(name).source]
_listed_of_training = attrgetter(*_LISTED_OF_TRAINING)
_command_line = functools.lru_cache(maxsize=256)(shlex.join)


class _ColumnReader:
    """Takes from one part of a run the columns whose fields name it as their source."""

    def __init__(self, part: str) -> None:
        sources = [(field, (field.source or f"training.{field.name}").split(".")) for field in FIELDS]
        own = [(field, attribute) for field, (holder, attribute) in sources if holder == part]
        singles = {field.name: attribute for field, attribute in own if not field.family}
        self._families = [(field.name, attribute) for field, attribute in own if field.family]
        self._names, attributes = list(singles), list(singles.values())
        self._get: Callable[[Any], Sequence[Any]] = (
            attrgetter(*attributes)
            if len(attributes) > 1
            else lambda holder: [getattr(holder, each) for each in attributes]
        )

    def add(self, holder: Any, names: list[str], values: list[Any]) -> None:
        """Appends the part's columns to `names`, and their values to `values`."""
        names += self._names
        values += self._get(holder)
        for name, attribute in self._families:
            if members := getattr(holder, attribute):
                _add_family_columns(members, name, names, values)


_READERS = {
    part: _ColumnReader(part) for part in {each.source.partition(".")[0] or "training" for each in FIELDS}
}


def row_of(run: Run) -> dict[str, Any]:
    """Returns a run's known values by column. Paths are text, and times are Unix seconds."""
    return {name: value for name, value in zip(*cells_of(run)) if value is not None}


def cells_of(run: Run) -> tuple[list[str], list[Any]]:
    """Returns a row's names and values, with None among them. Two lists are quicker to make than a dict."""
    names: list[str] = []
    values: list[Any] = []
    for part, holder in _field_sources(run).items():
        if holder is None:
            continue
        if part in ("code", "environment"):
            shared_names, shared_values = _cached_cells(holder, part)
            names += shared_names
            values += shared_values
        else:
            _READERS[part].add(holder, names, values)
    for curve, extremes in run.extremes.items():
        names += _min_and_max_column_names(curve)
        values += _extreme_values(extremes)
    return names, values


def listed_cells(run: Run) -> tuple[list[str], list[Any]]:
    """Returns only `kind` and the single values among `LISTED_KEYS`, which is much faster than `cells_of`."""
    training = run.training or _NO_TRAINING
    return (
        ["run", "kind", "status", "train_dataset_size", *_LISTED_OF_TRAINING],
        [run.name, run.kind, run.status.value, training.dataset.size, *_listed_of_training(training)],
    )


def peak_rates(values_of: Callable[[str], Sequence[Any]]) -> list[Any]:
    """Returns `max_learning_rate` for all runs. Rows lack it for a constant rate, which is its own peak."""
    facts = zip(*map(values_of, ("max_learning_rate", "learning_rate", "schedule", "status")))
    # A SummaryCollector does not record whether there is a schedule.
    return [
        first if peak is None and schedule is None and status not in (None, "unknown") else peak
        for peak, first, schedule, status in facts
    ]


@cached_by_identity
def _cached_cells(holder: Any, part: str) -> tuple[list[str], list[Any]]:
    """Returns the column names and values of a code or an environment, which many runs share."""
    cells: tuple[list[str], list[Any]] = [], []
    _READERS[part].add(holder, *cells)
    return cells


_pipeline_columns = cached_by_identity(pipeline_columns)


def _add_family_columns(members: Any, name: str, names: list[str], values: list[Any]) -> None:
    """Adds the columns of a family, from a pipeline, a mapping, or a text that stands for all of it."""
    if type(members) is str:
        columns: Values = {name: members}
    elif type(members) is Stage:
        columns = _pipeline_columns(members, name)
    elif "." in "".join(members):  # Such a name may collide with a nested key's, which `flatten` resolves.
        columns = {f"{name}.{key}": without_paths(value) for key, value in flatten(members).items()}
    else:
        for key, value in members.items():
            if type(value) is dict and value:
                _add_family_columns(value, f"{name}.{key}", names, values)
            else:
                names.append(f"{name}.{key}")
                values.append(value if type(value) in _SCALARS else without_paths(value))
        return
    names += columns
    values += columns.values()


def without_paths(value: Any) -> Any:
    """Returns the value with each `Path` in it as text."""
    kind = type(value)
    if kind is dict:
        return {key: each if type(each) in _SCALARS else without_paths(each) for key, each in value.items()}
    if kind is list:
        return [without_paths(each) for each in value]
    return str(value) if isinstance(value, PurePath) else value


def _field_sources(run: Run) -> dict[str, Any]:
    """Returns the objects that a field's `source` can name."""
    training, evaluation = run.training or _NO_TRAINING, run.evaluation
    return {
        "run": run,
        "training": run.training,
        "first_group": training.parameter_groups[0] if training.parameter_groups else None,
        "parent": training.parent,
        "train_dataset": _dataset_columns(training.dataset),
        "valid_dataset": evaluation and _dataset_columns(evaluation.dataset),
        "code": run.code,
        "environment": run.environment,
        "resources": run.resources,
        "derived": _derived_values(run, training, evaluation),
    }


def _derived_values(run: Run, training: Training, evaluation: Evaluation | None) -> SimpleNamespace:
    """Returns the columns that are computed from a run, and are no plain attribute of it."""
    groups, evaluated_epoch = training.parameter_groups, evaluation and evaluation.epoch
    return SimpleNamespace(
        status=run.status.value,
        metrics=run.metrics,
        duration=None if run.started is None or run.updated is None else run.updated - run.started,
        device_hours=_device_hours(run, training),
        # Only where the metrics could be mistaken for those of the last epoch.
        evaluated_epoch=None if evaluated_epoch == training.epoch else evaluated_epoch,
        failure="; ".join(map(failure_text, run.failures)) or None,
        command=_command_line(run.code.command) if run.code and run.code.command else None,
        initial_weights=_weights_digest(training.initial_weights),
        final_weights=_weights_digest(training.final_weights),
        tags=list(run.tags) or None,
        evaluations=any(map(_NAME, run.evaluations))
        and {name: _evaluation_columns(each, training) for name, each in run.named_evaluations.items()},
        attempts=len(run.attempts) or None,
        artifacts=[each.url or each.path for each in run.artifacts] or None,
        architecture=_layers_digest(training.layers) if training.layers else None,
        seeds=NO_SEED if training.seeds == {} else training.seeds,
        inputs=run.inputs and _inputs_by_role(run.inputs, lambda each: each.digest or each.url or each.path),
        input_paths=run.inputs and _inputs_by_role(run.inputs, lambda each: each.path),
        input_subsets=[each.subset for each in run.inputs if each.subset] or None,
        unseen=None if run.unseen is None else list(run.unseen),
        # A single group says nothing that the other fields do not.
        parameter_groups=len(groups) > 1 and {str(n): asdict(group) for n, group in enumerate(groups, 1)},
    )


def _device_hours(run: Run, training: Training) -> float | None:
    """Returns the time of all attempts, without the waits between them, times the number of devices."""
    seconds = 0.0
    for attempt in run.attempts or (run,):
        if attempt.started is None or attempt.updated is None:
            return None
        seconds += attempt.updated - attempt.started
    return seconds / 3600 * training.device_num if training.device_num else None


@functools.lru_cache(maxsize=1024)
def _min_and_max_column_names(curve: str) -> list[str]:
    return [f"{family}.{curve}" for family in _EXTREMES]


def _evaluation_columns(evaluation: Evaluation, training: Training) -> Values:
    data = vars(_dataset_columns(evaluation.dataset))
    facts = {f"dataset_{key}": value for key, value in data.items() if key != "pipeline"}
    last = next((each for each in reversed(training.checkpoints) if each.path == evaluation.checkpoint), None)
    # A name such as best.ckpt stands for many files in turn.
    is_replaced = last and last.weights != evaluation.weights and last.step != evaluation.step
    return {"checkpoint": None if is_replaced else evaluation.checkpoint, "epoch": evaluation.epoch, **facts}


def _inputs_by_role(inputs: tuple[Artifact, ...], value_of: Callable[[Artifact], str]) -> Values:
    """Returns a value for each role, or a list where several inputs have it."""
    roles: dict[str, list[str]] = {}
    for each in inputs:
        roles.setdefault(each.role or "input", []).append(value_of(each))
    return {role: values if len(values) > 1 else values[0] for role, values in roles.items()}


@cached_by_identity
def _layers_digest(layers: tuple[Layer, ...]) -> str:
    return hashlib.sha256(ascii(layers).encode()).hexdigest()[:16]


@cached_by_identity
def _arrays_digest(pipeline: Stage) -> str | list[str] | None:
    """Returns the digest of data in memory, which each source stage holds as a parameter."""
    digests: list[Any] = [stage.params.get("digest") for stage in pipeline.walk() if not stage.children]
    return None if None in digests else digests if len(digests) > 1 else digests[0]


def failure_text(failure: Failure) -> str:
    """Formats a failure: `rank 1: ValueError: bad shape`."""
    rank = "" if failure.rank is None else f"rank {failure.rank}: "
    return f"{rank}{failure.type}: {failure.message}" if failure.message else f"{rank}{failure.type}"


def _weights_digest(weights: tuple[str, ...]) -> str | None:
    return hashlib.sha256(" ".join(sorted(weights)).encode()).hexdigest()[:16] if weights else None


def _dataset_columns(dataset: Dataset) -> SimpleNamespace:
    """Returns a dataset's columns. Several sources give lists, or None if any source lacks the value."""
    if len(dataset.sources) == 1:
        path, url, digest = _path_url_digest(dataset.sources[0])
    elif dataset.sources:
        path, url, digest = (
            None if None in each else list(each) for each in zip(*map(_path_url_digest, dataset.sources))
        )
    else:
        path, url, digest = None, None, dataset.pipeline and _arrays_digest(dataset.pipeline)
    return SimpleNamespace(size=dataset.size, pipeline=dataset.pipeline, path=path, url=url, digest=digest)
