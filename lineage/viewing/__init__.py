"""Looking at runs: in the real MindInsight, or in the HTML report.

with view_runs("runs", where="metrics.accuracy > 0.9") as view:
    print(view.url)
    view.follow()
"""

from typing import TYPE_CHECKING

from lineage.lazy import lazy_exports

if TYPE_CHECKING:
    from lineage.viewing.check import Check, check_runs
    from lineage.viewing.discovery import Finding
    from lineage.viewing.view import View, view_runs

__all__ = ["Check", "Finding", "View", "check_runs", "view_runs"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Check": "lineage.viewing.check",
        "Finding": "lineage.viewing.discovery",
        "View": "lineage.viewing.view",
        "check_runs": "lineage.viewing.check",
        "view_runs": "lineage.viewing.view",
    },
)
