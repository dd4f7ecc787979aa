"""`lineage note`."""

from __future__ import annotations

import click

from lineage.commands.options import format_option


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
    from lineage.commands.render.output import write_json, write_lines
    from lineage.commands.render.terminal import inert
    from lineage.query.table.scanning import load_run
    from lineage.query.table.tagging import note_run

    if remove and text is not None:
        raise click.UsageError("give either a TEXT or --remove")
    noted = load_run(run) if text is None and not remove else note_run(run, text)
    if output_format == "json":
        write_json({"run": noted.name, "id": noted.id, "note": noted.note})
    else:
        write_lines(map(inert, (noted.note or "").splitlines()))
