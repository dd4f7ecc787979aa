"""`lineage rm`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from lineage.commands.options import format_option
from lineage.commands.render.output import write_result

if TYPE_CHECKING:
    from lineage.cleanup import MovedRun


@click.command("rm")
@click.argument("runs", metavar="RUN...", nargs=-1)
@click.option("--undo", is_flag=True, help="Bring these runs back, or without RUN those removed last.")
@click.option("--force", is_flag=True, help="Also remove a run that has descendants, or is silent.")
@click.option("--dir", "base", metavar="DIR", help="Whose trash to use. [default: runs, or the run's parent]")
@format_option
def command(runs: tuple[str, ...], undo: bool, force: bool, base: str | None, output_format: str) -> None:
    """Move the records of runs to a trash, from which --undo brings them back.

    Checkpoints and other files of yours stay where they are. A live run is never removed. The trash is
    DIR/.lineage-trash: delete that folder to empty it.
    """
    from lineage.cleanup import remove_runs, undo_removal

    if not (runs or undo):
        raise click.UsageError("name the runs to remove, or give --undo")
    moved = undo_removal(runs, base) if undo else remove_runs(runs, base, force=force)
    write_result(output_format, moved, (line for each in moved for line in _moved_run_lines(each, undo)))


def _moved_run_lines(moved: MovedRun, is_back: bool) -> Iterator[str]:
    """Tells that a run went to the trash and what stays in its folder, or that it came back."""
    from lineage.summary.names import is_lineage_name

    folder, trash = (each.removeprefix(os.path.join(os.getcwd(), "")) for each in (moved.folder, moved.trash))
    if is_back:
        yield f"Brought back {folder}"
        return
    yield f"Moved the record of {folder} to {trash}"
    if any(map(is_lineage_name, moved.left)):
        yield f"  {folder} holds another run, which stays"
    elif moved.left:
        yield f"  Your files stay: {', '.join(moved.left[:5])}{', ...' * (len(moved.left) > 5)}"
