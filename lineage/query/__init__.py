"""Asking questions of recorded runs.

    best = select_runs("runs", where="metrics.accuracy > 0.9", sort="-metrics.accuracy", limit=5)
    print(best.to_pandas())
    print(diff_runs(best.runs()).differences)

Wherever a folder is due, a bucket URL will do.
"""

from typing import TYPE_CHECKING

from lineage.lazy import lazy_exports

if TYPE_CHECKING:
    from lineage.query.compare.diff import CodeDiff, Diff, Difference, diff_runs
    from lineage.query.compare.importance.ranking import rank_settings
    from lineage.query.compare.importance.result import Importance
    from lineage.query.graph.audit import Audit, Check, audit_file
    from lineage.query.graph.impact import Affected, Hop, Impact, Undecided, impact_of
    from lineage.query.graph.matches import Match
    from lineage.query.graph.parents import Family, Link
    from lineage.query.graph.trace import SourceFile, Trace, trace_checkpoint
    from lineage.query.graph.verify import Finding, Verification, verify_run, verify_runs
    from lineage.query.table.console import follow_console, read_console
    from lineage.query.table.groups import Groups, group_runs
    from lineage.query.table.progress import Progress, progress_of
    from lineage.query.table.scanning import load_run
    from lineage.query.table.selection import Selection, select_runs
    from lineage.query.table.tagging import note_run, tag_run

__all__ = [
    "Affected",
    "Audit",
    "Check",
    "CodeDiff",
    "Diff",
    "Difference",
    "Family",
    "Finding",
    "Groups",
    "Hop",
    "Impact",
    "Importance",
    "Link",
    "Match",
    "Progress",
    "Selection",
    "SourceFile",
    "Trace",
    "Undecided",
    "Verification",
    "audit_file",
    "diff_runs",
    "follow_console",
    "group_runs",
    "impact_of",
    "load_run",
    "note_run",
    "progress_of",
    "rank_settings",
    "read_console",
    "select_runs",
    "tag_run",
    "trace_checkpoint",
    "verify_run",
    "verify_runs",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Affected": "lineage.query.graph.impact",
        "Audit": "lineage.query.graph.audit",
        "Check": "lineage.query.graph.audit",
        "audit_file": "lineage.query.graph.audit",
        "CodeDiff": "lineage.query.compare.diff",
        "Diff": "lineage.query.compare.diff",
        "Difference": "lineage.query.compare.diff",
        "Family": "lineage.query.graph.parents",
        "Finding": "lineage.query.graph.verify",
        "Groups": "lineage.query.table.groups",
        "Hop": "lineage.query.graph.impact",
        "Impact": "lineage.query.graph.impact",
        "Importance": "lineage.query.compare.importance.result",
        "Link": "lineage.query.graph.parents",
        "Match": "lineage.query.graph.matches",
        "Progress": "lineage.query.table.progress",
        "Selection": "lineage.query.table.selection",
        "SourceFile": "lineage.query.graph.trace",
        "Trace": "lineage.query.graph.trace",
        "Undecided": "lineage.query.graph.impact",
        "Verification": "lineage.query.graph.verify",
        "diff_runs": "lineage.query.compare.diff",
        "follow_console": "lineage.query.table.console",
        "read_console": "lineage.query.table.console",
        "group_runs": "lineage.query.table.groups",
        "impact_of": "lineage.query.graph.impact",
        "load_run": "lineage.query.table.scanning",
        "note_run": "lineage.query.table.tagging",
        "progress_of": "lineage.query.table.progress",
        "rank_settings": "lineage.query.compare.importance.ranking",
        "select_runs": "lineage.query.table.selection",
        "tag_run": "lineage.query.table.tagging",
        "trace_checkpoint": "lineage.query.graph.trace",
        "verify_run": "lineage.query.graph.verify",
        "verify_runs": "lineage.query.graph.verify",
    },
)
