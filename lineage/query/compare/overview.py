"""The columns that a table shows when none are named."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from lineage.query.compare.comparable import all_same
from lineage.query.table.fields import FIELDS, LEADING, Group, field_of, only_repeats
from lineage.query.table.metrics import Columns, is_number
from lineage.values import as_text

_LEADING_METRICS = 2
_LONG_TEXT_LENGTH = 24
_LIVE = sorted((field.name for field in FIELDS if field.live), key=lambda name: not field_of(name).leads)


def default_columns(columns: Columns, criteria: Sequence[str]) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yields names with their values: the `criteria`, the main results, and then the columns that differ.

    Where there are both trainings and steps, the trainings choose all but `kind` and `status`.
    """
    kinds = columns["kind"]
    is_counted = [kind != "step" for kind in kinds] if set(kinds) != {"step"} else [True] * len(kinds)

    def counted(values: Sequence[Any]) -> list[Any]:
        return list(itertools.compress(values, is_counted))

    asked = dict.fromkeys(["run", *["kind"] * ("step" in kinds), *criteria])
    for name in asked:
        yield name, columns[name]
    metrics = _metric_columns(columns, criteria, counted)
    # How well the runs did is worth seeing even where they all did equally well.
    always = _leading_metrics({name: counted(values) for name, values in metrics.items()})
    if not {"running", "silent"}.isdisjoint(columns["status"]):
        always = ["status", *always[:1], *_LIVE, *always[1:]]
    long = []
    for name in dict.fromkeys(["status", *always, *LEADING, *metrics, *by_interest(columns)]):
        if name in asked or name not in columns:
            continue
        values = metrics.get(name) or columns[name]
        if name not in always and only_repeats(name, columns.__getitem__):
            continue
        own = values if name == "status" or field_of(name).remark else counted(values)
        steady = len(own) == 1 or name in always or name == "planned_epochs" or field_of(name).remark
        if not all_same(own) or (steady and own[0] not in (None, [])):
            if name not in LEADING and any(map(_is_long_text, values)):
                long.append((name, values))
            else:
                yield name, values
    yield from long


def _leading_metrics(metrics: Columns) -> list[str]:
    """Returns the first few metrics that most runs have, or else the first metric."""
    common = [name for name, values in metrics.items() if _count_numbers(values) * 2 > len(values)]
    return common[:_LEADING_METRICS] or list(metrics)[:1]


def by_interest(names: Iterable[str]) -> list[str]:
    """Sorts the columns that a table may show beside the metrics: tags and notes, user values, the rest."""
    fields = {name: field_of(name) for name in names}
    shown = [
        name
        for name, field in fields.items()
        # A pipeline's parameters say more than its long outline.
        if field.in_overviews and field.name != "metrics" and name != "pipeline"
    ]
    ranks = {Group.USER: 1, Group.RUN: 3}
    return sorted(shown, key=lambda name: 0 if fields[name].remark else ranks.get(fields[name].group, 2))


def _metric_columns(
    columns: Columns, criteria: Sequence[str], counted: Callable[[Sequence[Any]], list[Any]]
) -> dict[str, Sequence[Any]]:
    """Returns the metrics, the commonest first. `accuracy` and `Accuracy` merge if no run has both."""
    found = {name: columns[name] for name in columns if name.startswith("metrics.")}
    metrics: dict[str, Sequence[Any]] = {}
    spellings: dict[str, str] = {}
    for name in sorted(found, key=lambda name: -_count_numbers(counted(found[name]))):
        values, usual = found[name], spellings.setdefault(name.casefold(), name)
        pairs = list(zip(metrics.get(usual, ()), values))
        if pairs and {name, usual}.isdisjoint(criteria) and all(None in pair for pair in pairs):
            metrics[usual] = [value if held is None else held for held, value in pairs]
        else:
            metrics[name] = values
    return metrics


def _is_long_text(value: Any) -> bool:
    return isinstance(value, (str, list)) and len(as_text(value)) > _LONG_TEXT_LENGTH


def _count_numbers(values: Sequence[Any]) -> int:
    return sum(map(is_number, values))
