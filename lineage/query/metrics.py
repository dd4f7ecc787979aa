"""Which columns can judge runs, and in which direction."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from lineage.errors import LineageError
from lineage.query.columns import resolve

Columns = Mapping[str, Sequence[Any]]
"""For each column, one value for each run."""

_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_COST = re.compile(
    "cer|cost|distance|duration|eer|entropy|err|error|fid|fpr|latency|loss|mae|mape|mse|nll|perplexity|ppl|"
    "rmse|seconds|size|time|wer"
)


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def is_cost(metric: str) -> bool:
    """Whether its name suggests that lower is better."""
    return any(map(_COST.fullmatch, _words(metric)))


def is_metric(column: str) -> bool:
    return column == "loss" or column.startswith("metrics.")


def metrics_in(columns: Columns) -> list[str]:
    """The likeliest to be meant comes first: a metric that many runs have, and an accuracy before others."""
    counts = {name: sum(map(is_number, columns[name])) for name in filter(is_metric, columns)}
    most = max((count for name, count in counts.items() if name != "loss"), default=0)

    def unlikeliness(name: str) -> tuple[bool, bool, bool, int]:
        accuracy = not {"acc", "accuracy"}.isdisjoint(_words(name))
        return counts[name] < most / 2, name == "loss", not accuracy, -counts[name]

    return sorted(filter(counts.get, counts), key=unlikeliness)


def metric_column(typed: str, columns: Collection[str]) -> str:
    """`accuracy` stands for `metrics.accuracy`. Any other column goes by its whole name."""
    short = f"metrics.{typed}"
    if typed not in columns and short.casefold() in map(str.casefold, columns):
        return resolve(short, columns)
    return resolve(typed, columns)


def require_numbers(metric: str, values: Iterable[Any]) -> None:
    if not any(map(is_number, values)):
        raise LineageError(f"none of these runs has a number for {metric}; choose another with --metric")


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
