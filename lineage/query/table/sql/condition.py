"""Which runs meet an SQL condition."""

from __future__ import annotations

import contextlib
import json
import math
from typing import Any

import duckdb
import msgspec

from lineage.errors import LineageError
from lineage.query.table.columns import UnknownColumnError, resolve_parts, spelled
from lineage.query.table.fields import field_of
from lineage.query.table.index.table import Table
from lineage.query.table.sql.binding import Binder, Cast, default_cast, projection
from lineage.query.table.sql.sandbox import Sandbox, literal, well_formed

_SCALAR_CASTS = (Cast.NUMBER, Cast.TEXT, Cast.ANY)


def matching(condition: str, table: Table) -> tuple[list[int], list[str]]:
    """Returns the positions of the runs for which the condition is true, and the columns that it names."""
    with contextlib.closing(Sandbox()) as sandbox:
        try:
            query = _Query(sandbox, table)
            return query.positions(well_formed(condition)), query.columns
        except UnknownColumnError as error:
            hint = " (text takes 'single quotes')" if "did you mean" not in str(error) else ""
            raise UnknownColumnError(f"{error}{hint}") from None
        except (LineageError, duckdb.Error, RecursionError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
            raise LineageError(f"cannot use the condition `{condition}`: {cause.splitlines()[0]}") from None


def _are_floats(values: list[Any]) -> bool:
    """Tells whether all known values are floats, and none is infinite."""
    return {float, type(None)}.issuperset(map(type, values)) and {math.inf, -math.inf}.isdisjoint(values)


class _Query:
    def __init__(self, sandbox: Sandbox, table: Table) -> None:
        self._sandbox, self._table = sandbox, table
        self._aliases: dict[tuple[str, Cast], str] = {}

    @property
    def columns(self) -> list[str]:
        return [column for column, _ in self._aliases]

    def positions(self, condition: str) -> list[int]:
        sandbox = self._sandbox
        # Types are worked out on an empty table, and only the casts that stay in the condition are loaded.
        sandbox.run("CREATE TABLE shapes (position BIGINT)")
        bound = Binder(sandbox, self._declare_column, "shapes").bind(sandbox.parse(condition), Cast.TRUTH)
        if sandbox.type_of(bound, "shapes") not in ("BOOLEAN", '"NULL"'):
            raise LineageError("it is neither true nor false; compare it with something")
        text = sandbox.text(bound)
        selects, contents = [f"unnest(range({len(self._table)})) AS position"], []
        for (column, cast), alias in self._aliases.items():
            if alias in text:
                values = self._table.column(column)
                sql_type, keep = projection(values, cast)
                items = f"unnest(from_json(?, {literal(json.dumps([sql_type]))}))"
                selects.append(f"{'to_timestamp' if cast is Cast.TIME else ''}({items}) AS {alias}")
                if cast is Cast.NUMBER and sql_type == "DOUBLE" and _are_floats(values):
                    contents.append(msgspec.json.encode(values).decode())  # It writes NaN as null.
                else:
                    contents.append(well_formed(json.dumps(list(map(keep, values)), ensure_ascii=False)))
        sql = f"SELECT list(position) FROM (SELECT {', '.join(selects)}) WHERE {text}"
        return sandbox.run(sql, *contents)[0][0] or []

    def _declare_column(self, parts: list[str], cast: Cast | None) -> str:
        """Adds a column with this cast to the empty table `shapes`, and returns its alias there."""
        column = resolve_parts(parts, self._table.columns)
        values = self._table.column(column)
        if field_of(column).time and cast in (None, Cast.SPELLED):
            cast = Cast.TIME
        elif cast is None or (cast is Cast.LIST and list not in map(type, values) and any(values)):
            cast = default_cast(values)
        if cast is Cast.TIME and not self._sandbox.has_local_time:
            raise LineageError("no known time zone has your clock's offset; set TZ to a zone's name")
        if cast in _SCALAR_CASTS and any(values) and {list, type(None)}.issuperset(map(type, values)):
            raise LineageError(
                f"{column} is a list; ask for an item with list_contains({spelled(column)}, ...)"
            )
        if cast is Cast.TRUTH and bool not in map(type, values) and values.count(None) < len(values):
            raise LineageError(f"{column} is neither true nor false in any run; compare it with a value")
        if (column, cast) not in self._aliases:
            alias = self._aliases[column, cast] = f"column_{len(self._aliases)}_"
            sql_type = "TIMESTAMPTZ" if cast is Cast.TIME else projection(values, cast)[0]
            self._sandbox.run(f"ALTER TABLE shapes ADD COLUMN {alias} {sql_type}")
        return self._aliases[column, cast]
