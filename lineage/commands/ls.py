"""`lineage ls`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from lineage.commands.options import selection_options
from lineage.commands.render.terminal import inert

if TYPE_CHECKING:
    from lineage.query.selection import Selection

_SUFFIXES = {".json": "json", ".csv": "csv", ".md": "markdown", ".parquet": "parquet"}
_WIDTH_OF_A_PIPE = 120


@click.command("ls")
@click.argument("base", metavar="DIR")
@selection_options
@click.option(
    "--columns",
    metavar="NAME,...",
    multiple=True,
    help="Show these after `run`. `user` or `pipeline.*` stands for all below it, and `*` for all.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", *_SUFFIXES.values()]),
    help="By default a table, or what the ending of --output says.",
)
@click.option("--output", metavar="FILE", type=click.Path(dir_okay=False), help="Write to this file.")
def command(
    base: str,
    where: str | None,
    sort: tuple[str, ...],
    limit: int | None,
    columns: tuple[str, ...],
    output_format: str | None,
    output: str | None,
) -> None:
    """List, filter, sort and export runs.

    DIR is a folder or a bucket URL, with runs at any depth. The table shows the columns that differ among
    the selected runs, as far as they fit.
    """
    from lineage.commands.render.output import write_bytes, write_lines
    from lineage.query.columns import split_list
    from lineage.query.scanning import collector_paused
    from lineage.query.selection import select_runs

    output_format = output_format or _SUFFIXES.get(os.path.splitext(output or "")[1].lower(), "table")
    if output_format == "parquet" and not output and sys.stdout.isatty():
        raise click.UsageError("Parquet is not for a terminal: add --output FILE")
    with collector_paused():
        selection = select_runs(base, where, sort, limit)
        asked = split_list(columns)
        if output_format == "parquet":
            from lineage.query.sql.parquet import parquet_bytes

            names = selection.expand(asked or None)
            write_bytes([parquet_bytes({name: selection.column(name) for name in names})], output)
            return
        lines, note = _lines(selection, asked, output_format, to_file=bool(output))
        write_lines(lines, output, for_people=output_format == "table")
    if not selection.total:
        note = f"There are no runs in {base}."
    elif not len(selection) and limit != 0:
        note = f"None of the {selection.total} runs meets the condition."
    if note:
        click.echo(inert(note), err=True)


def _lines(
    selection: Selection, asked: list[str], output_format: str, *, to_file: bool
) -> tuple[Iterable[str], str]:
    """Also a note on what they leave out."""
    from lineage.commands.render import exports, tables
    from lineage.commands.render.grid import terminal_width
    from lineage.commands.render.tables import telling_columns

    if output_format == "json":
        return exports.json_lines(selection, asked), ""
    names = selection.expand(asked or None)
    columns: tables.Columns = ((name, selection.column(name)) for name in names)
    if output_format == "csv":
        return exports.csv_lines(columns), ""
    if not len(selection):
        return (), ""
    lay_out = tables.markdown_lines if output_format == "markdown" else tables.table_lines
    if asked:
        return lay_out(columns), ""
    if output_format == "markdown":
        return lay_out(telling_columns(selection)), ""
    width = None if to_file else terminal_width()
    lines, more = tables.fitted_lines(
        telling_columns(selection), width or _WIDTH_OF_A_PIPE, cut_names=bool(width)
    )
    hint = "Not all columns fit: choose with --columns, or see all with --format csv."
    return lines, hint if more and sys.stdout.isatty() and not to_file else ""
