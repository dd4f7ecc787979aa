"""Resolving typed names to columns, and typing and sorting a column's values."""

from __future__ import annotations

import json
import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal

from lineage.errors import LineageError
from lineage.query.table.fields import field_of
from lineage.values import as_text

_MOST_CHOICES = 6
_QUOTED = r'"(?:[^"]|"")*"'
_LIST_ITEM = re.compile(rf"(?:{_QUOTED}|[^,])+")
_PART = re.compile(rf"(?:^|\.)(?:({_QUOTED})(?=\.|$)|([^.]*))")


class UnknownColumnError(LineageError):
    pass


def split_list(names: str | Iterable[str] | None) -> list[str]:
    """Splits column names at commas that are not in double quotes."""
    texts = [names] if isinstance(names, str) else names or ()
    return [name.strip() for text in texts for name in _LIST_ITEM.findall(text) if name.strip()]


def resolve(name: str, columns: Collection[str]) -> str:
    """Returns the only column with that name, or else with that short name. The exact case is tried first."""
    return name if name in columns else resolve_parts(_split_at_unquoted_dots(name), columns)


def resolve_parts(parts: Sequence[str], columns: Collection[str]) -> str:
    """Resolves a name that is already split at its dots. Raises `LineageError` unless one column fits."""
    name = ".".join(parts)
    # Where a key with a dot in it collides with a nested key, `flatten` has kept its quotes.
    quoted = ".".join(json.dumps(part, ensure_ascii=False) if "." in part else part for part in parts)
    for spelling in (quoted, name):
        if spelling in columns:
            return spelling
    for form in (str, _short_name, _suffix_getter(len(name))):
        for case in (str, str.casefold):
            alike = [column for column in columns if case(form(column)) == case(name)]
            if len(alike) > 1:
                choices = " or ".join(map(spelled, sorted(alike)[:_MOST_CHOICES]))
                raise LineageError(f"column {name} is ambiguous: write {choices}")
            if alike and name:
                return alike[0]
    raise UnknownColumnError(f"no run has a column {name}; {_did_you_mean(name, columns)}")


def _short_name(column: str) -> str:
    """Returns `accuracy` for `metrics.accuracy`, or nothing if the column has no short name."""
    return column.partition(".")[2] if field_of(column).bare else ""


def _suffix_getter(length: int) -> Callable[[str], str]:
    """Returns a function that gives a column's suffix of this length: `flip` for `user.aug.flip`."""
    return lambda column: column[-length:] if _short_name(column)[-length - 1 :].startswith(".") else ""


def expand(name: str, columns: Collection[str]) -> list[str]:
    """Returns one column, or all that lie below a name such as `user.aug`, `aug` or `pipeline.*`."""
    if name == "*":
        return list(columns)
    prefix = ".".join(_split_at_unquoted_dots(name.removesuffix(".*"))) + "."
    below = [column for column in columns if column.startswith(prefix)]
    if below and name not in columns and (name.endswith(".*") or prefix[:-1] not in columns):
        return below
    try:
        return [resolve(name, columns)]
    except UnknownColumnError:
        if below := [column for column in columns if _short_name(column).startswith(prefix)]:
            return below
        raise


def spelled(column: str) -> str:
    """Returns a column's name with the quotes that it needs in a condition."""
    parts = _split_at_unquoted_dots(column)
    if not any("." in part for part in parts):
        parts = column.split(".")
    return ".".join(part if part.isidentifier() else '"' + part.replace('"', '""') + '"' for part in parts)


def _split_at_unquoted_dots(name: str) -> list[str]:
    return [quoted[1:-1].replace('""', '"') if quoted else bare for quoted, bare in _PART.findall(name)]


def _did_you_mean(name: str, columns: Collection[str]) -> str:
    import difflib

    wanted = name.casefold()

    def likeness(column: str) -> float:
        whole = column.casefold()
        last, wanted_last = whole.rpartition(".")[2], wanted.rpartition(".")[2]
        if whole.startswith(wanted) or last.startswith(wanted):
            return 0.85
        # With the family left out, `user.x` is not like `user.y`, and `acuracy` is like `metrics.accuracy`.
        return max(
            difflib.SequenceMatcher(None, wanted_last, last).ratio(),
            difflib.SequenceMatcher(None, wanted, whole).ratio() * 0.7,
        )

    # Each metric has four more columns for its best epochs, which are less likely to be meant.
    similarity = {column: likeness(column) - field_of(column).minor / 100 for column in columns}
    best = max(similarity.values(), default=0.0)
    if best < 0.6:
        return "`lineage show RUN` lists the columns of a run"
    closest = [column for column, value in similarity.items() if value == best][:3]
    return f"did you mean {' or '.join(map(spelled, closest))}?"


def common_type(values: list[Any]) -> Literal["integer", "float", "truth", "other"]:
    """Returns the type that holds all the known values without loss."""
    kinds = set(map(type, values)) - {type(None)}
    largest = max(abs(value) for value in values if type(value) is int) if int in kinds else 0
    if kinds == {int} and largest < 2**63:
        return "integer"
    if float in kinds and kinds <= {int, float} and largest <= 2**53:
        return "float"
    return "truth" if kinds == {bool} else "other"


def hashable(values: Sequence[Any]) -> Sequence[Any]:
    """Returns hashable keys that are equal where the values are the same: NaN is NaN, and True is not 1."""
    kinds = set(map(type, values))
    if float in kinds and any(map(operator.ne, values, values)):
        values = [value if value == value else math.nan for value in values]
    odd = {list, dict} | (set() if kinds.isdisjoint((int, float)) else {bool})
    if kinds.isdisjoint(odd):
        return values
    # Most of the lists in a column are a few objects over and over.
    objects = dict(zip(map(id, values), values))
    stand_ins = {key: (repr(value),) if type(value) in odd else value for key, value in objects.items()}
    return list(map(stand_ins.__getitem__, map(id, values)))


def ordered(positions: list[int], values: Sequence[Any], *, descending: bool) -> list[int]:
    """Sorts stably, in both directions by type first: numbers, booleans, text, lists, NaN, and None."""
    numbers: list[int] = []
    rest: dict[type, list[int]] = {bool: [], str: [], list: [], float: [], type(None): []}
    for position in positions:
        value = values[position]
        kind = type(value)
        if (kind is float and value == value) or kind is int:
            numbers.append(position)
        else:
            rest.get(kind, rest[list]).append(position)
    for alike in (numbers, rest[bool], rest[str]):
        alike.sort(key=values.__getitem__, reverse=descending)
    rest[list].sort(key=lambda position: _list_sort_key(values[position]), reverse=descending)
    return numbers + [position for alike in rest.values() for position in alike]


def _list_sort_key(items: Any) -> list[tuple[int, Any]]:
    return [
        (0, item) if type(item) in (int, float) and item == item else (1, as_text(item)) for item in items
    ]
