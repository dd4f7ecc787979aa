"""The one type, if any, that holds all of a column's values without loss."""

from __future__ import annotations

from typing import Any, Literal


def common_type(values: list[Any]) -> Literal["integer", "float", "truth", "other"]:
    kinds = set(map(type, values)) - {type(None)}
    largest = max(abs(value) for value in values if type(value) is int) if int in kinds else 0
    if kinds == {int} and largest < 2**63:
        return "integer"
    if float in kinds and kinds <= {int, float} and largest <= 2**53:
        return "float"
    return "truth" if kinds == {bool} else "other"
