"""What `ls` prints of runs or of groups, in each format."""

from __future__ import annotations

import csv
import functools
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lineage.commands.render import tables
from lineage.commands.render.grid import PIPE_WIDTH, terminal_width
from lineage.commands.render.output import dumps, inert, write_bytes, write_lines
from lineage.commands.render.tables import Columns
from lineage.errors import LineageError
from lineage.query.compare.overview import default_columns
from lineage.query.compare.selection import Selection, columns_in, filled_columns
from lineage.query.table.columns import UnknownColumnError, resolve
from lineage.query.table.display import iso_time
from lineage.query.table.fields import LISTED_KEYS, NESTED, field_of
from lineage.query.table.metrics import is_metric
from lineage.values import as_text

if TYPE_CHECKING:
    from lineage.query.compare.groups import Groups

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_BETWEEN_TABS_AND_NEWLINES = re.compile("[^\t\n]+")


def write_data(
    found: Selection | Groups, asked: list[str], output_format: str, path: str | None, *, ids: bool
) -> None:
    """Writes JSON, CSV or Parquet. `ids` adds each run's id to the usual keys of the JSON."""
    if output_format == "json":
        write_lines(_json_lines(_json_rows(found, asked, ids), len(found)), path, for_people=False)
    elif output_format == "csv":
        write_lines(csv_lines(_all_columns(found, asked)), path, for_people=False)
    else:
        from lineage.query.table.sql.parquet import parquet_bytes

        write_bytes([parquet_bytes({name: list(each) for name, each in _all_columns(found, asked)})], path)


def listing_lines(
    found: Selection | Groups,
    asked: list[str],
    output_format: str,
    *,
    to_file: bool,
    titles: Mapping[str, str],
    decimals: Mapping[str, int],
) -> tuple[Iterable[str], bool]:
    """Returns a table for people, and whether columns were left out for lack of room."""
    if not len(found):
        return (), False
    is_fitted, style = output_format == "table" and not asked, tables.Style()
    columns, place = _table_columns(found, asked, named=is_fitted)
    if titles or decimals:
        columns = list(columns)
        style = _resolve_style([name for name, _ in columns], titles, decimals)
    if is_fitted:
        width = None if to_file else terminal_width()
        room = width or PIPE_WIDTH
        return tables.fitted_lines(columns, room, cut_names=bool(width), style=style, place=place)
    columns = sorted(columns, key=lambda column: place(column[0]))
    if output_format == "latex":
        kinds = found.column("kind") if isinstance(found, Selection) else []
        steps = {row for row, kind in enumerate(kinds) if kind == "step"}
        directions = {name: not descending for name, descending in found.order}
        return tables.latex_lines(columns, directions, style, steps if len(steps) < len(kinds) else ()), False
    lines_of = tables.markdown_lines if output_format == "markdown" else tables.table_lines
    return lines_of(columns, style), False


def _resolve_style(shown: list[str], titles: Mapping[str, str], decimals: Mapping[str, int]) -> tables.Style:
    """Resolves --rename and --round to columns. A bare --round is for results, not for hyperparameters."""

    def column(name: str) -> str:
        try:
            return resolve(name, shown)
        except UnknownColumnError:
            raise LineageError(f"the table has no column {name}; it has {', '.join(shown)}") from None

    results = [name for name in shown if is_metric(name) or field_of(name).name in ("losses", "device_hours")]
    usual = dict.fromkeys(results, decimals[""]) if "" in decimals else {}
    own = {column(name): count for name, count in decimals.items() if name}
    return tables.Style({column(name): title for name, title in titles.items()}, {**usual, **own})


def _table_columns(
    found: Selection | Groups, asked: list[str], *, named: bool
) -> tuple[Columns, Callable[[str], int]]:
    """Returns the columns, the most important first, and a sort key for their places in a row."""
    if not isinstance(found, Selection):
        from lineage.query.compare.groups import place_of, table_of

        return table_of(found, asked, named=named), functools.partial(place_of, found)
    columns = _all_columns(found, asked) if asked else default_columns(columns_in(found), found.criteria)
    return columns, lambda name: 0


def _all_columns(found: Selection | Groups, asked: list[str]) -> Columns:
    if not isinstance(found, Selection):
        from lineage.query.compare.groups import flat_columns

        return flat_columns(found, asked or None).items()
    return [(name, found.column(name)) for name in filled_columns(found, asked or None)]


def _json_rows(found: Selection | Groups, asked: list[str], ids: bool) -> Iterable[dict[str, Any]]:
    if not isinstance(found, Selection):
        return found.rows(asked or None)
    names = [*LISTED_KEYS, "id"] if ids else [*LISTED_KEYS]
    if found and "step" in found.column("kind"):
        names.append("kind")
    if asked:
        every = [
            each for name in asked for each in ([name] if name in NESTED else filled_columns(found, [name]))
        ]
        names = list(dict.fromkeys(["run", *every]))
    return (dict(zip(names, values)) for values in zip(*map(found.column, names)))


def _json_lines(documents: Iterable[dict[str, Any]], count: int) -> Iterator[str]:
    """Yields a JSON array with one row on each line."""
    yield "[" if count else "[]"
    for number, document in enumerate(documents, 1):
        yield f"  {dumps(document)}" + ("," if number < count else "\n]")


def csv_lines(columns: Columns) -> Iterator[str]:
    """Yields the columns as CSV, in which no text can act as a formula."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    for row in zip(*[map(_csv_cell, [name, *_with_iso_times(name, values)]) for name, values in columns]):
        writer.writerow(row)
        yield buffer.getvalue()[:-1]
        buffer.seek(0)
        buffer.truncate()


def _with_iso_times(name: str, values: Sequence[Any]) -> Sequence[Any]:
    return [iso_time(value) for value in values] if field_of(name).time else values


def _csv_cell(value: Any) -> Any:
    if value is None or type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    return _spreadsheet_safe(as_text(value))  # A spreadsheet would take even -Infinity for a formula.


@functools.lru_cache(maxsize=4096)
def _spreadsheet_safe(text: str) -> str:
    safe = _BETWEEN_TABS_AND_NEWLINES.sub(lambda found: inert(found[0]), text)
    return f"'{safe}" if _FORMULA.match(text) else safe
