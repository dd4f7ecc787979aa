"""`lineage impact`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from lineage.commands.options import dir_argument, format_option

if TYPE_CHECKING:
    from lineage.query.graph.impact import Affected, Impact

_CHECKPOINTS_SHOWN = 3


@click.command("impact")
@click.argument("path", metavar="PATH")
@dir_argument
@format_option
def command(path: str, base: str, output_format: str) -> None:
    """List the runs and models that some data, checkpoint or code has touched.

    PATH is a dataset, a file of one, a checkpoint, a source file or a digest. Runs that used it are found by
    its content where that is known, and their descendants follow.
    """
    from lineage.commands.render.output import write_json, write_lines
    from lineage.query.graph.impact import impact_of

    impact = impact_of(path, base)
    if output_format == "json":
        write_json(impact)
    else:
        write_lines(_lines(impact, base))


def _lines(impact: Impact, base: str) -> Iterator[str]:
    from lineage.commands.render.grid import section
    from lineage.commands.render.output import bold
    from lineage.commands.render.terminal import inert

    content = impact.digest or "is not here, so it goes by its path"
    yield bold(inert(impact.path)) + f"  {content}" * (content != impact.path)
    users, later = (
        [each for each in impact.runs if each.uses],
        [each for each in impact.runs if not each.uses],
    )
    if not users:
        yield f"\nNo run in {inert(base)} used it."
    for title, runs in (("Used by", users), ("Their descendants", later)):
        yield from section(f"{title} ({len(runs)})", [[line] for each in runs for line in _entry(each)])
    title = "Not counted: these read the same path while it held something else"
    yield from section(title, [[each.label, each.way_text] for each in impact.other_versions])


def _entry(run: Affected) -> Iterator[str]:
    yield f"{'' if run.certain else 'possibly '}{run.label}  ({run.status})  {run.way_text}"
    if (more := len(run.checkpoints) - _CHECKPOINTS_SHOWN) > 0:
        yield f"  checkpoint  ... {more} earlier, which the JSON lists"
    yield from (f"  checkpoint  {each}" for each in run.checkpoints[-_CHECKPOINTS_SHOWN:])
    yield from (f"  artifact    {each}" for each in run.artifacts)
