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
    from lineage.query.scanning import load_run
    from lineage.query.selection import Selection, select_runs

__all__ = ["Diff", "Difference", "Selection", "diff_runs", "load_run", "select_runs"]

__getattr__ = lazy_exports(
    __name__,
    {
        "Diff": "lineage.query.diff",
        "Difference": "lineage.query.diff",
        "Selection": "lineage.query.selection",
        "diff_runs": "lineage.query.diff",
        "load_run": "lineage.query.scanning",
        "select_runs": "lineage.query.selection",
    },
)
