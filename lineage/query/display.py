"""Values as people read them."""

from __future__ import annotations

import datetime
import math
from typing import Any

from lineage.query.fields import Shown, field_of
from lineage.values import as_text

_LAST_SECOND = 9e9  # pandas counts no further than the year 2262.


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
    return "" if value is None else as_text(value)


def cell(column: str, value: Any) -> str:
    """Short enough for a table: numbers are rounded, and digests cut."""
    if type(value) is float and math.isfinite(value) and field_of(column).shown is Shown.PLAIN:
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    text = in_full(column, value)
    return text[: len("sha256:") + 12] if text.startswith("sha256:") else text
