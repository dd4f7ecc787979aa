"""Which columns say most about some runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lineage.query.comparing.equality import all_same
from lineage.query.fields import Group, field_of
from lineage.query.selection import Selection
from lineage.values import as_text

_LEADING_METRICS = 2
_LONG = 24
_ESSENTIAL = ("loss", "learning_rate", "optimizer", "network", "batch_size", "epoch")
# These follow from other columns, or are too long to take in.
_PASSED_OVER = ("steps", "samples", "model_size", "global_batch_size", "pipeline")


def telling_columns(selection: Selection) -> Iterator[tuple[str, list[Any]]]:
    """With their values, the most telling first: those asked about, the main results, and what differs."""
    asked = dict.fromkeys(["run", *selection.criteria])
    for name in asked:
        yield name, selection.column(name)
    metrics = _metrics(selection)
    # How well the runs did is worth seeing even where they all did equally well.
    leading = [name for name, values in metrics.items() if _numbers(values) * 2 > len(values)]
    leading = leading[:_LEADING_METRICS] or list(metrics)[:1]
    long = []
    for name in dict.fromkeys(["status", *leading, *_ESSENTIAL, *metrics, *_others(selection)]):
        if name not in asked:
            values = metrics.get(name) or selection.column(name)
            if not all_same(values) or (values[0] is not None and (len(values) == 1 or name in leading)):
                if name not in _ESSENTIAL and any(map(_is_long, values)):
                    long.append((name, values))
                else:
                    yield name, values
    yield from long


def _metrics(selection: Selection) -> dict[str, list[Any]]:
    """The fullest first. One script's `accuracy` and another's `Accuracy` may share a column."""
    found = {name: selection.column(name) for name in selection.expand("metrics")[1:]}
    metrics: dict[str, list[Any]] = {}
    spellings: dict[str, str] = {}
    for name in sorted(found, key=lambda name: -_numbers(found[name])):
        values, usual = found[name], spellings.setdefault(name.casefold(), name)
        pairs = list(zip(metrics.get(usual, ()), values))
        if pairs and {name, usual}.isdisjoint(selection.criteria) and all(None in pair for pair in pairs):
            metrics[usual] = [value if held is None else held for held, value in pairs]
        else:
            metrics[name] = values
    return metrics


def _is_long(value: Any) -> bool:
    return isinstance(value, (str, list)) and len(as_text(value)) > _LONG


def _numbers(values: list[Any]) -> int:
    return sum(type(value) in (int, float) for value in values)


def _others(selection: Selection) -> list[str]:
    names = [
        name
        for name in selection.columns
        if not ((field := field_of(name)).opaque or field.incidental or name in _PASSED_OVER)
        and field.name not in ("metrics", "valid_pipeline")
    ]
    return sorted(names, key=lambda name: (field_of(name).group is not Group.USER, name == "synthetic"))
