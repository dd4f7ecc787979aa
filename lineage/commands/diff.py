"""`lineage diff`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from lineage.commands.options import format_option

if TYPE_CHECKING:
    from lineage.query.diff import Diff, Difference


@click.command("diff")
@click.argument("runs", metavar="RUN RUN...", nargs=-1, required=True)
@click.option("--all", "everything", is_flag=True, help="Also compare times, output paths and hosts.")
@format_option
def command(runs: tuple[str, ...], everything: bool, output_format: str) -> None:
    """Show what differs between runs.

    Each RUN is a folder or a bucket URL. A step of the pipeline is added, removed or moved since the first.
    """
    from lineage.commands.render.output import write_json, write_lines
    from lineage.query.diff import diff_runs

    if len(runs) < 2:
        raise click.UsageError("there is nothing to compare: give two runs or more")
    diff = diff_runs(runs, everything=everything)
    if output_format == "json":
        write_json(diff)
    else:
        write_lines(_lines(diff))


def _lines(diff: Diff) -> Iterator[str]:
    from lineage.commands.render.grid import wrapped_grid
    from lineage.commands.render.output import bold
    from lineage.commands.render.terminal import inert

    rows, group = [["", *diff.runs]], None
    for difference in diff.differences:
        if difference.group is not group:
            group = difference.group
            rows.append([group.value.title()])
        change = "" if difference.change == "changed" else f" ({difference.change})"
        rows.append([f"  {difference.name}{change}", *_cells(difference)])
    yield from wrapped_grid(rows) if diff.differences else ["No differences."]

    gaps: dict[str, dict[str, None]] = {}
    for difference in diff.unknown:
        lacking = ", ".join(run for run, value in zip(diff.runs, difference.values) if value is None)
        gaps.setdefault(lacking, {})[difference.name.partition(".")[0]] = None
    for lacking, names in gaps.items():
        yield f"\n{bold(f'Unknown for {inert(lacking)}:')} {', '.join(names)}"


def _cells(difference: Difference) -> list[str]:
    import json

    from lineage.query.display import cell, in_full

    name, values = difference.name, difference.values
    if difference.change != "changed":
        return ["-" if place is None else f"step {place}" for place in values]
    exact = [json.dumps(value, ensure_ascii=False) for value in values]
    # The shortest form in which different values look different: 0.1 and 0.10001, or 8 and "8".
    for form in (cell, in_full):
        texts = ["-" if value is None else form(name, value) or '""' for value in values]
        if len({text.strip() for text in texts}) == len(set(exact)):
            return texts
    return exact
