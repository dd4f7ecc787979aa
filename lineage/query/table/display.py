"""Values as people read them."""

from __future__ import annotations

import datetime
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lineage.notebook import table_html
from lineage.query.table.fields import Shown, field_of
from lineage.values import as_text

_LAST_SECOND = 9e9  # pandas counts no further than the year 2262.


_WIDEST_IN_A_NOTEBOOK = 12


class Spread(NamedTuple):
    """Of the finite numbers that a group of runs has in a column."""

    mean: float
    std: float | None
    """The sample's standard deviation. None for a single number."""
    n: int
    runs: int

    def __str__(self) -> str:
        if self.std is None:
            text = cell("", self.mean)
        elif 1e-3 <= abs(self.mean) < 1e9:
            decimals = max(0, 3 - math.floor(math.log10(abs(self.mean))))
            if 0 < self.std < 10**-decimals:
                decimals = min(-math.floor(math.log10(self.std)), decimals + 3)
            text = f"{self.mean:.{decimals}f} ± {self.std:.{decimals}f}"
        else:
            text = f"{self.mean:.4g} ± {self.std:.2g}"
        return text if self.n == self.runs else f"{text} (n={self.n})"


def is_time(seconds: Any) -> bool:
    return type(seconds) in (int, float) and 0 <= seconds < _LAST_SECOND


def moment(seconds: Any) -> datetime.datetime | None:
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc) if is_time(seconds) else None


def iso_time(seconds: Any) -> str | None:
    when = moment(seconds)
    return when.isoformat(timespec="milliseconds").replace("+00:00", "Z") if when else None


def local_time(seconds: Any) -> str:
    when = moment(seconds)
    return f"{when.astimezone():%Y-%m-%d %H:%M:%S}" if when else ""


def in_full(column: str, value: Any) -> str:
    """Empty if unknown."""
    shown = field_of(column).shown
    if shown is Shown.TIME:
        return local_time(value)
    if shown is Shown.DURATION and is_time(value):
        return str(datetime.timedelta(seconds=round(value))) if value >= 60 else f"{value:.1f} s"
    if column == "tags" and value:
        return ", ".join(value)
    return "" if value is None else as_text(value)


def cell(column: str, value: Any) -> str:
    """Short enough for a table: numbers are rounded, and digests cut."""
    if type(value) is float and math.isfinite(value) and field_of(column).shown is Shown.PLAIN:
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    text = in_full(column, value)
    return text[: len("sha256:") + 12] if text.startswith("sha256:") else text


def table_cell(column: str, value: Any) -> str:
    if value is None or (column == "tags" and not value):
        return "-"
    if type(value) is Spread:
        return str(value)
    return cell(column, value)


def columns_html(columns: Iterable[tuple[str, Sequence[Any]]], caption: str) -> str:
    """The first columns, as a table for Jupyter."""
    shown = dict(itertools.islice(columns, _WIDEST_IN_A_NOTEBOOK))
    cells = [[table_cell(name, value) for value in values] for name, values in shown.items()]
    return table_html(list(shown), zip(*cells), caption)
