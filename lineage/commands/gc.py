"""`lineage gc`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from lineage.commands.options import dir_argument, format_option
from lineage.commands.render.grid import grid_lines
from lineage.commands.render.output import inert, progress, write_result

if TYPE_CHECKING:
    from lineage.cleanup import Collection


@click.command("gc")
@dir_argument
@click.option("--yes", is_flag=True, help="Delete them. This cannot be undone.")
@format_option
def command(base: str, yes: bool, output_format: str) -> None:
    """Show which checkpoints could be deleted, and with --yes delete them.

    It keeps each run's last and best checkpoints, those that anything was made from, and all of a live or
    tagged run. It deletes only local files that a run wrote and whose digest still agrees.
    """
    from lineage.cleanup import collect_checkpoints

    with progress("Reading the checkpoints"):
        result = collect_checkpoints(base, delete=yes)
    write_result(output_format, result, _collection_lines(result))
    if result.errors:
        raise click.exceptions.Exit(1)


def _collection_lines(result: Collection) -> Iterator[str]:
    """Yields a row for each checkpoint, with why it is kept, and then the totals."""
    from lineage.query.table.display import size_text

    here, verb = os.path.join(os.getcwd(), ""), "deleted" if result.deleted else "can go"
    rows = []
    for each in result.checkpoints:
        fate = f"keep: {each.kept}" if each.kept else verb
        rows.append(list(map(inert, [each.run, each.path.removeprefix(here), size_text(each.size), fate])))
    yield from grid_lines(rows)
    count, freed = sum(not each.kept for each in result.checkpoints), size_text(result.freed)
    share = f"{count} of {len(rows)} checkpoints, {freed} of {size_text(result.size)}"
    if result.deleted:
        yield f"Deleted {share}."
    else:
        yield f"Could delete {share}." + " To do so, add --yes." * bool(count)
