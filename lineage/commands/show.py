"""`lineage show`."""

from __future__ import annotations

import click

from lineage.commands.options import format_option


@click.command("show")
@click.argument("run", metavar="RUN")
@format_option
def command(run: str, output_format: str) -> None:
    """Print all that is known of one run.

    RUN is its folder or bucket URL. The names on the left are the columns that `lineage ls` takes.
    """
    from lineage.commands.render.output import write_json, write_lines
    from lineage.commands.render.show import run_lines
    from lineage.query.documents import run_document
    from lineage.query.scanning import load_run

    if output_format == "json":
        write_json(run_document(load_run(run)))
    else:
        write_lines(run_lines(load_run(run)))
