"""When two recorded values are the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def same(one: Any, other: Any) -> bool:
    """Like ==, except that NaN is NaN, and True is not 1."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(value, other[key]) for key, value in one.items())
    return (one == other and isinstance(one, bool) == isinstance(other, bool)) or (
        one != one and other != other
    )


def all_same(values: Sequence[Any]) -> bool:
    return all(same(values[0], value) for value in values)
