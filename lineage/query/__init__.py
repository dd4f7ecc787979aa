"""Asking questions of recorded runs.

    best = select_runs("runs", where="metrics.accuracy > 0.9", sort="-metrics.accuracy", limit=5)
    print(best.to_pandas())
    print(diff_runs(best.runs()).differences)

Wherever a folder is due, a bucket URL will do.
"""

from typing import TYPE_CHECKING

from lineage.lazy import lazy_exports

if TYPE_CHECKING:
    from lineage.query.diff import CodeDiff, Diff, Difference, diff_runs
    from lineage.query.groups import Groups, group_runs
    from lineage.query.impact import Affected, Hop, Impact, impact_of
    from lineage.query.importance.ranking import rank_settings
    from lineage.query.importance.result import Importance
    from lineage.query.parents import Family, Link
    from lineage.query.progress import Progress, progress_of
    from lineage.query.scanning import load_run
    from lineage.query.selection import Selection, select_runs
    from lineage.query.tagging import note_run, tag_run
    from lineage.query.trace import Match, Trace, trace_checkpoint
    from lineage.query.verify import Finding, Verification, verify_run, verify_runs

__all__ = [
    "Affected",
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
    "Trace",
    "Verification",
    "diff_runs",
    "group_runs",
    "impact_of",
    "load_run",
    "note_run",
    "progress_of",
    "rank_settings",
    "select_runs",
    "tag_run",
    "trace_checkpoint",
    "verify_run",
    "verify_runs",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Affected": "lineage.query.impact",
        "CodeDiff": "lineage.query.diff",
        "Diff": "lineage.query.diff",
        "Difference": "lineage.query.diff",
        "Family": "lineage.query.parents",
        "Finding": "lineage.query.verify",
        "Groups": "lineage.query.groups",
        "Hop": "lineage.query.impact",
        "Impact": "lineage.query.impact",
        "Importance": "lineage.query.importance.result",
        "Link": "lineage.query.parents",
        "Match": "lineage.query.trace",
        "Progress": "lineage.query.progress",
        "Selection": "lineage.query.selection",
        "Trace": "lineage.query.trace",
        "Verification": "lineage.query.verify",
        "diff_runs": "lineage.query.diff",
        "group_runs": "lineage.query.groups",
        "impact_of": "lineage.query.impact",
        "load_run": "lineage.query.scanning",
        "note_run": "lineage.query.tagging",
        "progress_of": "lineage.query.progress",
        "rank_settings": "lineage.query.importance.ranking",
        "select_runs": "lineage.query.selection",
        "tag_run": "lineage.query.tagging",
        "trace_checkpoint": "lineage.query.trace",
        "verify_run": "lineage.query.verify",
        "verify_runs": "lineage.query.verify",
    },
)
