"""`lineage check`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from lineage.commands.options import dir_argument, format_option
from lineage.commands.render.output import write_result

if TYPE_CHECKING:
    from lineage.viewing.check import Check
    from lineage.viewing.discovery import Finding

_HEADINGS = {
    "chokes": "MindInsight chokes on these, which harms other runs too",
    "damaged": "Damaged files",
    "dropped": "MindInsight drops these runs",
    "misread": "MindInsight shows these runs in part, or wrongly",
    "hidden": "MindInsight never gets to these runs",
}
_HIDDEN_NAMED = 10


@click.command("check")
@dir_argument
@format_option
def command(base: str, output_format: str) -> None:
    """Find damaged files, and runs that MindInsight would lose.

    Says which runs MindInsight would drop, hide, misread or choke on if it were started on DIR, and why.
    Exits with 1 if it finds anything.
    """
    from lineage.viewing import check_runs

    check = check_runs(base)
    write_result(output_format, check, _check_report_lines(check))
    if check.findings:
        raise click.exceptions.Exit(1)


def _check_report_lines(check: Check) -> Iterator[str]:
    for kind, group in itertools.groupby(check.findings, lambda finding: finding.kind):
        findings = list(group)
        yield f"{_HEADINGS[kind]}:"
        if kind == "hidden":
            yield from _lines_by_cause(findings)
        else:
            for finding in findings:
                yield f"  {finding.run}/{finding.file}" if finding.file else f"  {finding.run}"
                yield f"    {finding.cause}"
        yield ""
    runs = "1 run" if check.total == 1 else f"{check.total} runs"
    if check.steps:
        yield f"Steps train nothing, so MindInsight has no row for them: {check.steps} here."
    if check.findings:
        yield f"MindInsight would show {len(check.shown)} of {runs} as they are."
        yield "`lineage view` gives it repaired copies, with all that can be read."
    else:
        yield f"Checked {runs}: no file is damaged, and MindInsight would lose nothing."


def _lines_by_cause(findings: Sequence[Finding]) -> Iterator[str]:
    """Names only the first runs for each cause, since one cause may hide thousands."""
    runs: dict[str, list[str]] = {}
    for finding in findings:
        runs.setdefault(finding.cause, []).append(finding.run)
    for cause, names in runs.items():
        more = len(names) - _HIDDEN_NAMED
        yield f"  {', '.join(names[:_HIDDEN_NAMED])}" + (f" and {more} more" if more > 0 else "")
        yield f"    {cause}"
