"""`lineage verify`."""

from __future__ import annotations

from collections.abc import Iterator

import click

from lineage import query
from lineage.commands.options import dir_argument, format_option
from lineage.commands.render.grid import grid_lines
from lineage.commands.render.output import inert, progress, write_json, write_lines


@click.command("verify")
@dir_argument
@format_option
def command(base: str, output_format: str) -> None:
    """Check that the code, data and results of runs are unchanged.

    DIR is one run, or a folder of runs. A copy is checked in its own place, and a bucket URL in the bucket.
    Exits with 1 if a file has changed, is missing or cannot be read. A file that the run itself replaced,
    that `lineage gc` removed or that a pack only refers to is no failure. What could not be checked is named.
    """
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


def _verification_lines(result: query.Verification, *, brief: bool) -> Iterator[str]:
    """Yields a run's files with their states, and a summary. `brief` leaves out those that are fine."""

    rows = [
        [each.state, each.kind, inert(f"{each.path} ({each.note})" if each.note else each.path)]
        for each in result.findings
        if (each.failed or each.state == "unknown" if brief else each.state != "rotated")
    ]
    lines = [*grid_lines(rows), *(f"Not checked: {inert(each)}" for each in result.unchecked)]
    summary = f"{inert(result.run)}: {result.summary}"
    yield from [summary, *(f"  {line}" for line in lines)] if brief else [*lines, summary]
