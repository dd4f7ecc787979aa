"""`lineage logs`."""

from __future__ import annotations

import contextlib

import click

from lineage import query
from lineage.commands.options import format_option
from lineage.commands.render.output import dumps, inert, write_lines
from lineage.errors import LineageError


@click.command("logs")
@click.argument("run", metavar="RUN")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the run ends.")
@format_option
def command(run: str, follow: bool, output_format: str) -> None:
    """Print a run's console output.

    RUN is its folder, its bucket URL, a tag that only it holds, or FOLDER@ID. `lineage run` keeps the start
    and the end of the output, without secrets. With --follow, the JSON has one object for each addition.
    """
    loaded, is_kept = query.load_run(run), False
    with contextlib.suppress(KeyboardInterrupt):
        for text in query.follow_console(loaded) if follow else filter(None, [query.read_console(loaded)]):
            is_kept = True
            if output_format == "json":
                write_lines([dumps({"run": loaded.name, "id": loaded.id, "text": text})], for_people=False)
            else:
                lines = text.removesuffix("\n").split("\n")
                write_lines("\t".join(map(inert, line.split("\t"))) for line in lines)
        if not is_kept:
            raise LineageError(
                f"{loaded.name} has no console text: it printed nothing, or was not recorded by "
                "`lineage run` or `lineage.autolog()`"
            )
