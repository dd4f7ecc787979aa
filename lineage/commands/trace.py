"""`lineage trace`."""

from __future__ import annotations

import click

from lineage.commands.options import dir_argument, format_option


@click.command("trace")
@click.argument("checkpoint", metavar="FILE")
@dir_argument
@format_option
def command(checkpoint: str, base: str, output_format: str) -> None:
    """Find the run that wrote a file, and its family.

    FILE is a checkpoint, a MindIR or ONNX export, or an artifact. It is found by its content, whatever it is
    called now. Exits with 1 if no run in DIR wrote it.
    """
    from lineage.commands.render.output import write_json, write_lines
    from lineage.commands.render.trace import trace_lines
    from lineage.errors import LineageError
    from lineage.query.graph.trace import trace_checkpoint
    from lineage.query.graph.trace_views import trace_document

    trace = trace_checkpoint(checkpoint, base)
    if output_format == "json":
        write_json(trace_document(trace))
    else:
        write_lines(trace_lines(trace))
    if not trace.writers:
        raise LineageError(f"no run in {base} recorded writing {checkpoint}; try a folder further up")
