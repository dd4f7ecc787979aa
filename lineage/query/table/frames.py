"""Columns as a pandas DataFrame."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lineage.errors import MissingExtraError
from lineage.query.table.columns import common_type
from lineage.query.table.display import moment
from lineage.query.table.fields import field_of

try:
    import pandas
except ModuleNotFoundError:
    raise MissingExtraError.of("pandas", "pandas") from None


def data_frame(columns: Mapping[str, list[Any]]) -> Any:
    return pandas.DataFrame({name: _series(name, values) for name, values in columns.items()})


def _series(name: str, values: list[Any]) -> Any:
    """Left to itself, pandas would turn integers with a gap into floats, and round the large ones."""
    if field_of(name).time:
        return pandas.to_datetime(pandas.Series(list(map(moment, values)), dtype=object), utc=True)
    dtype = {"integer": "Int64", "float": "float64", "truth": "boolean"}.get(common_type(values), "object")
    return pandas.Series(values, dtype=dtype)
