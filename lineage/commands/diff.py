"""`lineage diff`."""

from __future__ import annotations

import click

from lineage import query
from lineage.commands.options import format_option
from lineage.commands.render.output import write_json, write_lines
from lineage.errors import LineageError


@click.command("diff")
@click.argument("runs", metavar="RUN RUN...", nargs=-1, required=True)
@click.option("--all", "everything", is_flag=True, help="Also compare times, output paths and hosts.")
@click.option("--code", is_flag=True, help="Print a unified diff of the source and config files instead.")
@format_option
def command(runs: tuple[str, ...], everything: bool, code: bool, output_format: str) -> None:
    """Show what differs between runs.

    Each RUN is a folder, a bucket URL, a tag that one run holds, or FOLDER@ID. The first is the baseline.
    """
    from lineage.commands.render.diff import code_lines, diff_document, diff_lines

    if len(runs) < 2:
        raise click.UsageError("there is nothing to compare: give two runs or more")
    diff = query.diff_runs(runs, everything=everything)
    if code and (unknown := next((each for each in diff.code if each.lines is None), None)):
        raise LineageError(f"{unknown.note}; without --code, diff tells which files differ")
    if output_format == "json":
        write_json(diff_document(diff, code=code))
    else:
        write_lines(code_lines(diff) if code else diff_lines(diff), for_people=not code)
