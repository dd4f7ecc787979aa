"""A column holds values of any type, and SQL wants one: so a condition sees the facet that it asks about."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from lineage.errors import LineageError
from lineage.query.table.display import is_time
from lineage.query.table.sql.sandbox import Node, Sandbox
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
        inner = natural_facet(items) if items else Facet.TEXT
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


_EQUALITIES = ("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM")
_ARGUMENTS = {
    **dict.fromkeys(("isnan", "isinf", "isfinite"), Facet.FLOAT),
    **dict.fromkeys(("~~", "!~~", "~~*", "!~~*", "~~~", "||", "concat", "lower", "upper"), Facet.SPELLED),
    **dict.fromkeys(("starts_with", "ends_with", "regexp_matches", "regexp_full_match"), Facet.SPELLED),
}
_OF_LISTS = ("list_", "array_", "len", "contains")
_CHOICES = ("OPERATOR_COALESCE", "COALESCE")


class Binder:
    def __init__(self, sandbox: Sandbox, load: Callable[[list[str], Facet | None], str], table: str) -> None:
        """`load` puts a facet of a named column into `table`, and gives its name there."""
        self._sandbox, self._load, self._table = sandbox, load, table

    def bind(self, node: Node, facet: Facet | None = None) -> Node:
        kind = node["type"]
        if node["class"] in ("SUBQUERY", "STAR", "PARAMETER", "POSITIONAL_REFERENCE", "WINDOW", "LAMBDA"):
            raise LineageError("it may hold only a run's columns, values, operators and functions of them")
        if kind == "COLUMN_REF":
            return {**node, "column_names": [self._load(node["column_names"], facet)]}
        if kind == "VALUE_CONSTANT":
            # From DECIMAL, a long literal would not become the double that `ls` printed it from.
            exact = self._type(node).startswith("DECIMAL")
            return self._wrapped("CAST(CAST({} AS VARCHAR) AS DOUBLE)", node) if exact else node
        if node["class"] == "COMPARISON":
            left, right = self._compared([node["left"], node["right"]], kind in _EQUALITIES)
            return {**node, "left": left, "right": right}
        if node["class"] == "BETWEEN":
            keys = ("input", "lower", "upper")
            return {**node, **dict(zip(keys, self._compared([node[key] for key in keys], False)))}
        if kind in ("COMPARE_IN", "COMPARE_NOT_IN"):
            return self._membership(node)
        if node["class"] == "CAST" and node["child"]["type"] == "COLUMN_REF":
            return {**node, "child": self.bind(node["child"], Facet.SPELLED), "try_cast": True}
        if kind in _CHOICES:
            shared = facet or self._common_facet(node["children"])
            return {**node, "children": [self.bind(child, shared) for child in node["children"]]}
        return {key: self._bind_below(value, _facet_below(node)) for key, value in node.items()}

    def _bind_below(self, value: Any, facet: Facet | None) -> Any:
        if isinstance(value, list):
            return [self._bind_below(each, facet) for each in value]
        if not isinstance(value, dict):
            return value
        if "class" in value:
            return value if value["class"] == "TYPE" else self.bind(value, facet)
        return {key: self._bind_below(each, facet) for key, each in value.items()}

    def _compared(self, operands: list[Node], equality: bool) -> list[Node]:
        facet = self._common_facet(operands)
        facet = Facet.ANY if equality and facet is Facet.TEXT else facet
        bound = [self.bind(operand, facet) for operand in operands]
        if facet is not Facet.NUMBER:
            return bound
        # Arithmetic can make a NaN of its own, or fail for one run, as the logarithm of 0 does.
        return [
            each
            if operand["type"] in ("COLUMN_REF", "VALUE_CONSTANT") or self._type(each) != "DOUBLE"
            else self._wrapped("nullif(TRY({}), CAST('NaN' AS DOUBLE))", each)
            for operand, each in zip(operands, bound)
        ]

    def _common_facet(self, operands: list[Node]) -> Facet | None:
        """What the values among the operands are, or else what the columns mostly hold."""
        in_turn = sorted(operands, key=lambda operand: operand["type"] == "COLUMN_REF")
        facets = [facet_of_type(self._type(self.bind(operand))) for operand in in_turn]
        facet = next(filter(None, facets), None)
        return Facet.TIME if facet is Facet.TEXT and Facet.TIME in facets else facet

    def _membership(self, node: Node) -> Node:
        """Each choice is compared by itself, so that `in (8, 'auto')` works."""
        subject, *choices = node["children"]
        groups: dict[Facet | None, list[Node]] = {}
        for choice in choices:
            groups.setdefault(facet_of_type(self._type(self.bind(choice))), []).append(choice)
        tests = [{**node, "children": self._compared([subject, *group], True)} for group in groups.values()]
        if len(tests) == 1:
            return tests[0]
        found = " OR ".join(
            f"({self._sandbox.text({**test, 'type': 'COMPARE_IN'})}) IS TRUE" for test in tests
        )
        known = f"({self._sandbox.text(self.bind(subject, Facet.ANY))}) IS NOT NULL"
        return self._sandbox.parse(
            f"CASE WHEN {known} THEN {'' if node['type'] == 'COMPARE_IN' else 'NOT'} ({found}) END"
        )

    def _type(self, bound: Node) -> str:
        return self._sandbox.type_of(bound, self._table)

    def _wrapped(self, template: str, bound: Node) -> Node:
        return self._sandbox.parse(template.format(self._sandbox.text(bound)))


def _facet_below(node: Node) -> Facet | None:
    if node["class"] == "CONJUNCTION" or node["type"] == "OPERATOR_NOT":
        return Facet.TRUTH
    if node["type"] in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
        return Facet.ANY
    function = str(node.get("function_name", node["type"])).lower()
    return Facet.LIST if function.startswith(_OF_LISTS) else _ARGUMENTS.get(function)
