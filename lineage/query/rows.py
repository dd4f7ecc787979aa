"""A run as one flat row of plain values."""

from __future__ import annotations

import functools
import hashlib
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from operator import attrgetter
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from lineage.query.fields import FIELDS
from lineage.query.pipelines import pipeline_columns
from lineage.run import Dataset, Evaluation, Failure, Run, Stage, Training, Values
from lineage.values import flatten

_MAX_REMEMBERED = 2048
_SCALARS = frozenset({str, int, float, bool, type(None)})
_NO_TRAINING = Training()
_PLACE = attrgetter("path", "url", "digest")
_command_line = functools.lru_cache(maxsize=256)(shlex.join)


def _readers(family: bool) -> Iterator[tuple[str, list[str], Callable[[Any], Iterable[Any]]]]:
    """For each part of a run, the fields that it holds, and a function that takes their values from it."""
    parts: dict[str, dict[str, str]] = {}
    for field in FIELDS:
        if field.family is family:
            part, attribute = (field.source or f"training.{field.name}").split(".")
            parts.setdefault(part, {})[field.name] = attribute
    for part, attributes in parts.items():
        get = attrgetter(*attributes.values())
        yield part, list(attributes), get if len(attributes) > 1 else functools.partial(_alone, get)


def _alone(get: Callable[[Any], Any], part: Any) -> tuple[Any]:
    return (get(part),)


_SINGLES, _FAMILIES = list(_readers(family=False)), list(_readers(family=True))


def row_of(run: Run) -> dict[str, Any]:
    """Only the values that are known. Paths are text, and times are Unix seconds."""
    return {name: value for name, value in zip(*cells_of(run)) if value is not None}


def cells_of(run: Run) -> tuple[list[str], list[Any]]:
    """A row's names and values, with None among them. Without a dict for each, 100,000 rows are quicker."""
    parts = _parts_of(run)
    names: list[str] = []
    values: list[Any] = []
    for part, fields, read in _SINGLES:
        if (holder := parts.get(part)) is not None:
            names += fields
            values += read(holder)
    for part, fields, read in _FAMILIES:
        if (holder := parts.get(part)) is not None:
            for name, members in zip(fields, read(holder)):
                if members:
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


def _parts_of(run: Run) -> dict[str, Any]:
    """The objects that a field's `source` can name."""
    training, evaluation = run.training or _NO_TRAINING, run.evaluation
    return {
        "run": run,
        "training": run.training,
        "first_group": training.parameter_groups[0] if training.parameter_groups else None,
        "parent": training.parent,
        "train_dataset": _dataset(training.dataset),
        "valid_dataset": evaluation and _dataset(evaluation.dataset),
        "code": run.code,
        "environment": run.environment,
        "derived": _derived(run, training, evaluation),
    }


def _derived(run: Run, training: Training, evaluation: Evaluation | None) -> SimpleNamespace:
    groups, evaluated_epoch = training.parameter_groups, evaluation and evaluation.epoch
    return SimpleNamespace(
        status=run.status.value,
        metrics=run.metrics,
        duration=None if run.started is None or run.updated is None else run.updated - run.started,
        # Only where the metrics could be mistaken for those of the last epoch.
        evaluated_epoch=None if evaluated_epoch == training.epoch else evaluated_epoch,
        failure="; ".join(map(_failure_text, run.failures)) or None,
        command=_command_line(run.code.command) if run.code and run.code.command else None,
        initial_weights=_fingerprint(training.initial_weights),
        final_weights=_fingerprint(training.final_weights),
        # A single group says nothing that the other fields do not.
        parameter_groups=len(groups) > 1 and {str(n): asdict(group) for n, group in enumerate(groups, 1)},
    )


def _failure_text(failure: Failure) -> str:
    rank = "" if failure.rank is None else f"rank {failure.rank}: "
    return f"{rank}{failure.type}: {failure.message}" if failure.message else f"{rank}{failure.type}"


def _fingerprint(weights: tuple[str, ...]) -> str | None:
    return hashlib.sha256(" ".join(sorted(weights)).encode()).hexdigest()[:16] if weights else None


def _dataset(dataset: Dataset) -> SimpleNamespace:
    """Several sources give lists, and a list with a gap in it is not known."""
    if len(dataset.sources) == 1:
        path, url, digest = _PLACE(dataset.sources[0])
    else:
        lists = zip(*map(_PLACE, dataset.sources)) if dataset.sources else [(None,)] * 3
        path, url, digest = (None if None in each else list(each) for each in lists)
    return SimpleNamespace(size=dataset.size, pipeline=dataset.pipeline, path=path, url=url, digest=digest)
