"""Casts each column in a condition to the type that its place needs, since a column may mix types."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from lineage.errors import LineageError
from lineage.query.table.display import is_time
from lineage.query.table.sql.sandbox import Node, Sandbox
from lineage.values import as_text


class Cast(Enum):
    NUMBER = auto()
    """Without NaN, which DuckDB takes for the largest number."""
    FLOAT = auto()
    """With NaN, for `isnan`."""
    TEXT = auto()
    ANY = auto()
    """Text, NaN and the infinities as JSON has them, and the rest as text that nobody can type."""
    KNOWN = auto()
    """Only whether there is a value, for `is null`."""
    SPELLED = auto()
    """Every value as `ls` would print it."""
    TRUTH = auto()
    LIST = auto()
    TIME = auto()


_DEFAULT_CASTS = {int: Cast.NUMBER, float: Cast.NUMBER, bool: Cast.TRUTH, list: Cast.LIST, str: Cast.TEXT}


def default_cast(values: list[Any]) -> Cast:
    """Chooses a column's cast. Numbers win, since `auto` among learning rates does not make them text."""
    kinds = set(map(type, values))
    return next((cast for kind, cast in _DEFAULT_CASTS.items() if kind in kinds), Cast.NUMBER)


def cast_of_type(sql_type: str) -> Cast | None:
    """Returns the cast that suits a DuckDB type, or None."""
    if sql_type.endswith("]"):
        return Cast.LIST
    if sql_type.startswith(("TIMESTAMP", "DATE")):
        return Cast.TIME
    if sql_type.startswith(("DECIMAL", "DOUBLE", "FLOAT")) or sql_type.endswith(("INT", "INTEGER", "BIGNUM")):
        return Cast.NUMBER
    return {"VARCHAR": Cast.TEXT, "BOOLEAN": Cast.TRUTH}.get(sql_type)


def projection(values: list[Any], cast: Cast) -> tuple[str, Callable[[Any], Any]]:
    """Returns the SQL type of a cast, and a function that converts a value, or gives None for other types."""
    if cast is Cast.LIST:
        items = [item for value in values if type(value) is list for item in value]
        inner = default_cast(items) if items else Cast.TEXT
        sql_type, keep = projection(items, Cast.SPELLED if inner is Cast.LIST else inner)
        return f"{sql_type}[]", lambda value: list(map(keep, value)) if type(value) is list else None
    if cast is Cast.NUMBER and _are_integers(values):
        # A double would take two 64-bit seeds for one.
        return "HUGEINT", lambda value: str(value) if type(value) is int else None
    return _PROJECTIONS[cast]


def _are_integers(values: list[Any]) -> bool:
    kinds = set(map(type, values))
    return (
        int in kinds
        and float not in kinds
        and all(abs(each) < 2**127 for each in values if type(each) is int)
    )


def _as_float(value: Any) -> Any:
    if type(value) is int:
        return float(max(-_LARGEST, min(value, _LARGEST)))
    return value if type(value) is float else None


def _as_float_without_nan(value: Any) -> Any:
    if type(value) is float:
        return value if value == value else None
    return _as_float(value)


def _as_comparable_text(value: Any) -> Any:
    """Returns text as it is, and another value as text that no typed string equals, except NaN and inf."""
    if value is None or type(value) is str:
        return value
    return as_text(value) if type(value) is float and not math.isfinite(value) else f"\x01{as_text(value)}"


_LARGEST = 10**308
_PROJECTIONS: dict[Cast, tuple[str, Callable[[Any], Any]]] = {
    Cast.NUMBER: ("DOUBLE", _as_float_without_nan),
    Cast.FLOAT: ("DOUBLE", _as_float),
    Cast.TIME: ("DOUBLE", lambda value: value if is_time(value) else None),
    Cast.TEXT: ("VARCHAR", lambda value: value if type(value) is str else None),
    Cast.ANY: ("VARCHAR", _as_comparable_text),
    Cast.KNOWN: ("BOOLEAN", lambda value: None if value is None else True),
    Cast.SPELLED: ("VARCHAR", lambda value: None if value is None else as_text(value)),
    Cast.TRUTH: ("BOOLEAN", lambda value: value if type(value) is bool else None),
}


