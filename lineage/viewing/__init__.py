"""Showing runs in the real MindInsight, and checking what it would do with a folder.

with view_runs("runs", where="metrics.accuracy > 0.9") as view:
    print(view.url)
    view.follow()
"""

from lineage.viewing.check import Check, check_runs
from lineage.viewing.discovery import Finding
from lineage.viewing.view import View, view_runs

__all__ = ["Check", "Finding", "View", "check_runs", "view_runs"]
