"""From the names that a user typed to columns, and the type and order of a column's values."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

from lineage.errors import LineageError
from lineage.values import as_text

_QUOTED = r'"(?:[^"]|"")*"'
_LIST_ITEM = re.compile(rf"(?:{_QUOTED}|[^,])+")
_PART = re.compile(rf"(?:^|\.)(?:({_QUOTED})(?=\.|$)|([^.]*))")


class UnknownColumnError(LineageError):
    pass


def split_list(names: str | Iterable[str] | None) -> list[str]:
    """Names come one by one, or with commas between them."""
    texts = [names] if isinstance(names, str) else names or ()
    return [name.strip() for text in texts for name in _LIST_ITEM.findall(text) if name.strip()]


def resolve(name: str, columns: Collection[str]) -> str:
    """The column of that name: in its exact case, or else the only one that differs in case alone."""
    return name if name in columns else resolve_parts(_parts(name), columns)


def resolve_parts(parts: Sequence[str], columns: Collection[str]) -> str:
    name = ".".join(parts)
    # Where a key with a dot in it collides with a nested key, `flatten` has kept its quotes.
    quoted = ".".join(json.dumps(part, ensure_ascii=False) if "." in part else part for part in parts)
    for spelling in (quoted, name):
        if spelling in columns:
            return spelling
    alike = [column for column in columns if column.casefold() == name.casefold()]
    if len(alike) > 1:
        raise LineageError(f"column {name} is ambiguous: write {' or '.join(map(spelled, sorted(alike)))}")
    if not alike:
        raise UnknownColumnError(f"no run has a column {name}; {_suggestion(name, columns)}")
    return alike[0]


def expand(name: str, columns: Collection[str]) -> list[str]:
    """One column, or all that lie below a name such as `user.aug` or `pipeline.*`."""
    if name == "*":
        return list(columns)
    prefix = ".".join(_parts(name.removesuffix(".*"))) + "."
    below = [column for column in columns if column.startswith(prefix)]
    if below and name not in columns and (name.endswith(".*") or prefix[:-1] not in columns):
        return below
    return [resolve(name, columns)]


def spelled(column: str) -> str:
    """As it must be written in a condition."""
    parts = _parts(column)
    if not any("." in part for part in parts):
        parts = column.split(".")
    return ".".join(part if part.isidentifier() else '"' + part.replace('"', '""') + '"' for part in parts)


def _parts(name: str) -> list[str]:
    return [quoted[1:-1].replace('""', '"') if quoted else bare for quoted, bare in _PART.findall(name)]


def _suggestion(name: str, columns: Collection[str]) -> str:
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

    scores = {column: likeness(column) for column in columns}
    best = max(scores.values(), default=0.0)
    if best < 0.6:
        return "`lineage show RUN` lists the columns of a run"
    closest = [column for column, score in scores.items() if score == best][:3]
    return f"did you mean {' or '.join(map(spelled, closest))}?"


def common_type(values: list[Any]) -> Literal["integer", "float", "truth", "other"]:
    kinds = set(map(type, values)) - {type(None)}
    largest = max(abs(value) for value in values if type(value) is int) if int in kinds else 0
    if kinds == {int} and largest < 2**63:
        return "integer"
    if float in kinds and kinds <= {int, float} and largest <= 2**53:
        return "float"
    return "truth" if kinds == {bool} else "other"


def ordered(positions: list[int], values: Sequence[Any], *, descending: bool) -> list[int]:
    """Stable. In both directions: numbers, truth values, text, lists, NaN, and last the unknown."""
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
    rest[list].sort(key=lambda position: _list_key(values[position]), reverse=descending)
    return numbers + [position for alike in rest.values() for position in alike]


def _list_key(items: Any) -> list[tuple[int, Any]]:
    return [
        (0, item) if type(item) in (int, float) and item == item else (1, as_text(item)) for item in items
    ]
