"""A run as we read it, against the row that MindInsight makes of it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

from lineage.run import Run
from lineage.summary.names import is_lineage_name
from lineage.viewing.checking.discovery import MAX_FOLDERS, seconds_in_name
from lineage.viewing.checking.findings import Finding
from lineage.viewing.checking.loading import Row

_NO_LINEAGE_FILE = "it has no lineage file, only the failure of a rank"


def row_faults(run: Run, row: Row, damaged: Collection[str | None]) -> Iterator[Finding]:
    """For a folder that MindInsight gets through. `damaged` holds the names of its damaged files."""
    # Trouble with an earlier training's file does not show in the row.
    earlier = {name for each in run.earlier for name in each.files}.difference(row.used)
    faults = {name: f"{cause}, so the file is skipped" for name, cause in row.skipped.items()}
    for name in filter(is_lineage_name, run.files):
        if reason := _why_passed_over(run.folder, name):
            faults[name] = reason
    if not row.used:
        yield from (Finding("dropped", run.name, name, cause) for name, cause in faults.items())
        if not faults:
            yield Finding("dropped", run.name, None, _NO_LINEAGE_FILE)
        return
    faults = {name: cause for name, cause in faults.items() if name not in earlier}
    for name in filter(damaged.__contains__, row.used):
        faults[name] = "MindInsight does not notice the damage, so its values may be wrong or missing"
    for name, cause in (*faults.items(), *row.losses):
        yield Finding("misread", run.name, name, cause)
    for name, cause in row.spoilers.values():
        yield Finding("chokes", run.name, name, cause)


def _why_passed_over(folder: str, name: str) -> str | None:
    if os.path.islink(os.path.join(folder, name)):
        return "it is a symbolic link, which MindInsight skips"
    if not os.path.isfile(os.path.join(folder, name)):
        return "it is not a regular file"
    try:
        return "the number in its name is too large for a time" if seconds_in_name(name) is None else None
    except (ValueError, OSError):
        return None


def why_not_found(run: Run, full: bool) -> str:
    """`full` says that MindInsight stopped looking at its limit."""
    if "/" in run.name:
        return "MindInsight looks only one folder deep"
    if run.name != "." and os.path.islink(run.folder):
        return "MindInsight skips symbolic links"
    reasons = [_why_passed_over(run.folder, name) for name in run.files if is_lineage_name(name)]
    if not reasons:
        return _NO_LINEAGE_FILE
    if full and not all(reasons):
        return f"MindInsight stops at the {MAX_FOLDERS} oldest folders"
    return f"it has no file that MindInsight reads: {reasons[0] or 'the number in its name is no time'}"
