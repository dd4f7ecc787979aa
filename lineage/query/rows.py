"""A run as one flat row of plain values."""

from __future__ import annotations

import functools
import hashlib
import shlex
from pathlib import PurePath
from typing import Any

from lineage.query.fields import FIELDS
from lineage.query.pipelines import pipeline_columns
from lineage.run import Dataset, Failure, Run, Stage, Training, Values
from lineage.values import flatten

_MAX_REMEMBERED = 2048
_SCALARS = frozenset({str, int, float, bool, type(None)})
_NO_TRAINING = Training()
_NO_DATASET = Dataset()
_command_line = functools.lru_cache(maxsize=256)(shlex.join)


def _plan(family: bool) -> dict[str, tuple[list[str], list[str]]]:
    """For each part of a run, the fields that it holds and their attributes."""
    plan: dict[str, tuple[list[str], list[str]]] = {}
    for field in FIELDS:
        if field.family is family:
            part, attribute = (field.source or f"training.{field.name}").split(".")
            names, attributes = plan.setdefault(part, ([], []))
            names.append(field.name)
            attributes.append(attribute)
    return plan


_SINGLES = _plan(family=False)
_FAMILIES = [(part, *pair) for part, lists in _plan(family=True).items() for pair in zip(*lists)]


def row_of(run: Run) -> dict[str, Any]:
    """Only the values that are known. Paths are text, and times are Unix seconds."""
    return {name: value for name, value in zip(*cells_of(run)) if value is not None}


def cells_of(run: Run) -> tuple[list[str], list[Any]]:
    """A row's names and values, with None among them. Without a dict for each, 100,000 rows are quicker."""
    parts = _parts_of(run)
    names: list[str] = []
    values: list[Any] = []
    for part, (fields, attributes) in _SINGLES.items():
        if part in parts:
            names += fields
            values += map(parts[part].__getitem__, attributes)
    for part, name, attribute in _FAMILIES:
        if part in parts and (members := parts[part][attribute]):
            shared = part in ("code", "environment") or type(members) is Stage
            columns = _shared(name, members) if shared else _flat(name, members)
            names += columns
            values += columns.values()
    return names, values


_remembered: dict[tuple[str, int], tuple[object, Values]] = {}


def _shared(name: str, members: Stage | Values) -> Values:
    """The reader hands out one object for the pipeline, code or packages that many runs share."""
    entry = _remembered.get((name, id(members)))
    if entry is None:
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        # The entry holds `members`, so that no other object can get its id.
        entry = _remembered[name, id(members)] = members, _flat(name, members)
    return entry[1]


def _flat(name: str, members: Stage | Values) -> Values:
    if isinstance(members, Stage):
        return pipeline_columns(members, name)
    columns: dict[str, Any] = {}
    for key, value in members.items():
        if "." in key:  # Its name may collide with a nested key's, which `flatten` resolves.
            return {f"{name}.{key}": without_paths(value) for key, value in flatten(members).items()}
        if type(value) is dict and value:
            columns.update(_flat(f"{name}.{key}", value))
        else:
            columns[f"{name}.{key}"] = value if type(value) in _SCALARS else without_paths(value)
    return columns


def without_paths(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: each if type(each) in _SCALARS else without_paths(each) for key, each in value.items()}
    if kind is list:
        return [without_paths(each) for each in value]
    return str(value) if isinstance(value, PurePath) else value


def _parts_of(run: Run) -> dict[str, Values]:
    training, evaluation = run.training or _NO_TRAINING, run.evaluation
    train, valid = training.dataset, evaluation.dataset if evaluation else _NO_DATASET
    objects = {
        "run": run,
        "training": run.training,
        "first_group": training.parameter_groups[0] if training.parameter_groups else None,
        "parent": training.parent,
        "code": run.code,
        "environment": run.environment,
    }
    parts: dict[str, Values] = {name: each.__dict__ for name, each in objects.items() if each is not None}
    parts["derived"] = _derived(run, training)
    parts["train_dataset"], parts["valid_dataset"] = _dataset(train), _dataset(valid)
    return parts


def _derived(run: Run, training: Training) -> Values:
    groups, evaluation = training.parameter_groups, run.evaluation
    evaluated_epoch = evaluation.epoch if evaluation else None
    return {
        "status": run.status.value,
        "metrics": run.metrics,
        "duration": None if run.started is None or run.updated is None else run.updated - run.started,
        # Only where the metrics could be mistaken for those of the last epoch.
        "evaluated_epoch": None if evaluated_epoch == training.epoch else evaluated_epoch,
        "failure": "; ".join(map(_failure_text, run.failures)) or None,
        "command": _command_line(run.code.command) if run.code and run.code.command else None,
        "initial_weights": _fingerprint(training.initial_weights),
        "final_weights": _fingerprint(training.final_weights),
        # A single group says nothing that the other fields do not.
        "parameter_groups": {str(number): vars(group) for number, group in enumerate(groups, 1)}
        if len(groups) > 1
        else None,
    }


def _failure_text(failure: Failure) -> str:
    rank = "" if failure.rank is None else f"rank {failure.rank}: "
    return f"{rank}{failure.type}: {failure.message}" if failure.message else f"{rank}{failure.type}"


def _fingerprint(weights: tuple[str, ...]) -> str | None:
    return hashlib.sha256(" ".join(sorted(weights)).encode()).hexdigest()[:16] if weights else None


def _dataset(dataset: Dataset) -> Values:
    """Several sources give lists, and a list with a gap in it is not known."""
    if len(dataset.sources) == 1:
        return {**dataset.__dict__, **dataset.sources[0].__dict__}
    lists = {key: [getattr(source, key) for source in dataset.sources] for key in ("path", "url", "digest")}
    return {
        **dataset.__dict__,
        **{key: each if each and None not in each else None for key, each in lists.items()},
    }
