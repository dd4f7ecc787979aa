"""Columns as a Parquet file, for Spark, Trino and the like."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import duckdb

from lineage.errors import LineageError
from lineage.query.table.columns import common_type
from lineage.query.table.display import iso_time
from lineage.query.table.fields import field_of
from lineage.query.table.sql.sandbox import OFFLINE, literal, well_formed
from lineage.values import as_text

_TYPES = {"integer": "BIGINT", "float": "DOUBLE", "truth": "BOOLEAN", "other": "VARCHAR"}
_ROWS_PER_GROUP = 20_000


def parquet_bytes(columns: dict[str, list[Any]]) -> bytes:
    """Encodes the columns as Parquet. One of mixed types becomes text.

    Names that differ only in case are numbered, since Spark ignores case.
    """
    typed = [_sql_type_and_values(name, values) for name, values in columns.items()]
    keys = [f"c{number}" for number in range(len(typed))]
    shapes = ", ".join(f"{key}: '{sql_type}'" for key, (sql_type, _) in zip(keys, typed))
    names = ", ".join(f"{key} AS {name}" for key, name in zip(keys, _unique_quoted_column_names(columns)))
    with tempfile.TemporaryDirectory(prefix="mindlineage-") as folder:
        source, target = Path(folder, "rows.json"), Path(folder, "rows.parquet")
        longest = 0
        with open(source, "w", encoding="utf-8", errors="replace") as file:
            for values in zip(*(values for _, values in typed)):
                row = {key: value for key, value in zip(keys, values) if value is not None}
                longest = max(longest, file.write(json.dumps(row, ensure_ascii=False) + "\n"))
        limit = 4 * longest + 2**20
        options = f"format = 'newline_delimited', columns = {{{shapes}}}, maximum_object_size = {limit}"
        try:
            with duckdb.connect(config={**OFFLINE, "temp_directory": folder}) as connection:
                connection.execute(
                    f"SET enable_progress_bar = false; "
                    f"COPY (SELECT {names} FROM read_json({literal(str(source))}, {options})) "
                    f"TO {literal(str(target))} (FORMAT parquet, ROW_GROUP_SIZE {_ROWS_PER_GROUP})"
                )
        except duckdb.Error as error:
            raise LineageError(f"cannot write Parquet: {str(error).splitlines()[0]}") from error
        return target.read_bytes()


def _sql_type_and_values(name: str, values: list[Any]) -> tuple[str, Iterable[Any]]:
    if field_of(name).time:
        return "TIMESTAMPTZ", map(iso_time, values)
    kind = common_type(values)
    return _TYPES[kind], (value if value is None or kind != "other" else as_text(value) for value in values)


def _unique_quoted_column_names(names: Iterable[str]) -> list[str]:
    taken: dict[str, str] = {}
    for name in names:
        unique = plain = well_formed(name).replace("\0", "\\x00")
        number = 1
        while unique.lower() in taken:
            number += 1
            unique = f"{plain}_{number}"
        taken[unique.lower()] = '"' + unique.replace('"', '""') + '"'
    return list(taken.values())
