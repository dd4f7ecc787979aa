"""Formatting values for people to read."""

from __future__ import annotations

import datetime
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lineage.notebook import table_html
from lineage.query.table.fields import Shown, field_of
from lineage.run import Values
from lineage.values import as_text, flatten

_LAST_SECOND = 9e9  # pandas counts no further than the year 2262.
_DIGEST = re.compile(r"(sha256:[0-9a-f]{12})[0-9a-f]+")
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")
_MOST_METRICS = 4
MAX_NOTEBOOK_COLUMNS = 12


class Spread(NamedTuple):
    """The mean and deviation of the `n` finite numbers that a group of `runs` has in a column."""

    mean: float
    std: float | None
    """The sample's standard deviation. None for a single number."""
    n: int
    runs: int

    def text(self, decimals: int | None = None) -> str:
        """Formats it as `mean ± std`, with `n` if some runs have no number."""
        if decimals is not None:
            text = " ± ".join(f"{each:.{decimals}f}" for each in (self.mean, self.std) if each is not None)
        elif self.std is None:
            text = cell("", self.mean)
        elif 1e-3 <= abs(self.mean) < 1e9:
            decimals = max(0, 3 - math.floor(math.log10(abs(self.mean))))
            if 0 < self.std < 10**-decimals:
                decimals = min(-math.floor(math.log10(self.std)), decimals + 3)
            text = f"{self.mean:.{decimals}f} ± {self.std:.{decimals}f}"
        else:
            text = f"{self.mean:.4g} ± {self.std:.2g}"
        return text if self.n == self.runs else f"{text} (n={self.n})"

    def __str__(self) -> str:
        return self.text()


def is_time(seconds: Any) -> bool:
    """Tells whether the value is a number of Unix seconds that pandas can hold."""
    return type(seconds) in (int, float) and 0 <= seconds < _LAST_SECOND


def moment(seconds: Any) -> datetime.datetime | None:
    """Converts Unix seconds to a UTC datetime, or returns None for any other value."""
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc) if is_time(seconds) else None


def iso_time(seconds: Any) -> str | None:
    """Formats Unix seconds as ISO 8601 in UTC, or returns None for any other value."""
    when = moment(seconds)
    return when.isoformat(timespec="milliseconds").replace("+00:00", "Z") if when else None


def local_time(seconds: Any) -> str:
    """Formats Unix seconds in local time, or returns an empty text for any other value."""
    when = moment(seconds)
    return f"{when.astimezone():%Y-%m-%d %H:%M:%S}" if when else ""


def in_full(column: str, value: Any) -> str:
    """Formats a value without rounding it. Returns an empty text if it is unknown."""
    shown = field_of(column).shown
    if shown is Shown.TIME:
        return local_time(value)
    if shown is Shown.DURATION and is_time(value):
        return str(datetime.timedelta(seconds=round(value))) if value >= 60 else f"{value:.1f} s"
    if column == "tags" and value:
        return ", ".join(value)
    return "" if value is None else as_text(value)


def cell(column: str, value: Any) -> str:
    """Formats a value for a table: numbers are rounded, and digests cut."""
    if type(value) is float and math.isfinite(value) and field_of(column).shown is Shown.PLAIN:
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    if type(value) is int and field_of(column).shown is Shown.BYTES:
        return size_text(value)
    return _DIGEST.sub(r"\1", in_full(column, value))


def size_text(size: int) -> str:
    """Formats a number of bytes: `1.5 MiB`."""
    power = min(max(size.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{size / 1024**power:.1f} {_UNITS[power]}" if power and size < 2**70 else f"{size} B"


def table_cell(column: str, value: Any, decimals: int | None = None) -> str:
    """Formats a value or a `Spread` for a table, with `-` for an unknown one."""
    if value is None or (column == "tags" and not value):
        return "-"
    if type(value) is Spread:
        return value.text(decimals)
    if decimals is not None and type(value) in (int, float) and abs(value) < 1e15:
        return f"{value:.{decimals}f}"
    return cell(column, value)


def scores_text(metrics: Values) -> str:
    """Returns the first few metrics with their values."""
    scores = flatten(metrics)
    texts = [
        f"{name} {cell('metrics', value)}"
        for name, value in scores.items()
        if not isinstance(value, (list, dict))
    ][:_MOST_METRICS]
    return ", ".join(texts + ["..."] * (len(scores) > len(texts)))


def columns_html(columns: Iterable[tuple[str, Sequence[Any]]], caption: str) -> str:
    """Renders the first columns as a table for Jupyter."""
    shown = dict(itertools.islice(columns, MAX_NOTEBOOK_COLUMNS))
    cells = [[table_cell(name, value) for value in values] for name, values in shown.items()]
    return table_html(list(shown), zip(*cells), caption)
