"""`lineage show`."""

from __future__ import annotations

import click

from lineage import query
from lineage.commands.options import format_option
from lineage.commands.render.output import write_json, write_lines


@click.command("show")
@click.argument("run", metavar="RUN")
@click.option(
    "--all", "everything", is_flag=True, help="Print all that is known, by the names of the columns."
)
@click.option(
    "--dir", "base", metavar="DIR", help="Look for its parents here.  [default: the runs beside it, if few]"
)
@format_option
def command(run: str, everything: bool, base: str | None, output_format: str) -> None:
    """Sum up one run: what it read, trained and wrote, and how it ended.

    RUN is its folder, its bucket URL, a tag that only it holds, or FOLDER@ID for an earlier run in a folder.
    The JSON always holds everything.
    """
    from lineage.commands.render.record import record_document, record_lines
    from lineage.commands.render.show import summary_lines
    from lineage.query.graph.candidates import family_of
    from lineage.query.table.health import health_of

    loaded = query.load_run(run)
    family, own = family_of(loaded, base, ancestors=False)
    parents = family.parents(own)
    if output_format == "json":
        write_json(record_document(loaded, parents, health_of(loaded)))
    elif everything:
        write_lines(record_lines(loaded, parents))
    else:
        write_lines(summary_lines(loaded, parents, health_of(loaded)))
