"""`lineage impact`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import click

from lineage import query
from lineage.commands.options import dir_argument, format_option
from lineage.commands.render.grid import section
from lineage.commands.render.output import bold, inert, write_json, write_lines

_CHECKPOINTS_SHOWN = 3
_UNKNOWN_SHOWN = 20


@click.command("impact")
@click.argument("path", metavar="PATH")
@dir_argument
@format_option
def command(path: str, base: str, output_format: str) -> None:
    """List the runs and models that some data, checkpoint or code has touched.

    PATH is a dataset, a file of one, a checkpoint, a source file or a digest. Runs that used it are found by
    its content, and all that was made from their results follows, down to exports and predictions. Runs
    whose reads are not fully known are named too, since they may have used it.
    """
    impact = query.impact_of(path, base)
    if output_format == "json":
        write_json(impact)
    else:
        write_lines(_impact_lines(impact, base))


def _impact_lines(impact: query.Impact, base: str) -> Iterator[str]:

    content = impact.digest or "is not here, so it goes by its path"
    yield bold(inert(impact.path)) + f"  {content}" * (content != impact.path)
    if not impact.runs:
        yield f"\nNo run in {inert(base)} {'is known to have used' if impact.unknown else 'used'} it."
    for title, is_user in (("Used by", True), ("Their descendants", False)):
        if runs := [each for each in impact.runs if bool(each.uses) == is_user]:
            yield f"\n{bold(f'{title} ({len(runs)})')}"
            for run in runs:
                yield from (line if line.isprintable() else inert(line) for line in _affected_run_lines(run))
    title = "Not counted: these read the same path while it held something else"
    yield from section(title, [[each.label, each.way_text] for each in impact.other_versions])
    title = "There may be more descendants: what these wrote is not fully known"
    yield from _reasons_section(title, [(each.label, each.unseen) for each in impact.runs if each.unseen])
    title = "May have used it: their reads are not fully known"
    yield from _reasons_section(title, [(each.label, each.reasons) for each in impact.unknown])


def _reasons_section(title: str, runs: Sequence[tuple[str, tuple[str, ...]]]) -> Iterator[str]:
    """Lists the first few runs, each by its label and with its reasons."""
    rows = [[label, "; ".join(reasons)] for label, reasons in runs[:_UNKNOWN_SHOWN]]
    if (more := len(runs) - len(rows)) > 0:
        rows.append(["...", f"{more} more, which the JSON lists"])
    return section(f"{title} ({len(runs)})", rows)


def _affected_run_lines(run: query.Affected) -> list[str]:
    lines = [f"  {'' if run.certain else 'possibly '}{run.label}  ({run.status})  {run.way_text}"]
    if (more := len(run.checkpoints) - _CHECKPOINTS_SHOWN) > 0:
        lines.append(f"    checkpoint  ... {more} earlier, which the JSON lists")
    lines += [f"    checkpoint  {each}" for each in run.checkpoints[-_CHECKPOINTS_SHOWN:]]
    return lines + [f"    artifact    {each}" for each in run.artifacts]
