"""Showing runs in the real MindInsight, and checking what it would do with a folder.

    with view_runs("runs", where="metrics.accuracy > 0.9") as view:
        print(view.url)
        view.follow()

`Check.findings` holds values of the class that is exported as `Finding`.
"""

from typing import TYPE_CHECKING

from lineage.lazy import lazy_exports

if TYPE_CHECKING:
    from lineage.viewing.check import Check, Finding, check_runs
    from lineage.viewing.view import View, view_runs

__all__ = ["Check", "Finding", "View", "check_runs", "view_runs"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Check": "lineage.viewing.check",
        "Finding": "lineage.viewing.check",
        "View": "lineage.viewing.view",
        "check_runs": "lineage.viewing.check",
        "view_runs": "lineage.viewing.view",
    },
)
