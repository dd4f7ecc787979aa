"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _dir_or_default(ctx: click.Context, param: click.Parameter, value: str | None) -> str:
    from lineage.query.table.scanning import default_base

    return default_base() if value is None else value


dir_argument = click.argument(
    "base", metavar="[DIR]", required=False, type=click.Path(readable=False), callback=_dir_or_default
)
"""Gives `base`: by default `runs`, or else the current folder."""

where_option = click.option(
    "--where",
    metavar="EXPR",
    help='An SQL condition, such as "learning_rate < 0.01 and metrics.accuracy > 0.9".',
)

format_option = click.option(
    "--format", "output_format", type=click.Choice(["text", "json"]), default="text", show_default=True
)


def selection_options(command: _Command) -> _Command:
    """Adds `where`, `sort` and `limit`, as `select_runs` takes them."""
    sort = click.option(
        "--sort",
        metavar="[-]COLUMN",
        multiple=True,
        help="Order by this column, descending with - in front. Further ones break ties.",
    )
    limit = click.option(
        "--limit", metavar="N", type=click.IntRange(min=0), help="Keep only the first N runs."
    )
    return where_option(sort(limit(command)))