_EQUALITIES = ("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM")
_ARGUMENT_CASTS = {
    **dict.fromkeys(("isnan", "isinf", "isfinite"), Cast.FLOAT),
    **dict.fromkeys(("~~", "!~~", "~~*", "!~~*", "~~~", "||", "concat", "lower", "upper"), Cast.SPELLED),
    **dict.fromkeys(("starts_with", "ends_with", "regexp_matches", "regexp_full_match"), Cast.SPELLED),
}
_LIST_FUNCTION_PREFIXES = ("list_", "array_", "len", "contains")
_COALESCE = ("OPERATOR_COALESCE", "COALESCE")
# Each with whether it is a negation. The tildes are LIKE and ILIKE.
_TEXT_TESTS = {
    **dict.fromkeys(("COMPARE_EQUAL", "COMPARE_IN", "starts_with", "ends_with", "~~", "~~*"), False),
    **dict.fromkeys(("COMPARE_NOTEQUAL", "COMPARE_NOT_IN", "!~~", "!~~*"), True),
}
# The parser takes the keywords for columns, and DuckDB 1.1 gives today's date in UTC.
_CLOCK = {
    "current_date": "CAST(now() AS DATE)",
    "today()": "CAST(now() AS DATE)",
    "current_timestamp": "now()",
    "localtimestamp": "CAST(now() AS TIMESTAMP)",
}
# Outside these, one run's value would fail the whole query.
_DOMAINS = {
    **dict.fromkeys(("ln", "log", "log2", "log10"), "> 0"),
    **dict.fromkeys(("asin", "acos", "atanh"), "BETWEEN -1 AND 1"),
    "sqrt": ">= 0",
}


class Binder:
    def __init__(self, sandbox: Sandbox, load: Callable[[list[str], Cast | None], str], table: str) -> None:
        """`load` adds a column to `table`, cast as asked, and returns its name there."""
        self._sandbox, self._load, self._table = sandbox, load, table

    def bind(self, node: Node, cast: Cast | None = None) -> Node:
        """Returns the expression with each column replaced by its cast in the table."""
        kind = node["type"]
        if node["class"] in ("SUBQUERY", "STAR", "PARAMETER", "POSITIONAL_REFERENCE", "WINDOW", "LAMBDA"):
            raise LineageError("it may hold only a run's columns, values, operators and functions of them")
        if self._compares_list_with_text(node):
            return self._bind_list_test(node)
        if clock := _CLOCK.get(_column_name(node) or f"{node.get('function_name')}()"):
            return self._sandbox.parse(clock)
        if kind == "COLUMN_REF":
            column = {**node, "column_names": [self._load(node["column_names"], cast)]}
            is_spelled_time = cast is Cast.SPELLED and cast_of_type(self._sql_type(column)) is Cast.TIME
            return self._wrap_sql("CAST(", column, " AS VARCHAR)") if is_spelled_time else column
        if kind == "VALUE_CONSTANT":
            # From DECIMAL, a long literal would not become the double that `ls` printed it from.
            exact = self._sql_type(node).startswith("DECIMAL")
            return self._wrap_sql("CAST(CAST(", node, " AS VARCHAR) AS DOUBLE)") if exact else node
        return self._bind_operator(node, cast)

    def _bind_operator(self, node: Node, cast: Cast | None) -> Node:
        """Binds the operands of a comparison, a function or another operator, each cast as that needs."""
        kind = node["type"]
        if node["class"] == "COMPARISON":
            left, right = self._bind_comparands([node["left"], node["right"]], kind in _EQUALITIES)
            return {**node, "left": left, "right": right}
        if node["class"] == "BETWEEN":
            keys = ("input", "lower", "upper")
            return {**node, **dict(zip(keys, self._bind_comparands([node[key] for key in keys], False)))}
        if kind in ("COMPARE_IN", "COMPARE_NOT_IN"):
            return self._bind_in(node)
        if (
            node["class"] == "CAST"
            and node["child"]["type"] == "COLUMN_REF"
            and _column_name(node["child"]) not in _CLOCK
        ):
            return self._bind_cast(node)
        if kind in _COALESCE:
            shared = cast or self._common_cast(node["children"])
            return {**node, "children": [self.bind(child, shared) for child in node["children"]]}
        bound = _map_operands(node, lambda operand: self.bind(operand, _operand_cast(node)))
        if domain := _DOMAINS.get(str(node.get("function_name")).lower()):
            tests = [f"({self._sandbox.text(operand)}) {domain}" for operand in _operands(bound)]
            return self._wrap_sql(f"CASE WHEN {' AND '.join(tests) or 'true'} THEN ", bound, " END")
        return bound

    def _bind_cast(self, node: Node) -> Node:
        """Binds a CAST so that a value which does not convert is NULL, and a time is in local time."""
        column = {**node["child"], "column_names": [self._load(node["child"]["column_names"], Cast.SPELLED)]}
        if cast_of_type(self._sql_type(column)) is Cast.TIME:
            return {**node, "child": self._wrap_sql("CAST(", column, " AS TIMESTAMP)")}
        return {**node, "child": column, "try_cast": True}

    def _compares_list_with_text(self, node: Node) -> bool:
        """Tells whether it is a test such as `tags = 'paper'`."""
        if node.get("function_name", node["type"]) not in _TEXT_TESTS:
            return False
        others = [each for each in _operands(node) if not _is_text_list_column(each)]
        has_one_list = len(others) == len(_operands(node)) - 1
        return has_one_list and all(self._sql_type(self.bind(each)) == "VARCHAR" for each in others)

    def _bind_list_test(self, node: Node) -> Node:
        """Rewrites the test to hold if it does for any item, and a negated test if it does for all."""
        sandbox = self._sandbox
        items = self.bind(next(filter(_is_text_list_column, _operands(node))), Cast.LIST)
        item = sandbox.parse("item")
        test = _map_operands(node, lambda each: item if _is_text_list_column(each) else self.bind(each))
        results = f"[{sandbox.text(test)} FOR item IN coalesce({sandbox.text(items)}, [])]"
        if _TEXT_TESTS[node.get("function_name") or node["type"]]:
            return sandbox.parse(f"NOT list_contains({results}, false)")
        return sandbox.parse(f"list_contains({results}, true)")

    def _bind_comparands(self, operands: list[Node], equality: bool) -> list[Node]:
        """Binds the operands of a comparison with one common cast."""
        cast = self._common_cast(operands)
        cast = Cast.ANY if equality and cast is Cast.TEXT else cast
        bound = [self.bind(operand, cast) for operand in operands]
        if cast is Cast.TIME:  # DuckDB 1.2 would take a date for midnight in UTC.
            return [
                self._wrap_sql("CAST(", each, " AS TIMESTAMP)") if self._sql_type(each) == "DATE" else each
                for each in bound
            ]
        if cast is not Cast.NUMBER:
            return bound
        # Arithmetic can make a NaN of its own.
        return [
            each
            if operand["type"] in ("COLUMN_REF", "VALUE_CONSTANT") or self._sql_type(each) != "DOUBLE"
            else self._wrap_sql("nullif(", each, ", CAST('NaN' AS DOUBLE))")
            for operand, each in zip(operands, bound)
        ]

    def _common_cast(self, operands: list[Node]) -> Cast | None:
        """Returns the type of the literals among the operands, or else the type that the columns hold."""
        in_turn = sorted(operands, key=lambda operand: operand["type"] == "COLUMN_REF")
        casts = [cast_of_type(self._sql_type(self.bind(operand))) for operand in in_turn]
        cast = next(filter(None, casts), None)
        return Cast.TIME if cast is Cast.TEXT and Cast.TIME in casts else cast

    def _bind_in(self, node: Node) -> Node:
        """Binds IN with one test for each type among the choices, so that `in (8, 'auto')` works."""
        subject, *choices = node["children"]
        groups: dict[Cast | None, list[Node]] = {}
        for choice in choices:
            groups.setdefault(cast_of_type(self._sql_type(self.bind(choice))), []).append(choice)
        tests = [
            {**node, "children": self._bind_comparands([subject, *group], True)} for group in groups.values()
        ]
        if len(tests) == 1:
            return tests[0]
        found = " OR ".join(
            f"({self._sandbox.text({**test, 'type': 'COMPARE_IN'})}) IS TRUE" for test in tests
        )
        known = f"({self._sandbox.text(self.bind(subject, Cast.KNOWN))}) IS NOT NULL"
        return self._sandbox.parse(
            f"CASE WHEN {known} THEN {'' if node['type'] == 'COMPARE_IN' else 'NOT'} ({found}) END"
        )

    def _sql_type(self, bound: Node) -> str:
        return self._sandbox.type_of(bound, self._table)

    def _wrap_sql(self, before: str, bound: Node, after: str) -> Node:
        """Returns the parsed expression with SQL text put around it."""
        return self._sandbox.parse(before + self._sandbox.text(bound) + after)


