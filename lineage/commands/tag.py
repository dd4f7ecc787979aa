"""`lineage tag`."""

from __future__ import annotations

import click

from lineage.commands.options import format_option


@click.command("tag")
@click.argument("run", metavar="RUN")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--remove", is_flag=True, help="Take these tags away.")
@format_option
def command(run: str, names: tuple[str, ...], remove: bool, output_format: str) -> None:
    """Tag a run, and print its tags.

    They are kept in the run's folder or bucket, and are the column `tags` of `lineage ls`.
    """
    from lineage.commands.render.output import write_json, write_lines
    from lineage.commands.render.terminal import inert
    from lineage.query.table.tagging import tag_run

    if remove and not names:
        raise click.UsageError("name the tags to remove")
    tagged = tag_run(run, remove=names) if remove else tag_run(run, names)
    if output_format == "json":
        write_json({"run": tagged.name, "id": tagged.id, "tags": tagged.tags})
    else:
        write_lines(map(inert, tagged.tags))
