"""`lineage note`."""

from __future__ import annotations

import click

from lineage import query
from lineage.commands.options import format_option
from lineage.commands.render.output import write_result


@click.command("note")
@click.argument("run", metavar="RUN")
@click.argument("text", metavar="[TEXT]", required=False)
@click.option("--remove", is_flag=True, help="Take the note away.")
@format_option
def command(run: str, text: str | None, remove: bool, output_format: str) -> None:
    """Write a note on a run, and print its note.

    TEXT replaces an earlier note. It is kept in the run's folder or bucket, and is the column `note` of
    `lineage ls`.
    """
    if remove and text is not None:
        raise click.UsageError("give either a TEXT or --remove")
    noted = query.load_run(run) if text is None and not remove else query.note_run(run, text)
    document = {"run": noted.name, "id": noted.id, "note": noted.note}
    write_result(output_format, document, (noted.note or "").splitlines())
