"""The values that a recipe's hyperparameters may take, and their planted effects on a run's quality."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Union

from lineage.synthetic.seeding import SeededRandom, rounded
from lineage.synthetic.user_files import Entry
from lineage.values import as_text

Cost = Callable[[Any], float]
"""The share of a run's quality that a hyperparameter's value takes away."""
_KINDS = ("uniform", "log_uniform", "integers")
# Each maps a place in the range to its share of the strength.
_SLOPES: dict[str, Callable[[float], float]] = {
    "rising": lambda place: 1 - place,
    "falling": lambda place: place,
    "saturating": lambda place: math.exp(-4 * place),
}
_SHAPE_KEYS = {
    "categories": ("costs",),
    "peak": ("best", "width", "strength", "diverges_above"),
    **dict.fromkeys(_SLOPES, ("strength", "diverges_above")),
}


@dataclass(frozen=True)
class Choices:
    values: tuple[Any, ...]

    def draw(self, rng: SeededRandom) -> Any:
        return rng.pick(self.values)


@dataclass(frozen=True)
class Interval:
    values: tuple[float, float]
    """The range's two ends."""
    log: bool
    whole: bool

    def draw(self, rng: SeededRandom) -> float:
        low, high = self.values
        high += self.whole
        fraction = rng.fraction()
        value = low * (high / low) ** fraction if self.log else low + (high - low) * fraction
        value = math.floor(value) if self.whole else rounded(value, 4)
        return min(max(value, low), self.values[1])


Range = Union[Choices, Interval]


def is_interval(table: dict[str, Any]) -> bool:
    """Returns whether a table is a range. A misspelt kind counts, so that it is reported."""
    return any(
        key in _KINDS or (isinstance(ends, list) and difflib.get_close_matches(key, _KINDS, cutoff=0.8))
        for key, ends in table.items()
    )


def read_range(entry: Entry, read: Callable[[Entry], Any] | None = None) -> Range:
    """Reads one value, a list of choices, or an interval. `read` checks and converts each value."""
    if not isinstance(entry.value, dict):
        choices = entry.items() if isinstance(entry.value, list) else [entry]
        if not choices:
            raise entry.type_error("a list with at least one choice")
        return Choices(tuple(read(choice) if read else choice.value for choice in choices))
    table = entry.table(_KINDS)
    if len(table) != 1:
        raise entry.type_error(f"a table with one key out of {', '.join(_KINDS)}")
    ((kind, ends),) = table.items()
    if len(ends.items()) != 2:
        raise ends.type_error("[lowest, highest]")
    low, high = (_read_interval_end(end, kind, read) for end in ends.items())
    if low > high:
        raise ends.type_error("[lowest, highest]")
    if kind == "log_uniform" and low < 1e-30:
        raise ends.type_error("above 0 at both ends")
    return Interval((low, high), log=kind == "log_uniform", whole=kind == "integers" or type(low) is int)


def _read_interval_end(end: Entry, kind: str, read: Callable[[Entry], Any] | None) -> float:
    number = end.integer(-(2**53), 2**53) if kind == "integers" else end.number()
    return read(end) if read else number


@dataclass(frozen=True)
class Effect:
    setting: str
    cost: Cost
    diverges_above: float
    description: Mapping[str, Any]
    """For the manifest."""


def read_effects(top: Entry, ranges: Mapping[str, Range]) -> tuple[Effect, ...]:
    """Reads how each hyperparameter affects a run's quality. Raises LineageError for a mistake."""
    return tuple(
        _read_effect(name, entry, ranges[name]) for name, entry in _effect_entries(top, ranges).items()
    )


def _effect_entries(top: Entry, ranges: Mapping[str, Range]) -> dict[str, Entry]:
    """Returns the `[effects]` table, or else the usual effects of the learning rate and the epochs."""
    if "effects" in top.value:
        return Entry(dict(_flatten_effects(top.required("effects"), "")), "effects").table(ranges)
    rates, epochs = ranges["learning_rate"].values, ranges["epoch"].values
    usual: dict[str, Any] = {}
    if len(set(rates)) > 1:
        best = min(max(0.01, min(rates)), max(rates))
        usual["learning_rate"] = {"shape": "peak", "best": best, "strength": 0.4, "diverges_above": 0.5}
    if len(set(epochs)) > 1:
        usual["epoch"] = {"shape": "saturating", "strength": 0.2}
    return Entry(usual, "effects").table()


def _flatten_effects(table: Entry, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yields each effect by its dotted name, since TOML reads `[effects.user.dropout]` as nested."""
    for name, entry in table.table().items():
        members = entry.table()
        if members and "costs" not in members and all(type(each.value) is dict for each in members.values()):
            yield from _flatten_effects(entry, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", entry.value


def _read_effect(setting: str, entry: Entry, values: Range) -> Effect:
    if len(set(map(as_text, values.values))) == 1:
        raise entry.error(f"can have no effect, for {setting} has one value; give it choices or a range")
    shape = entry.required("shape").text(_SHAPE_KEYS)
    entry.table(("shape", *_SHAPE_KEYS[shape]))
    if shape != "categories" and not all(type(value) in (int, float) for value in values.values):
        raise entry.error(f'needs shape = "categories", for the values of {setting} are not all numbers')
    limit = entry.required("diverges_above").number() if "diverges_above" in entry.value else math.inf
    cost = _read_category_cost(entry, values) if shape == "categories" else _read_cost(shape, entry, values)
    return Effect(setting, cost, limit, {"setting": setting, **entry.value})


def _read_category_cost(entry: Entry, values: Range) -> Cost:
    if not isinstance(values, Choices):
        raise entry.error("has categories, but its setting is a range; list the setting's choices")
    table = entry.required("costs").table(dict.fromkeys(map(as_text, values.values)))
    costs = {name: cost.number(0, 1) for name, cost in table.items()}
    return lambda value: costs.get(as_text(value), 0.0)


def _read_cost(shape: str, entry: Entry, values: Range) -> Cost:
    """Reads the cost of a numeric hyperparameter, which is a slope or a peak over its range."""
    place, strength = _position_in_range(entry, values), entry.required("strength").number(0, 1)
    if shape in _SLOPES:
        return lambda value: strength * _SLOPES[shape](place(value))
    best = place(entry.required("best").number(min(values.values), max(values.values)))
    width = entry.get("width", 0.25).number(0.001, 10)
    return lambda value: strength * (1 - math.exp(-0.5 * ((place(value) - best) / width) ** 2))


def _position_in_range(entry: Entry, values: Range) -> Callable[[float], float]:
    """Returns a function that places a value from 0 to 1, by logarithm for choices over two decades."""
    numbers = [Entry(value, f"each value for {entry.key}").number() for value in values.values]
    low, high = min(numbers), max(numbers)
    log = values.log if isinstance(values, Interval) else low > 0 and high >= 100 * low
    scale: Callable[[float], float] = math.log if log else float
    start, span = scale(low), (scale(high) - scale(low)) or 1.0
    # A run that ends early has fewer epochs than the lowest planned.
    return lambda value: (scale(value) - start) / span if value > low else 0.0
