"""`lineage verify`."""

from __future__ import annotations

from collections import Counter

import click

from lineage.commands.options import format_option


@click.command("verify")
@click.argument("run", metavar="RUN")
@format_option
def command(run: str, output_format: str) -> None:
    """Compare a run's code, data and checkpoints with the disk.

    Exits with 1 if any has changed, is missing or cannot be read. Checkpoints that the training itself
    rotated away are no failure.
    """
    from lineage.commands.render.grid import grid_lines
    from lineage.commands.render.output import write_json, write_lines
    from lineage.commands.render.terminal import inert, progress
    from lineage.query.verify import verify_run

    with progress("Reading the files"):
        result = verify_run(run)
    if output_format == "json":
        write_json({"run": result.run, "ok": result.ok, "findings": result.findings})
    else:
        rows = [
            [each.state, each.kind, inert(f"{each.path} ({each.note})" if each.note else each.path)]
            for each in result.findings
            if each.state != "rotated"
        ]
        counts = Counter(each.state for each in result.findings)
        summary = ", ".join(f"{count} {state}" for state, count in counts.items())
        write_lines(
            [*grid_lines(rows), f"{inert(run)}: {summary or 'it recorded no code, data or checkpoint'}"]
        )
    if not result.ok:
        raise click.exceptions.Exit(1)
