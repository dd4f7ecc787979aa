"""`lineage audit`."""

from __future__ import annotations

from collections.abc import Iterator

import click

from lineage import query
from lineage.commands.options import dir_argument, format_option
from lineage.commands.render.output import write_result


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
def command(path: str, base: str, output_format: str, **rules: tuple[str, ...]) -> None:
    """Check a file's history against rules, as a gate for CI.

    Exits with 0 only if the runs in DIR prove where FILE came from, and that every rule holds. What they
    leave unknown fails, with the reason. Each option may be given several times.
    """
    audit = query.audit_file(path, base, **rules)
    write_result(output_format, {"ok": audit.ok, **vars(audit)}, _audit_lines(audit))
    if not audit.ok:
        raise click.exceptions.Exit(1)


def _audit_lines(audit: query.Audit) -> Iterator[str]:
    for check in audit.checks:
        yield f"{check.state:8} {check.kind} {check.argument}"
        yield from (f"{'':10} {reason}" for reason in check.reasons)
    yield f"{audit.path} {'passes' if audit.ok else 'does not pass'}"
