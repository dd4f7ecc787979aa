"""`lineage importance`."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import click

from lineage import query
from lineage.commands.options import dir_argument, format_option, where_option
from lineage.commands.render.grid import grid_lines, shortened
from lineage.commands.render.output import inert, write_result
from lineage.values import listed

_WIDEST_VALUE = 40


def metric_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options `metric` and `lower_is_better` to a command."""
    metric = click.option(
        "--metric",
        metavar="NAME",
        help="A metric or other column of numbers, such as max.accuracy. By default the commonest metric.",
    )
    direction = click.option(
        "--lower-is-better/--higher-is-better",
        default=None,
        help="By default the metric's name decides: lower for a loss, an error and the like.",
    )
    return metric(direction(command))


@click.command("importance")
@dir_argument
@where_option
@metric_options
@format_option
def command(
    base: str, where: str | None, metric: str | None, lower_is_better: bool | None, output_format: str
) -> None:
    """Tell which hyperparameters matter for a metric.

    DIR is a folder or a bucket URL, with runs at any depth. By default it is `runs`, or else the current
    folder. A hyperparameter is named only if its effect stands out from chance. Steps are left out.
    """
    importance = query.rank_settings(base, metric, where=where, lower_is_better=lower_is_better)
    write_result(output_format, importance, _importance_lines(importance))


def _importance_lines(importance: query.Importance) -> Iterator[str]:
    from lineage.query.compare.importance.result import best_text, share_text, verdict_text

    yield verdict_text(importance)
    rows = []
    for effect in importance.settings:
        if share := share_text(effect):
            value = shortened(inert(best_text(effect)), _WIDEST_VALUE)
            rows.append([inert(effect.name), share, value, inert(listed(effect.same_as, 2))])
    if rows:
        best = f"{'lowest' if importance.lower_is_better else 'highest'} at"
        header = ["hyperparameter", "explains", best, "in step with" if any(row[-1] for row in rows) else ""]
        yield from ["", *grid_lines([header, *rows], right=[1])]
    others = [effect.name for effect in importance.settings if not effect.matters]
    if others and importance.verdict != "too_few_runs":
        yield from ["", f"No clear effect: {listed(others, 20)}"]
