"""Sorting by a column whose values may be of any type, or missing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lineage.values import as_text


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
