"""`lineage audit`."""

from __future__ import annotations

import click

from lineage.commands.options import dir_argument, format_option


@click.command("audit")
@click.argument("path", metavar="FILE")
@dir_argument
@click.option(
    "--require",
    metavar="CONDITION",
    multiple=True,
    help="An SQL condition on the run that wrote FILE, with the metrics of that very file.",
)
@click.option("--require-all", metavar="CONDITION", multiple=True, help="One on every ancestor too.")
@click.option(
    "--never-trained-on",
    metavar="PATH",
    multiple=True,
    help="Data that its weights must not come from, through any number of steps. Evaluating on it is fine.",
)
@format_option
def command(
    path: str,
    base: str,
    require: tuple[str, ...],
    require_all: tuple[str, ...],
    never_trained_on: tuple[str, ...],
    output_format: str,
) -> None:
    """Check a file's history against rules, as a gate for CI.

    Exits with 0 only if the runs in DIR prove where FILE came from, and that every rule holds. What they
    leave unknown fails, with the reason. Each option may be given several times.
    """
    from lineage.commands.render.output import write_json, write_lines
    from lineage.commands.render.terminal import inert
    from lineage.query.graph.audit import audit_file

    audit = audit_file(
        path, base, require=require, require_all=require_all, never_trained_on=never_trained_on
    )
    if output_format == "json":
        write_json({"ok": audit.ok, **vars(audit)})
    else:
        lines = []
        for check in audit.checks:
            lines.append(f"{check.state:8} {check.kind} {check.argument}")
            lines += [f"{'':10} {reason}" for reason in check.reasons]
        write_lines(map(inert, [*lines, f"{path} {'passes' if audit.ok else 'does not pass'}"]))
    if not audit.ok:
        raise click.exceptions.Exit(1)
