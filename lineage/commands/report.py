"""`lineage report`."""

from __future__ import annotations

import click

from lineage.commands.importance import metric_options
from lineage.commands.options import dir_argument, where_option
from lineage.commands.render.output import inert, write_lines


@click.command("report")
@dir_argument
@where_option
@metric_options
@click.option("--code", is_flag=True, help="Also put in the source code that the runs kept.")
@click.option(
    "--output", metavar="FILE", type=click.Path(dir_okay=False), default="report.html", show_default=True
)
def command(
    base: str, where: str | None, metric: str | None, lower_is_better: bool | None, code: bool, output: str
) -> None:
    """Write one HTML file to explore and compare runs.

    DIR is a folder or a bucket URL, with runs at any depth. The file works offline, and can be mailed.
    Secrets are hidden in it, but paths, hosts and commands are not.
    """
    from lineage.report.writing import write_report

    count = write_report(base, output, where=where, metric=metric, lower_is_better=lower_is_better, code=code)
    write_lines([inert(f"Wrote {output}, with {count:,} run{'' if count == 1 else 's'}.")])
