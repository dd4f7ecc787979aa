"""Which columns say most about some runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lineage.query.table.comparable import all_same
from lineage.query.table.fields import FIELDS, LEADING, Group, field_of, only_repeats
from lineage.query.table.metrics import Columns, is_number
from lineage.values import as_text

_LEADING_METRICS = 2
_LONG = 24
_LIVE = sorted((field.name for field in FIELDS if field.live), key=lambda name: not field_of(name).leads)


def telling_columns(columns: Columns, criteria: Sequence[str]) -> Iterator[tuple[str, Sequence[Any]]]:
    """With their values, the most telling first: those asked about, the main results, and what differs."""
    asked = dict.fromkeys(["run", *criteria])
    for name in asked:
        yield name, columns[name]
    metrics = _metrics(columns, criteria)
    # How well the runs did is worth seeing even where they all did equally well.
    always = leading_metrics(metrics)
    if not {"running", "silent"}.isdisjoint(columns["status"]):
        always = ["status", *always[:1], *_LIVE, *always[1:]]
    long = []
    for name in dict.fromkeys(["status", *always, *LEADING, *metrics, *by_interest(columns)]):
        if name in asked or name not in columns:
            continue
        values = metrics.get(name) or columns[name]
        if name not in always and only_repeats(name, columns.__getitem__):
            continue
        steady = len(values) == 1 or name in always or name == "planned_epochs" or field_of(name).remark
        if not all_same(values) or (steady and values[0] not in (None, [])):
            if name not in LEADING and any(map(_is_long, values)):
                long.append((name, values))
            else:
                yield name, values
    yield from long


def leading_metrics(metrics: Columns) -> list[str]:
    """The first few that most runs have, or else the first."""
    common = [name for name, values in metrics.items() if _numbers(values) * 2 > len(values)]
    return common[:_LEADING_METRICS] or list(metrics)[:1]


def by_interest(names: Iterable[str]) -> list[str]:
    """Those that an overview may show besides the metrics: remarks, the user's values, and the rest."""
    fields = {name: field_of(name) for name in names}
    shown = [
        name
        for name, field in fields.items()
        # A pipeline's parameters say more than its long outline.
        if field.in_overviews and field.name != "metrics" and name != "pipeline"
    ]
    ranks = {Group.USER: 1, Group.RUN: 3}
    return sorted(shown, key=lambda name: 0 if fields[name].remark else ranks.get(fields[name].group, 2))


def _metrics(columns: Columns, criteria: Sequence[str]) -> dict[str, Sequence[Any]]:
    """The fullest first. One script's `accuracy` and another's `Accuracy` may share a column."""
    found = {name: columns[name] for name in columns if name.startswith("metrics.")}
    metrics: dict[str, Sequence[Any]] = {}
    spellings: dict[str, str] = {}
    for name in sorted(found, key=lambda name: -_numbers(found[name])):
        values, usual = found[name], spellings.setdefault(name.casefold(), name)
        pairs = list(zip(metrics.get(usual, ()), values))
        if pairs and {name, usual}.isdisjoint(criteria) and all(None in pair for pair in pairs):
            metrics[usual] = [value if held is None else held for held, value in pairs]
        else:
            metrics[name] = values
    return metrics


def _is_long(value: Any) -> bool:
    return isinstance(value, (str, list)) and len(as_text(value)) > _LONG


def _numbers(values: Sequence[Any]) -> int:
    return sum(map(is_number, values))
