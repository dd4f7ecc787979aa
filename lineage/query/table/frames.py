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
    """Builds a DataFrame with nullable dtypes, and with times in UTC."""
    return pandas.DataFrame({name: _typed_series(name, values) for name, values in columns.items()})


def _typed_series(name: str, values: list[Any]) -> Any:
    """Sets the dtype, since pandas would turn integers with a gap into floats, and round large ones."""
    if field_of(name).time:
        return pandas.to_datetime(pandas.Series(list(map(moment, values)), dtype=object), utc=True)
    dtype = {"integer": "Int64", "float": "float64", "truth": "boolean"}.get(common_type(values), "object")
    return pandas.Series(values, dtype=dtype)
