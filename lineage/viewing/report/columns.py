"""The runs' fields as the page's columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from lineage.errors import LineageError
from lineage.query.display import moment
from lineage.query.fields import Field, field_of, in_field_order
from lineage.query.importance.metrics import Columns
from lineage.query.importance.settings import is_setting, with_steps
from lineage.query.rows import row_of
from lineage.run import Run
from lineage.viewing.report.codebook import Codebook

MAX_CELLS = 10_000_000
_OBVIOUS_FAMILIES = ("metrics", "user", "pipeline", "optimizer_settings")


def columns_of(runs: Sequence[Run]) -> Columns:
    rows = list(map(row_of, runs))
    names = in_field_order(set().union(*rows))
    if len(rows) * len(names) > MAX_CELLS:
        raise LineageError(
            f"{len(rows):,} runs with {len(names):,} columns are more than the {MAX_CELLS:,} cells that a "
            "report holds; choose fewer runs with --where"
        )
    return with_steps({name: [row.get(name) for row in rows] for name in names})


def pack_columns(columns: Columns) -> list[dict[str, Any]]:
    labels = _labels(list(columns))
    return [_packed(name, labels[name], values) for name, values in columns.items()]


def _packed(name: str, label: str, values: Sequence[Any]) -> dict[str, Any]:
    field, book = field_of(name), Codebook()
    codes = list(map(book.code, values))
    return {
        "name": name,
        "label": label,
        "field": field.name,
        "group": field.group.value,
        "isSetting": is_setting(name),
        "isIncidental": field.incidental,
        "values": _readable(field, book.values),
        "codes": codes if len(set(codes)) > 1 else codes[0],
    }


def _labels(names: list[str]) -> dict[str, str]:
    """`accuracy` for `metrics.accuracy`, unless another column would then look the same."""
    short = {
        name: name.partition(".")[2] if field_of(name).name in _OBVIOUS_FAMILIES else "" for name in names
    }
    uses = Counter([*short.values(), *names])
    return {name: label if label.strip() and uses[label] == 1 else name for name, label in short.items()}


def _readable(field: Field, values: list[Any]) -> list[Any]:
    if field.time:  # In UTC, because the page is read in other places than it was written.
        return [f"{when:%Y-%m-%d %H:%M:%S} UTC" if (when := moment(each)) else each for each in values]
    if field.name == "duration":
        return [round(each, 3) if isinstance(each, float) else each for each in values]
    return values
