"""A DuckDB in memory that can reach no file and no network, and its parser."""

from __future__ import annotations

import json
from typing import Any

import duckdb

from lineage.errors import LineageError
from lineage.query.table.sql.time_zone import set_local_zone

Node = dict[str, Any]
"""Part of a syntax tree. Its shape varies between versions, so we look at little of it and build none."""

OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


class Sandbox:
    def __init__(self) -> None:
        self._connection = duckdb.connect(
            config={**OFFLINE, "threads": 1, "memory_limit": "512MB", "temp_directory": ""}
        )
        self.run("SET enable_progress_bar = false; SET enable_external_access = false")
        self.has_local_time = set_local_zone(self._connection)
        self.run("SET python_enable_replacements = false; SET lock_configuration = true")
        self._types: dict[str, str] = {}
        self._template = self._syntax_tree("SELECT 1 WHERE true")

    def close(self) -> None:
        self._connection.close()

    def run(self, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
        """Executes SQL, and returns all its rows."""
        return self._connection.execute(sql, parameters or None).fetchall()

    def parse(self, expression: str) -> Node:
        """Parses one expression. Raises `LineageError` for bad syntax, or if anything follows it."""
        tree = self._syntax_tree(f"SELECT 1 WHERE {expression}")
        if tree["error"]:
            raise LineageError(tree["error_message"])
        found: Node | None = tree["statements"][0]["node"].get("where_clause")
        if not found or self._select_where(found) != tree:
            raise LineageError("it must be one condition, with no clause or statement after it")
        return found

    def text(self, expression: Node) -> str:
        """Returns the SQL of a parsed expression."""
        [(sql,)] = self.run(
            "SELECT json_deserialize_sql(?::JSON)", json.dumps(self._select_where(expression))
        )
        return str(sql).partition(" WHERE ")[2]

    def type_of(self, expression: Node, table: str) -> str:
        """Returns the SQL type that the expression has over the table."""
        sql = f"SELECT {self.text(expression)} FROM {table}"
        if sql not in self._types:
            self._types[sql] = str(self._connection.sql(sql).types[0])
        return self._types[sql]

    def _syntax_tree(self, sql: str) -> Node:
        tree: Node = json.loads(self.run("SELECT json_serialize_sql(?::VARCHAR)", sql)[0][0])
        return tree

    def _select_where(self, expression: Node) -> Node:
        """Returns the syntax tree of `SELECT 1 WHERE expression`."""
        [statement] = self._template["statements"]
        node = {**statement["node"], "where_clause": expression}
        return {**self._template, "statements": [{**statement, "node": node}]}


def literal(text: str) -> str:
    """Quotes a text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def well_formed(text: str) -> str:
    """Replaces the bytes that are not UTF-8, which folder names may hold and DuckDB refuses."""
    return text.encode("utf-8", "replace").decode()
