"""`lineage verify`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from lineage.commands.options import dir_argument, format_option

if TYPE_CHECKING:
    from lineage.query.graph.verify import Verification


@click.command("verify")
@dir_argument
@format_option
def command(base: str, output_format: str) -> None:
    """Check that the code, data and results of runs are unchanged.

    DIR is one run, or a folder of runs. A copy is checked in its own place, and a bucket URL in the bucket.
    Exits with 1 if a file has changed, is missing or cannot be read. A file that the run itself replaced,
    that `lineage gc` removed or that a pack only refers to is no failure. What could not be checked is named.
    """
    from lineage.commands.render.output import write_json, write_lines
    from lineage.commands.render.terminal import progress
    from lineage.query.graph.verify import is_one_run, verify_run, verify_runs

    single = is_one_run(base)
    with progress("Reading the files"):
        results = [verify_run(base)] if single else verify_runs(base)
    failed = sum(not each.ok for each in results)
    if output_format == "json":
        documents = [{"run": each.run, "ok": each.ok, **vars(each)} for each in results]
        write_json(documents[0] if single else {"ok": not failed, "runs": documents})
    else:
        lines = [line for each in results for line in _verification_lines(each, brief=not single)]
        write_lines(lines if single else [*lines, f"{len(results) - failed} of {len(results)} runs pass"])
    if failed:
        raise click.exceptions.Exit(1)


def _verification_lines(result: Verification, *, brief: bool) -> Iterator[str]:
    from lineage.commands.render.grid import grid_lines
    from lineage.commands.render.terminal import inert

    rows = [
        [each.state, each.kind, inert(f"{each.path} ({each.note})" if each.note else each.path)]
        for each in result.findings
        if (each.failed or each.state == "unknown" if brief else each.state != "rotated")
    ]
    lines = [*grid_lines(rows), *(f"Not checked: {inert(each)}" for each in result.unchecked)]
    summary = f"{inert(result.run)}: {result.summary}"
    yield from [summary, *(f"  {line}" for line in lines)] if brief else [*lines, summary]
