"""A run as one flat row of plain values."""

from __future__ import annotations

from pathlib import PurePath
from typing import Any

from lineage.query.fields import FIELDS
from lineage.query.parts import parts_of
from lineage.query.steps import pipeline_columns
from lineage.run import Run, Stage, Values
from lineage.values import flatten

_MAX_REMEMBERED = 2048
_OWN = ("user", "metrics", "optimizer_settings", "parameter_groups")
_SCALARS = frozenset({str, int, float, bool, type(None)})


def _plan(family: bool) -> dict[str, tuple[list[str], list[str]]]:
    """For each part of a run, the fields that it holds and their attributes."""
    plan: dict[str, tuple[list[str], list[str]]] = {}
    for field in FIELDS:
        if field.family is family:
            part, attribute = field.source.split(".")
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
    parts = parts_of(run)
    names: list[str] = []
    values: list[Any] = []
    for part, (fields, attributes) in _SINGLES.items():
        if part in parts:
            names += fields
            values += map(parts[part].__getitem__, attributes)
    for part, name, attribute in _FAMILIES:
        if part in parts and (members := parts[part][attribute]):
            columns = _flat(name, members) if name in _OWN else _shared(name, members)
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
        entry = _remembered[name, id(members)] = (
            members,
            _flat(name, members),
        )  # Held, so the id stays its own.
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
