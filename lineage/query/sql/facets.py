"""A column holds values of any type, and SQL wants one: so a condition sees the facet that it asks about."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from lineage.query.display import is_time
from lineage.values import as_text


class Facet(Enum):
    NUMBER = auto()
    """Without NaN, which DuckDB takes for the largest number."""
    FLOAT = auto()
    """With NaN, for `isnan`."""
    TEXT = auto()
    ANY = auto()
    """Text, NaN and the infinities as JSON has them, and the rest as text that nobody can type."""
    SPELLED = auto()
    """Every value as `ls` would print it."""
    TRUTH = auto()
    LIST = auto()
    TIME = auto()


_NATURAL = {int: Facet.NUMBER, float: Facet.NUMBER, bool: Facet.TRUTH, list: Facet.LIST, str: Facet.TEXT}


def natural_facet(values: list[Any]) -> Facet:
    """Numbers if there are any, since `auto` among learning rates does not make them text."""
    kinds = set(map(type, values))
    return next((facet for kind, facet in _NATURAL.items() if kind in kinds), Facet.NUMBER)


def facet_of_type(sql_type: str) -> Facet | None:
    if sql_type.endswith("]"):
        return Facet.LIST
    if sql_type.startswith(("TIMESTAMP", "DATE")):
        return Facet.TIME
    if sql_type.startswith(("DECIMAL", "DOUBLE", "FLOAT")) or sql_type.endswith(("INT", "INTEGER", "BIGNUM")):
        return Facet.NUMBER
    return {"VARCHAR": Facet.TEXT, "BOOLEAN": Facet.TRUTH}.get(sql_type)


def projection(values: list[Any], facet: Facet) -> tuple[str, Callable[[Any], Any]]:
    """The facet's SQL type, and what a value is in it: None if it does not belong."""
    if facet is Facet.LIST:
        items = [item for value in values if type(value) is list for item in value]
        inner = natural_facet(items)
        sql_type, keep = projection(items, Facet.SPELLED if inner is Facet.LIST else inner)
        return f"{sql_type}[]", lambda value: list(map(keep, value)) if type(value) is list else None
    if facet is Facet.NUMBER and _are_integers(values):
        # A double would take two 64-bit seeds for one.
        return "HUGEINT", lambda value: str(value) if type(value) is int else None
    return _PROJECTIONS[facet]


def _are_integers(values: list[Any]) -> bool:
    kinds = set(map(type, values))
    return (
        int in kinds
        and float not in kinds
        and all(abs(each) < 2**127 for each in values if type(each) is int)
    )


def _float(value: Any) -> Any:
    if type(value) is int:
        return float(max(-_LARGEST, min(value, _LARGEST)))
    return value if type(value) is float else None


def _number(value: Any) -> Any:
    if type(value) is float:
        return value if value == value else None
    return _float(value)


def _any(value: Any) -> Any:
    if value is None or type(value) is str:
        return value
    return as_text(value) if type(value) is float and not math.isfinite(value) else f"\x01{as_text(value)}"


_LARGEST = 10**308
_PROJECTIONS: dict[Facet, tuple[str, Callable[[Any], Any]]] = {
    Facet.NUMBER: ("DOUBLE", _number),
    Facet.FLOAT: ("DOUBLE", _float),
    Facet.TIME: ("DOUBLE", lambda value: value if is_time(value) else None),
    Facet.TEXT: ("VARCHAR", lambda value: value if type(value) is str else None),
    Facet.ANY: ("VARCHAR", _any),
    Facet.SPELLED: ("VARCHAR", lambda value: None if value is None else as_text(value)),
    Facet.TRUTH: ("BOOLEAN", lambda value: value if type(value) is bool else None),
}
