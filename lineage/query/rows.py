"""A run as one flat row of plain values."""

from __future__ import annotations

import hashlib
import shlex
from pathlib import PurePath
from typing import Any

from lineage.query.fields import FIELDS
from lineage.query.steps import pipeline_columns
from lineage.run import Dataset, Failure, Run, Stage, Training, Values
from lineage.values import flatten

_NO_TRAINING = Training()
_NO_DATASET = Dataset()
_MAX_REMEMBERED = 2048


def _by_part(family: bool) -> dict[str, list[tuple[str, str]]]:
    plan: dict[str, list[tuple[str, str]]] = {}
    for field in FIELDS:
        if field.family is family:
            part, attribute = field.source.split(".")
            plan.setdefault(part, []).append((field.name, attribute))
    return plan


_SINGLES, _FAMILIES = _by_part(family=False), _by_part(family=True)


def row_of(run: Run) -> dict[str, Any]:
    """Only the values that are known. Paths are text, and times are Unix seconds."""
    parts = _parts(run)
    row = {
        name: value
        for part, held in parts.items()
        for name, attribute in _SINGLES.get(part, ())
        if (value := held[attribute]) is not None
    }
    for part, families in _FAMILIES.items():
        if held := parts.get(part):
            for name, attribute in families:
                if members := held[attribute]:
                    row.update(_members(name, members))
    return row


def _parts(run: Run) -> dict[str, Values]:
    training, evaluation = run.training or _NO_TRAINING, run.evaluation
    train, valid = training.dataset, evaluation.dataset if evaluation else _NO_DATASET
    objects = {
        "run": run,
        "training": run.training,
        "evaluation": evaluation,
        "first_group": training.parameter_groups[0] if training.parameter_groups else None,
        "parent": training.parent,
        "train_dataset": train,
        "valid_dataset": valid,
        "code": run.code,
        "environment": run.environment,
    }
    parts: dict[str, Values] = {name: each.__dict__ for name, each in objects.items() if each is not None}
    parts["derived"] = _derived(run, training)
    if train.sources:
        parts["train_sources"] = _sources(train)
    if valid.sources:
        parts["valid_sources"] = _sources(valid)
    return parts


def _derived(run: Run, training: Training) -> Values:
    groups = training.parameter_groups
    return {
        "status": run.status.value,
        "duration": None if run.started is None or run.updated is None else run.updated - run.started,
        "failure": "; ".join(map(failure_text, run.failures)) or None,
        "command": shlex.join(run.code.command) if run.code and run.code.command else None,
        "initial_weights": _fingerprint(training.initial_weights),
        "final_weights": _fingerprint(training.final_weights),
        # A single group says nothing that the other fields do not.
        "parameter_groups": {str(number): vars(group) for number, group in enumerate(groups, 1)}
        if len(groups) > 1
        else None,
    }


def failure_text(failure: Failure) -> str:
    rank = "" if failure.rank is None else f"rank {failure.rank}: "
    return f"{rank}{failure.type}: {failure.message}" if failure.message else f"{rank}{failure.type}"


def _fingerprint(weights: tuple[str, ...]) -> str | None:
    return hashlib.sha256(" ".join(sorted(weights)).encode()).hexdigest()[:16] if weights else None


def _sources(dataset: Dataset) -> Values:
    """Several sources give lists, and a list with a gap in it is not known."""
    if len(dataset.sources) == 1:
        return dataset.sources[0].__dict__
    lists = {key: [getattr(source, key) for source in dataset.sources] for key in ("path", "url", "digest")}
    return {key: None if None in values else values for key, values in lists.items()}


_remembered: dict[tuple[str, int], tuple[object, Values]] = {}


def _members(name: str, members: Stage | Values) -> Values:
    """The reader hands out one object for the pipeline, code or packages that many runs share."""
    if name in ("user", "metrics", "optimizer_settings"):
        return _flat(name, members)
    entry = _remembered.get((name, id(members)))
    if entry is None:
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        entry = _remembered[name, id(members)] = (
            members,
            _flat(name, members),
        )  # Held, so the id stays its own.
    return entry[1]


def _flat(name: str, members: Stage | Values) -> Values:
    if isinstance(members, Stage):
        return pipeline_columns(members, name)
    return {
        f"{name}.{key}": without_paths(value) for key, value in flatten(members).items() if value is not None
    }


def without_paths(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: without_paths(member) for key, member in value.items()}
    if kind is list:
        return [without_paths(member) for member in value]
    return str(value) if isinstance(value, PurePath) else value