def _map_operands(node: Node, change: Callable[[Node], Node]) -> Node:
    """Replaces the expressions just below a node, under whatever keys this version of DuckDB has them."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(changed, value))
        if not isinstance(value, dict) or value.get("class") == "TYPE":
            return value
        return change(value) if "class" in value else _map_operands(value, change)

    return {key: changed(value) for key, value in node.items()}


def _operands(node: Node) -> list[Node]:
    """Returns the expressions just below a node of the SQL syntax tree."""
    found: list[Node] = []

    def note(operand: Node) -> Node:
        found.append(operand)
        return operand

    _map_operands(node, note)
    return found


def _is_text_list_column(node: Node) -> bool:
    return _column_name(node) in ("tags", "artifacts", "unseen")


def _column_name(node: Node) -> str:
    return ".".join(node.get("column_names", ())).lower()


def _operand_cast(node: Node) -> Cast | None:
    """Returns the cast that an SQL operator or function needs of its operands, if any."""
    if node["class"] == "CONJUNCTION" or node["type"] == "OPERATOR_NOT":
        return Cast.TRUTH
    if node["type"] in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
        return Cast.KNOWN
    function = str(node.get("function_name", node["type"])).lower()
    return Cast.LIST if function.startswith(_LIST_FUNCTION_PREFIXES) else _ARGUMENT_CASTS.get(function)
