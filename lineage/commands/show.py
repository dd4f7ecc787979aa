"""`lineage show`."""

from __future__ import annotations

import click

from lineage.commands.options import format_option


@click.command("show")
@click.argument("run", metavar="RUN")
@click.option(
    "--all", "everything", is_flag=True, help="Print all that is known, by the names of the columns."
)
@click.option(
    "--dir", "base", metavar="DIR", help="Look for its parents here.  [default: the runs beside it, if few]"
)
@format_option
def command(run: str, everything: bool, base: str | None, output_format: str) -> None:
    """Sum up one run: what it read, trained and wrote, and how it ended.

    RUN is its folder, its bucket URL, a tag that only it holds, or FOLDER@ID for an earlier run in a folder.
    The JSON always holds everything.
    """
    from lineage.commands.render.output import write_json, write_lines
    from lineage.commands.render.record import record_lines
    from lineage.commands.render.show import summary_lines
    from lineage.query.graph.candidates import parents_of
    from lineage.query.graph.checkpoint_metrics import standing_scores
    from lineage.query.graph.trace_views import link_document
    from lineage.query.table.documents import run_document
    from lineage.query.table.health import health_of
    from lineage.query.table.scanning import load_run

    loaded = load_run(run)
    parents = parents_of(loaded, base)
    if output_format == "json":
        health = health_of(loaded)
        more = {
            "scores": standing_scores(loaded),
            "extremes": loaded.extremes,
            "not_finite": health.not_finite,
            "last_lines": health.last_lines,
        }
        write_json({**run_document(loaded), **more, "parents": list(map(link_document, parents))})
    elif everything:
        write_lines(record_lines(loaded, parents))
    else:
        write_lines(summary_lines(loaded, parents, health_of(loaded)))
