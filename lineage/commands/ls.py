"""`lineage ls`."""

from __future__ import annotations

import functools
import os
import re
import sys

import click

from lineage import query
from lineage.commands.options import dir_argument, selection_options
from lineage.commands.render.output import inert, write_lines

_FORMATS_BY_SUFFIX = {
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".tex": "latex",
    ".parquet": "parquet",
}
_DATA_FORMATS = ("json", "csv", "parquet")


def _parse_titles(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """Parses --rename into a title for each column."""
    pairs = [each for text in given for each in re.split(r",(?=[^\s,=]+=)", text)]
    if wrong := [text for text in pairs if "=" not in text[1:]]:
        raise click.BadParameter(f"write COLUMN=TITLE, not {wrong[0]!r}")
    return {name.strip(): title for name, _, title in (text.partition("=") for text in pairs)}


def _parse_decimals(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, int]:
    """Parses --round into decimals for each column. A bare number has the empty name."""
    pairs = (each.rpartition("=") for text in given for each in text.split(","))
    return {name.strip(): click.IntRange(0, 17)(count, param, ctx) or 0 for name, _, count in pairs}


@click.command("ls")
@dir_argument
@selection_options
@click.option(
    "--columns",
    metavar="NAME,...",
    multiple=True,
    help="Show these after `run`. `user` or `pipeline.*` stands for all below it, and `*` for all.",
)
@click.option(
    "--rename",
    "titles",
    metavar="COLUMN=TITLE,...",
    multiple=True,
    callback=_parse_titles,
    help="Give a table's column this title.",
)
@click.option(
    "--round",
    "decimals",
    metavar="[COLUMN=]N",
    multiple=True,
    callback=_parse_decimals,
    help="Print N decimals in a table: in this column, or else in all metrics and losses.",
)
@click.option("--across-seeds", is_flag=True, help="Average the runs that differ only in their seed.")
@click.option("--group-by", metavar="COLUMN,...", multiple=True, help="Average the runs that agree in these.")
@click.option("--earlier", is_flag=True, help="Also the earlier runs of a folder, as FOLDER@ID.")
@click.option("--watch", is_flag=True, help="Follow the live runs, with their pace and the time left.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", *_FORMATS_BY_SUFFIX.values()]),
    help="By default a table, or what the ending of --output says.",
)
@click.option("--output", metavar="FILE", type=click.Path(dir_okay=False), help="Write to this file.")
def command(
    base: str,
    where: str | None,
    sort: tuple[str, ...],
    limit: int | None,
    columns: tuple[str, ...],
    titles: dict[str, str],
    decimals: dict[str, int],
    across_seeds: bool,
    group_by: tuple[str, ...],
    earlier: bool,
    watch: bool,
    output_format: str | None,
    output: str | None,
) -> None:
    """List, filter, sort, average and export runs.

    DIR is a folder or a bucket URL, with runs at any depth. By default it is `runs`, or else the current
    folder. The table shows the columns that differ among the selected runs, as far as they fit. A short
    name such as `accuracy` stands for the one column that has it.
    """
    from lineage.commands.render.listing import listing_lines, write_data
    from lineage.query.compare.selection import listed_runs, select_runs
    from lineage.query.table.columns import split_list
    from lineage.query.table.scanning import collector_paused

    output_format = output_format or _FORMATS_BY_SUFFIX.get(
        os.path.splitext(output or "")[1].lower(), "table"
    )
    asked, grouped = split_list(columns), across_seeds or bool(group_by)
    if group_by and (across_seeds or not split_list(group_by)):
        raise click.UsageError("give either --across-seeds, or --group-by with a column")
    _check_format_options(output_format, output, watch=watch, is_styled=bool(titles or decimals))
    if watch:
        from lineage.commands.render.watching import follow

        if grouped or output or output_format not in ("table", "json"):
            raise click.UsageError("--watch shows single runs, as a table or as JSON, and writes no file")
        select = functools.partial(select_runs, base, where, sort, earlier=earlier)
        follow(select, asked, limit, as_json=output_format == "json")
        return
    with collector_paused():
        found: query.Selection | query.Groups
        if grouped:
            found = query.group_runs(
                base, group_by, where=where, sort=sort, limit=limit, earlier=earlier, judged_by=asked
            )
            notes = list(found.notes)
        elif output_format == "json" and not (where or sort or asked or earlier) and limit is None:
            found, notes = listed_runs(base), []
        else:
            found, notes = select_runs(base, where, sort, limit, earlier=earlier), []
        if output_format in _DATA_FORMATS:
            write_data(found, asked, output_format, output, ids=earlier)
        else:
            lines, more = listing_lines(
                found, asked, output_format, to_file=bool(output), titles=titles, decimals=decimals
            )
            write_lines(lines, output, for_people=output_format == "table")
            if more and sys.stdout.isatty() and not output:
                notes.append("Not all columns fit: choose with --columns, or see all with --format csv.")
    for note in _empty_result_notes(found, base, limit) or notes:
        click.echo(inert(note), err=True)


def _check_format_options(output_format: str, output: str | None, *, watch: bool, is_styled: bool) -> None:
    if output_format == "parquet" and not output and sys.stdout.isatty():
        raise click.UsageError("Parquet is not for a terminal: add --output FILE")
    if is_styled and (watch or output_format in _DATA_FORMATS):
        raise click.UsageError("--rename and --round are for the formats table, markdown and latex")


def _empty_result_notes(found: query.Selection | query.Groups, base: str, limit: int | None) -> list[str]:
    if not found.total:
        return [f"There are no runs in {base}."]
    return [] if len(found) or limit == 0 else [f"None of the {found.total} runs meets the condition."]
