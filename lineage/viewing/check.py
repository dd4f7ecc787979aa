"""Which files are damaged, and which runs MindInsight would drop, hide or choke on."""

from __future__ import annotations

import contextlib
import os
import typing
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.snapshot import read_snapshots
from lineage.query.table.scanning import collector_paused, natural_key, scan
from lineage.run import Run, Status
from lineage.storage.mirror import Mirror, mirror_of
from lineage.summary.curves import read_curve_file
from lineage.summary.names import is_curves_name, is_lineage_name, snapshot_name
from lineage.summary.reader import read_folder
from lineage.summary.records import DamageError
from lineage.values import flatten
from lineage.viewing.copies import shown_run
from lineage.viewing.discovery import MAX_FOLDERS, Discovery, Finding, Kind, discover, seconds_in_name
from lineage.viewing.loading import Row, load_row

_KINDS = typing.get_args(Kind)
_NO_LINEAGE_FILE = "it has no lineage file, only the failure of a rank"
_NOTHING_TO_SHOW = "its files hold no training, evaluation or pipeline"


@dataclass(frozen=True)
class Check:
    """What `check_runs` found."""

    total: int
    """How many runs there are at any depth, without the steps."""
    shown: tuple[str, ...]
    """Those that get a row, if MindInsight is started on the folder as it is."""
    findings: tuple[Finding, ...]
    """The worst kind first."""
    steps: int = 0
    """How many folders hold only steps. They have no model to show, so only their faults are findings."""


def check_runs(base: StrPath) -> Check:
    """Finds damaged files, and the runs that MindInsight would lose, below a folder or bucket URL.

    MindInsight need not be installed. Raises `LineageError` if the base cannot be listed.
    """
    mirror = mirror_of(base)
    found = discover(mirror.folder)
    rows = {name: load_row(mirror.folder_of(name)) for name in found.in_loading_order()}
    findings, blocked = _loading_failures(found, rows)
    total, steps, shown = 0, 0, []
    with collector_paused():
        for stored, damage in _runs_with_damage(mirror):
            findings += damage
            row, run = rows.get(stored.name), shown_run(stored)
            if run is None:
                steps += 1
                continue
            total += 1
            if row and not row.choke:
                findings += _row_findings(run, row, {finding.file for finding in damage})
            if cause := blocked.get(run.name) if row else _why_absent(run, found):
                findings.append(Finding("hidden", run.name, None, cause))
            elif row and row.used:
                shown.append(run.name)
    findings.sort(key=lambda finding: (_KINDS.index(finding.kind), natural_key(finding.run)))
    return Check(total, tuple(sorted(shown, key=natural_key)), tuple(findings), steps)


def _runs_with_damage(mirror: Mirror) -> Iterator[tuple[Run, list[Finding]]]:
    """Yields each run with its damaged files, one at a time so that memory stays constant."""
    for listing in scan(mirror.folder):
        try:
            if run := read_folder(listing.folder, listing.name, listing.files):
                damage = list(_warnings_as_findings(run, listing.files))
                # A bucket's mirror has only the side files that another command fetched, maybe long ago.
                yield run, damage + list(_damaged_side_files(run) if mirror.source == mirror.folder else ())
        except FileNotFoundError:
            continue  # Deleted since it was listed.


def _loading_failures(found: Discovery, rows: dict[str, Row]) -> tuple[list[Finding], dict[str, str]]:
    """Returns what stops MindInsight's loading, and the reason for each run that it then never loads."""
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
    """Returns why MindInsight does not find the run. None if it is reported as one that it chokes on."""
    if any(finding.run == run.name for finding in found.chokes):
        return None
    if "/" in run.name:
        return "MindInsight looks only one folder deep"
    if run.name != "." and os.path.islink(run.folder):
        return "MindInsight skips symbolic links"
    reasons = [_why_mindinsight_skips(run.folder, name) for name in run.files if is_lineage_name(name)]
    if not reasons:
        return _NO_LINEAGE_FILE
    if len(found.times) == MAX_FOLDERS and not all(reasons):
        return f"MindInsight stops at the {MAX_FOLDERS} oldest folders"
    return f"it has no file that MindInsight reads: {reasons[0] or 'the number in its name is no time'}"


