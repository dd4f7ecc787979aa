"""Asking questions of recorded runs.

    best = select_runs("runs", where="metrics.accuracy > 0.9", sort="-metrics.accuracy", limit=5)
    print(best.to_pandas())
    print(diff_runs(best.runs()).differences)

Wherever a folder is due, a bucket URL will do.
"""

from typing import TYPE_CHECKING

from lineage.lazy import lazy_exports

if TYPE_CHECKING:
    from lineage.query.diff import Diff, Difference, diff_runs
    from lineage.query.groups import Groups, group_runs
    from lineage.query.importance.ranking import rank_settings
    from lineage.query.importance.result import Importance
    from lineage.query.parents import Family, Link
    from lineage.query.progress import Progress, progress_of
    from lineage.query.scanning import load_run
    from lineage.query.selection import Selection, select_runs
    from lineage.query.trace import Match, Trace, trace_checkpoint
    from lineage.query.verify import Finding, Verification, verify_run

__all__ = [
    "Diff",
    "Difference",
    "Family",
    "Finding",
    "Groups",
    "Importance",
    "Link",
    "Match",
    "Progress",
    "Selection",
    "Trace",
    "Verification",
    "diff_runs",
    "group_runs",
    "load_run",
    "progress_of",
    "rank_settings",
    "select_runs",
    "trace_checkpoint",
    "verify_run",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Diff": "lineage.query.diff",
        "Difference": "lineage.query.diff",
        "Family": "lineage.query.parents",
        "Finding": "lineage.query.verify",
        "Groups": "lineage.query.groups",
        "Importance": "lineage.query.importance.result",
        "Link": "lineage.query.parents",
        "Match": "lineage.query.trace",
        "Progress": "lineage.query.progress",
        "Selection": "lineage.query.selection",
        "Trace": "lineage.query.trace",
        "Verification": "lineage.query.verify",
        "diff_runs": "lineage.query.diff",
        "group_runs": "lineage.query.groups",
        "load_run": "lineage.query.scanning",
        "progress_of": "lineage.query.progress",
        "rank_settings": "lineage.query.importance.ranking",
        "select_runs": "lineage.query.selection",
        "trace_checkpoint": "lineage.query.trace",
        "verify_run": "lineage.query.verify",
    },
)
