"""The values that a setting may take in a recipe."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Union

from lineage.synthetic.dice import Dice, rounded
from lineage.synthetic.documents import Entry

_KINDS = ("uniform", "log_uniform", "integers")


@dataclass(frozen=True)
class Choices:
    values: tuple[Any, ...]

    def draw(self, dice: Dice) -> Any:
        return dice.pick(self.values)


@dataclass(frozen=True)
class Interval:
    values: tuple[float, float]
    """The two ends."""
    log: bool
    whole: bool

    def draw(self, dice: Dice) -> float:
        low, high = self.values
        high += self.whole
        fraction = dice.fraction()
        value = low * (high / low) ** fraction if self.log else low + (high - low) * fraction
        value = math.floor(value) if self.whole else rounded(value, 4)
        return min(max(value, low), self.values[1])


Range = Union[Choices, Interval]


def is_interval(table: dict[str, Any]) -> bool:
    """Also if it is misspelt, so that the mistake is not taken for a nested value."""
    return any(
        key in _KINDS or (isinstance(ends, list) and difflib.get_close_matches(key, _KINDS, cutoff=0.8))
        for key, ends in table.items()
    )


def read_range(entry: Entry, read: Callable[[Entry], Any] | None = None) -> Range:
    """One value, a list of choices, or an interval. `read` checks a value, and its type is the setting's."""
    if not isinstance(entry.value, dict):
        choices = entry.items() if isinstance(entry.value, list) else [entry]
        if not choices:
            raise entry.wrong("a list with at least one choice")
        return Choices(tuple(read(choice) if read else choice.value for choice in choices))
    table = entry.table(_KINDS)
    if len(table) != 1:
        raise entry.wrong(f"a table with one key out of {', '.join(_KINDS)}")
    ((kind, ends),) = table.items()
    if len(ends.items()) != 2:
        raise ends.wrong("[lowest, highest]")
    low, high = (_read_end(end, kind, read) for end in ends.items())
    if low > high:
        raise ends.wrong("[lowest, highest]")
    if kind == "log_uniform" and low < 1e-30:
        raise ends.wrong("above 0 at both ends")
    return Interval((low, high), log=kind == "log_uniform", whole=kind == "integers" or type(low) is int)


def _read_end(end: Entry, kind: str, read: Callable[[Entry], Any] | None) -> float:
    number = end.whole(-(2**53), 2**53) if kind == "integers" else end.number()
    return read(end) if read else number
