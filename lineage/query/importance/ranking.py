"""Ranking the settings of the runs in a folder."""

from __future__ import annotations

from lineage.disk import StrPath
from lineage.errors import LineageError, MissingExtraError
from lineage.query.importance.metrics import (
    Columns,
    is_cost,
    is_metric,
    metric_column,
    metrics_in,
    require_numbers,
)
from lineage.query.importance.result import Importance
from lineage.query.importance.settings import is_setting, with_steps
from lineage.query.selection import Selection, select_runs


def rank_settings(
    directory: StrPath,
    metric: str | None = None,
    *,
    where: str | None = None,
    lower_is_better: bool | None = None,
) -> Importance:
    """Which settings matter for a metric among the runs below a folder or bucket URL.

    The metric defaults to the commonest, and its direction to what its name suggests.
    """
    require_numpy()
    selection = some_runs(directory, where)
    if metric is None:
        metrics = metrics_in({name: selection.column(name) for name in filter(is_metric, selection.columns)})
        if not metrics:
            raise LineageError(
                f"these runs of {directory} have no metric or loss; name a column with --metric"
            )
        metric = metrics[0]
    metric = metric_column(metric, selection.columns)
    names = [name for name in selection.columns if name in (metric, "status") or is_setting(name)]
    return importance_in(
        with_steps({name: selection.column(name) for name in names}), metric, lower_is_better
    )


def importance_in(columns: Columns, metric: str, lower_is_better: bool | None = None) -> Importance:
    from lineage.query.importance.judging import judge

    require_numbers(metric, columns.get(metric, ()))
    return judge(columns, metric, is_cost(metric) if lower_is_better is None else lower_is_better)


def some_runs(directory: StrPath, where: str | None) -> Selection:
    selection = select_runs(directory, where)
    if not selection.total:
        raise LineageError(f"{directory} holds no runs; give a folder that has run folders below it")
    if not selection:
        raise LineageError(
            f"none of the {selection.total:,} runs in {directory} meets {where}; loosen --where"
        )
    return selection


def require_numpy() -> None:
    try:
        import numpy  # noqa: F401
    except ImportError as error:
        raise MissingExtraError.of("numpy", "report") from error
