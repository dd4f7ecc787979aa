"""Which columns say most about some runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lineage.query.comparing.equality import all_same
from lineage.query.fields import Group, field_of
from lineage.query.selection import Selection

_FIRST_METRICS = 2
_ESSENTIAL = ("loss", "learning_rate", "optimizer", "network", "batch_size", "epoch")
# These follow from other columns, or are too long to take in.
_DERIVED = ("steps", "samples", "model_size", "global_batch_size", "pipeline", "valid_pipeline")


def telling_columns(selection: Selection) -> Iterator[tuple[str, list[Any]]]:
    """With their values, the most telling first: those asked about, the main results, and what differs."""
    forced = dict.fromkeys(["run", *selection.criteria])
    for name in forced:
        yield name, selection.column(name)
    alone = len(selection) == 1
    for name in _by_interest(selection):
        if name not in forced:
            values = selection.column(name)
            # How well the runs did is worth seeing even where they all did equally well.
            if not all_same(values) or (values[0] is not None and (alone or name.startswith("metrics."))):
                yield name, values


def _by_interest(selection: Selection) -> list[str]:
    columns = [name for name in selection.columns if not field_of(name).opaque and name not in _DERIVED]
    metrics = [name for name in columns if name.startswith("metrics.")]
    metrics.sort(key=lambda name: -sum(type(value) in (int, float) for value in selection.column(name)))
    first = ["status", *metrics[:_FIRST_METRICS], *_ESSENTIAL]
    rest = [
        name for name in columns if not field_of(name).incidental and field_of(name).name != "valid_pipeline"
    ]
    rest.sort(key=lambda name: field_of(name).group is not Group.USER)
    return list(dict.fromkeys([*first, *rest]))