def _warnings_as_findings(run: Run, files: list[str]) -> Iterator[Finding]:
    """Yields a finding for each of the run's warnings. `files` are those that it was read from."""
    for warning in run.warnings:
        text = warning.removeprefix(os.path.join(run.folder, ""))
        file = max((name for name in files if text.startswith(f"{name}: ")), key=len, default=None)
        yield Finding("damaged", run.name, file, text.removeprefix(f"{file}: "))


def _damaged_side_files(run: Run) -> Iterator[Finding]:
    """Yields the damage in the run's curves and snapshot, which are not read with the run."""
    if run.status is Status.RUNNING:
        return  # Curves are appended to, so a live run's last record may be on its way.
    with contextlib.suppress(FileNotFoundError):
        for name in sorted(filter(is_curves_name, os.listdir(run.folder))):
            if cause := _curves_damage(os.path.join(run.folder, name)):
                yield Finding("damaged", run.name, name, cause)
    try:
        read_snapshots(run)
    except (LineageError, OSError) as error:
        name = snapshot_name(run.id or "")
        yield Finding("damaged", run.name, name, str(error).rpartition(f"{name}: ")[2])


def _curves_damage(path: str) -> str | None:
    try:
        if os.path.isfile(path) and os.path.getsize(path):
            read_curve_file(path, {})
    except (DamageError, DecodeError) as error:
        return f"{error}; the curves end there"
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    return None


def _row_findings(run: Run, row: Row, damaged: Collection[str | None]) -> Iterator[Finding]:
    """Yields what MindInsight drops or misreads in a folder. `damaged` names its damaged files."""
    # Trouble with an earlier training's file does not show in the row.
    earlier = {name for each in run.earlier for name in each.files}.difference(row.used)
    faults = {name: f"{cause}, so the file is skipped" for name, cause in row.skipped.items()}
    for name in filter(is_lineage_name, run.files):
        if reason := _why_mindinsight_skips(run.folder, name):
            faults[name] = reason
    if not row.used:
        yield from (Finding("dropped", run.name, name, cause) for name, cause in faults.items())
        if not faults:
            has_file = any(map(is_lineage_name, run.files))
            yield Finding("dropped", run.name, None, _NOTHING_TO_SHOW if has_file else _NO_LINEAGE_FILE)
        return
    faults = {name: cause for name, cause in faults.items() if name not in earlier}
    for name in filter(damaged.__contains__, row.used):
        faults[name] = "MindInsight does not notice the damage, so its values may be wrong or missing"
    for name, cause in (*faults.items(), *row.left_out):
        yield Finding("misread", run.name, name, cause)
    if not faults and not row.left_out and (lost := _metrics_lost(run, row)):
        cause = f"MindInsight keeps the metrics of only one file, and so lacks {', '.join(lost)}"
        yield Finding("misread", run.name, None, cause)
    for name, cause in row.breaks_pages.values():
        yield Finding("chokes", run.name, name, cause)


def _metrics_lost(run: Run, row: Row) -> list[str]:
    """Returns the metrics that the row lacks, since MindInsight does not merge evaluations' files."""
    if len(row.used) < 2 or not isinstance(row.metrics, dict):
        return []
    return sorted(flatten(run.metrics).keys() - flatten(row.metrics).keys())


def _why_mindinsight_skips(folder: str, name: str) -> str | None:
    if os.path.islink(os.path.join(folder, name)):
        return "it is a symbolic link, which MindInsight skips"
    if not os.path.isfile(os.path.join(folder, name)):
        return "it is not a regular file"
    try:
        return "the number in its name is too large for a time" if seconds_in_name(name) is None else None
    except (ValueError, OSError):
        return None
