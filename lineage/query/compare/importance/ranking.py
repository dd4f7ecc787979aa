"""Ranking the hyperparameters of the runs in a folder."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError, MissingExtraError
from lineage.query.compare.importance.result import Importance
from lineage.query.compare.seeds import is_seed
from lineage.query.compare.selection import Selection, columns_in, select_runs, warn_if_unfair, without_steps
from lineage.query.table.fields import is_setting, only_repeats
from lineage.query.table.metrics import (
    Columns,
    is_cost,
    metric_column,
    metrics_in,
    require_numbers,
)
from lineage.query.table.rows import peak_rates


def rank_settings(
    directory: StrPath,
    metric: str | None = None,
    *,
    where: str | None = None,
    lower_is_better: bool | None = None,
) -> Importance:
    """Ranks the hyperparameters by their effect on a metric, among the runs below a folder or bucket URL.

    The metric defaults to the commonest, and its direction to what its name suggests. Steps are left out.
    Raises `LineageError` if no run has a number for the metric. Needs the `report` extra.
    """
    require_numpy()
    selection = without_steps(some_runs(directory, where))
    if metric is None:
        metrics = metrics_in(columns_in(selection))
        if not metrics:
            raise LineageError(
                f"these runs of {directory} have no metric or loss; name a column with --metric"
            )
        metric = metrics[0]
    metric = metric_column(metric, selection.columns)
    warn_if_unfair(metric, columns_in(selection))
    names = [name for name in selection.columns if name in (metric, "status") or is_setting(name)]
    return importance_in(
        with_steps({name: selection.column(name) for name in names}), metric, lower_is_better
    )


def importance_in(columns: Columns, metric: str, lower_is_better: bool | None = None) -> Importance:
    """Ranks the hyperparameters among the columns by their effect on the metric's column."""
    from lineage.query.compare.importance.effects import rank_effects

    require_numbers(metric, columns.get(metric, ()))
    lower = is_cost(metric) if lower_is_better is None else lower_is_better
    return rank_effects(_hyperparameter_columns(columns), columns[metric], metric, lower)


def some_runs(directory: StrPath, where: str | None) -> Selection:
    """Returns the runs that meet `where`. Raises LineageError if there are none."""
    selection = select_runs(directory, where)
    if not selection.total:
        raise LineageError(f"{directory} holds no runs; give a folder that has run folders below it")
    if not selection:
        raise LineageError(
            f"none of the {selection.total:,} runs in {directory} meets {where}; loosen --where"
        )
    return selection


def require_numpy() -> None:
    """Checks for numpy without importing it: its threads would rule out forking to read on all cores."""
    if not importlib.util.find_spec("numpy"):
        raise MissingExtraError.of("numpy", "report")


def with_steps(columns: Columns) -> dict[str, Sequence[Any]]:
    """Adds `pipeline.Resize`, whether a run has that step, for the steps that only some pipelines have."""
    result: dict[str, Sequence[Any]] = {}
    for name, values in columns.items():
        if name == "pipeline":
            kinds = {outline: set(outline.split(" > ")) for outline in set(values) - {None}}
            for kind in sorted(set().union(*kinds.values())):
                if not all(kind in held for held in kinds.values()):
                    result[f"pipeline.{kind}"] = [each and kind in kinds[each] for each in values]
        result[name] = values
    return result


def _hyperparameter_columns(columns: Columns) -> dict[str, Sequence[Any]]:
    settings = {name: values for name, values in columns.items() if is_setting(name) and not is_seed(name)}
    unknown = [None] * len(next(iter(columns.values())))
    if "max_learning_rate" in settings:
        settings["max_learning_rate"] = peak_rates(lambda name: columns.get(name, unknown))
    planned = settings.pop("planned_epochs", unknown)
    if "epoch" in settings:
        # Where a run was cut short, its epoch is a consequence, and would pass for the cause of its result.
        settings["epoch"] = [
            plan or (epoch if status in ("completed", "unknown") else None)
            for plan, epoch, status in zip(planned, settings["epoch"], columns["status"])
        ]
    return {
        name: values
        for name, values in settings.items()
        if not only_repeats(name, lambda each: settings.get(each, unknown))
    }
