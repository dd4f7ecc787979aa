"""`lineage trace`."""

from __future__ import annotations

import click

from lineage import query
from lineage.commands.options import dir_argument
from lineage.commands.render.output import write_json, write_lines
from lineage.errors import LineageError


@click.command("trace")
@click.argument("path", metavar="FILE")
@dir_argument
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "dot", "mermaid"]),
    default="text",
    show_default=True,
    help="dot and mermaid give the graph, for Graphviz or a Markdown page.",
)
def command(path: str, base: str, output_format: str) -> None:
    """Follow a file back through every run to its sources.

    FILE is any file or folder: a checkpoint, an exported model, a dataset or predictions. It is found by its
    content, whatever it is called now. Exits with 1 if no run in DIR wrote it.
    """
    from lineage.commands.render.diagram import dot_lines, mermaid_lines
    from lineage.commands.render.trace import trace_document, trace_lines

    trace = query.trace_checkpoint(path, base)
    if output_format == "json":
        write_json(trace_document(trace))
    else:
        draw = {"text": trace_lines, "dot": dot_lines, "mermaid": mermaid_lines}[output_format]
        write_lines(draw(trace), for_people=output_format == "text")
    if not trace.writers:
        raise LineageError(f"no run in {base} recorded writing {path}; try a folder further up")
