"""A selection for other programs: JSON and CSV."""

from __future__ import annotations

import csv
import functools
import io
import math
import re
from collections.abc import Iterator
from typing import Any

from lineage.commands.render.tables import Columns
from lineage.commands.render.terminal import inert
from lineage.query.display import iso_time
from lineage.query.documents import dumps
from lineage.query.fields import LISTED_KEYS, NESTED, field_of
from lineage.query.selection import Selection
from lineage.values import as_text

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_CONTROL = re.compile("[^\t\n]+")


def json_lines(selection: Selection, asked: list[str]) -> Iterator[str]:
    """One run on each line."""
    names = [*LISTED_KEYS]
    if asked:
        found = [each for name in asked for each in ([name] if name in NESTED else selection.expand([name]))]
        names = list(dict.fromkeys(["run", *found]))
    columns = [selection.column(name) for name in names]
    yield "[" if len(selection) else "[]"
    for number, values in enumerate(zip(*columns), 1):
        yield f"  {dumps(dict(zip(names, values)))}" + ("," if number < len(selection) else "\n]")


def csv_lines(columns: Columns) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    for row in zip(*[map(_csv_cell, [name, *_exported(name, values)]) for name, values in columns]):
        writer.writerow(row)
        yield buffer.getvalue()[:-1]
        buffer.seek(0)
        buffer.truncate()


def _exported(name: str, values: list[Any]) -> list[Any]:
    return [iso_time(value) for value in values] if field_of(name).time else values


def _csv_cell(value: Any) -> Any:
    if value is None or type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    return _csv_text(as_text(value))  # A spreadsheet would take even -Infinity for a formula.


@functools.lru_cache(maxsize=4096)
def _csv_text(text: str) -> str:
    safe = _CONTROL.sub(lambda found: inert(found[0]), text)
    return f"'{safe}" if _FORMULA.match(text) else safe
