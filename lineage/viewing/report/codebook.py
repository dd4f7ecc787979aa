"""Storing each distinct value once."""

from __future__ import annotations

import json
import math
from collections.abc import Hashable
from typing import Any

from lineage.run import Values
from lineage.values import as_text

_LARGEST_EXACT_INTEGER = 2**53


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
    if (kind is float and not math.isfinite(value)) or (kind is int and abs(value) > _LARGEST_EXACT_INTEGER):
        return [json.dumps(value)]
    return value if kind in (bool, int, float) else as_text(value)
