"""Which files are damaged, and which runs MindInsight would drop, hide or choke on."""

from __future__ import annotations

import typing
from collections.abc import Iterator
from dataclasses import dataclass

from lineage.disk import StrPath
from lineage.query.mirror import Mirror, mirror_of
from lineage.query.scanning import collector_paused
from lineage.query.walking import natural_key, scan
from lineage.run import Run
from lineage.summary.reader import read_folder
from lineage.viewing.checking.damage import damage_in
from lineage.viewing.checking.discovery import MAX_FOLDERS, Discovery, discover
from lineage.viewing.checking.findings import Finding, Kind
from lineage.viewing.checking.loading import Row, load_row
from lineage.viewing.checking.verdicts import row_faults, why_not_found

_KINDS = typing.get_args(Kind)


@dataclass(frozen=True)
class Check:
    total: int
    """How many runs there are, at any depth."""
    shown: tuple[str, ...]
    """Those that get a row, if MindInsight is started on the folder as it is."""
    findings: tuple[Finding, ...]
    """The worst kind first."""


def check_runs(base: StrPath) -> Check:
    """Check a folder or bucket URL. MindInsight need not be installed."""
    mirror = mirror_of(base)
    found = discover(mirror.folder)
    rows = {name: load_row(mirror.folder_of(name)) for name in found.in_loading_order()}
    findings, blocked = _chokes(found, rows)
    total, shown = 0, []
    with collector_paused():
        for run, damage in _runs(mirror):
            total += 1
            row = rows.get(run.name)
            findings += damage
            if row and not row.choke:
                findings += row_faults(run, row, {finding.file for finding in damage})
            if cause := blocked.get(run.name) if row else _why_absent(run, found):
                findings.append(Finding("hidden", run.name, None, cause))
            elif row and row.used:
                shown.append(run.name)
    findings.sort(key=lambda finding: (_KINDS.index(finding.kind), natural_key(finding.run)))
    return Check(total, tuple(sorted(shown, key=natural_key)), tuple(findings))


def _runs(mirror: Mirror) -> Iterator[tuple[Run, list[Finding]]]:
    """One at a time, so that memory does not grow with their number."""
    for listing in scan(mirror.folder):
        try:
            if run := read_folder(listing.folder, listing.name, listing.files):
                yield run, list(damage_in(run, listing.files))
        except FileNotFoundError:
            continue  # Deleted since it was listed.


def _chokes(found: Discovery, rows: dict[str, Row]) -> tuple[list[Finding], dict[str, str]]:
    """What stops the loading, and for each run that is then never loaded, why."""
    findings = list(found.chokes)
    culprit = findings[0].run if findings else None
    named = {finding.run for finding in findings}
    blocked = {}
    for name, row in rows.items():
        if row.choke and name not in named:
            file, cause = row.choke
            findings.append(Finding("chokes", name, file, f"{cause}, so this run and older ones do not load"))
            culprit = culprit or name
        elif culprit and not row.choke:
            blocked[name] = f"MindInsight stops loading at {culprit}"
    return findings, blocked


def _why_absent(run: Run, found: Discovery) -> str | None:
    if any(finding.run == run.name for finding in found.chokes):
        return None
    return why_not_found(run, full=len(found.times) == MAX_FOLDERS)
