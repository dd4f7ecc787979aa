"""The runs' fields as the page's columns, with each distinct value stored once."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from lineage.errors import LineageError
from lineage.query.display import moment
from lineage.query.fields import Field, Shown, field_of, in_field_order, is_setting
from lineage.query.importance.ranking import with_steps
from lineage.query.metrics import Columns
from lineage.query.rows import row_of
from lineage.run import Run, Values
from lineage.values import as_text, json_safe

_LARGEST_EXACT_INTEGER = 2**53
MAX_CELLS = 10_000_000


class Codebook:
    """Two values get one code exactly if `lineage diff` calls them the same. None is 0."""

    def __init__(self) -> None:
        self._codes: dict[Hashable, int] = {None: 0}
        self.values: list[Any] = []
        """From code 1 on, in the forms that page/values.js describes."""

    def code(self, value: Any) -> int:
        code = self._codes.setdefault(_identity(value), len(self._codes))
        if code > len(self.values):
            self.values.append(_for_page(value))
        return code

    def entries(self, values: Values) -> list[tuple[str, int]]:
        return [(key, self.code(value)) for key, value in values.items() if value is not None]


class Pool:
    """Parts that many runs share, such as the stages of their pipelines."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self.parts: list[Any] = []

    def number(self, part: Any) -> int:
        number = self._numbers.setdefault(repr(part), len(self.parts))
        if number == len(self.parts):
            self.parts.append(part)
        return number


def _identity(value: Any) -> Hashable:
    kind = type(value)
    if kind is list:
        return list, *map(_identity, value)
    if kind is dict:
        return dict, frozenset((key, _identity(member)) for key, member in value.items())
    if kind is bool or value != value:
        return (str(value),)
    hashable: Hashable = value
    return hashable


def _for_page(value: Any) -> Any:
    kind = type(value)
    if kind is int and abs(value) > _LARGEST_EXACT_INTEGER:
        return _spelled(value)
    return json_safe(value, _spelled) if kind in (bool, int, float) else as_text(value)


def _spelled(number: float) -> list[str]:
    return [json.dumps(number)]


def columns_of(runs: Sequence[Run]) -> Columns:
    rows = list(map(row_of, runs))
    names = in_field_order(set().union(*rows))
    if len(rows) * len(names) > MAX_CELLS:
        raise LineageError(
            f"{len(rows):,} runs with {len(names):,} columns are more than the {MAX_CELLS:,} cells that a "
            "report holds; choose fewer runs with --where"
        )
    return with_steps({name: [row.get(name) for row in rows] for name in names})


def pack_columns(columns: Columns) -> list[dict[str, Any]]:
    labels = _labels(list(columns))
    return [_packed(name, labels[name], values) for name, values in columns.items()]


def _packed(name: str, label: str, values: Sequence[Any]) -> dict[str, Any]:
    field, book = field_of(name), Codebook()
    codes = list(map(book.code, values))
    return {
        "name": name,
        "label": label,
        "field": field.name,
        "group": field.group.value,
        "isSetting": is_setting(name),
        "isIncidental": field.incidental,
        "leads": field.leads,
        "values": _readable(field, book.values),
        "codes": codes if len(set(codes)) > 1 else codes[0],
    }


def _labels(names: list[str]) -> dict[str, str]:
    """`accuracy` for `metrics.accuracy`, unless another column would then look the same."""
    short = {name: name.partition(".")[2] if field_of(name).bare else "" for name in names}
    uses = Counter([*short.values(), *names])
    return {name: label if label.strip() and uses[label] == 1 else name for name, label in short.items()}


def _readable(field: Field, values: list[Any]) -> list[Any]:
    if field.time:  # In UTC, because the page is read in other places than it was written.
        return [f"{when:%Y-%m-%d %H:%M:%S} UTC" if (when := moment(each)) else each for each in values]
    if field.shown is Shown.DURATION:
        return [round(each, 3) if isinstance(each, float) else each for each in values]
    return values
