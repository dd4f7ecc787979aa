"""Asking questions of recorded runs.

    best = select_runs("runs", where="metrics.accuracy > 0.9", sort="-metrics.accuracy", limit=5)
    print(best.to_pandas())
    print(diff_runs(best.runs()).differences)

Wherever a folder is due, a bucket URL will do.
"""

from typing import TYPE_CHECKING

from lineage.lazy import lazy_exports

if TYPE_CHECKING:
    from lineage.query.compare.diff import CodeDiff as CodeDiff
    from lineage.query.compare.diff import Diff as Diff
    from lineage.query.compare.diff import Difference as Difference
    from lineage.query.compare.diff import diff_runs as diff_runs
    from lineage.query.compare.groups import Groups as Groups
    from lineage.query.compare.groups import group_runs as group_runs
    from lineage.query.compare.importance.ranking import rank_settings as rank_settings
    from lineage.query.compare.importance.result import Importance as Importance
    from lineage.query.compare.selection import Selection as Selection
    from lineage.query.compare.selection import select_runs as select_runs
    from lineage.query.graph.audit import Audit as Audit
    from lineage.query.graph.audit import Check as Check
    from lineage.query.graph.audit import audit_file as audit_file
    from lineage.query.graph.impact import Affected as Affected
    from lineage.query.graph.impact import Hop as Hop
    from lineage.query.graph.impact import Impact as Impact
    from lineage.query.graph.impact import Undecided as Undecided
    from lineage.query.graph.impact import impact_of as impact_of
    from lineage.query.graph.matches import Match as Match
    from lineage.query.graph.parents import Family as Family
    from lineage.query.graph.parents import Link as Link
    from lineage.query.graph.trace import SourceFile as SourceFile
    from lineage.query.graph.trace import Trace as Trace
    from lineage.query.graph.trace import trace_checkpoint as trace_checkpoint
    from lineage.query.graph.verify import Finding as Finding
    from lineage.query.graph.verify import Verification as Verification
    from lineage.query.graph.verify import verify_run as verify_run
    from lineage.query.graph.verify import verify_runs as verify_runs
    from lineage.query.table.console import follow_console as follow_console
    from lineage.query.table.console import read_console as read_console
    from lineage.query.table.progress import Progress as Progress
    from lineage.query.table.progress import progress_of as progress_of
    from lineage.query.table.scanning import load_run as load_run
    from lineage.query.table.tagging import note_run as note_run
    from lineage.query.table.tagging import tag_run as tag_run

__getattr__, __dir__ = lazy_exports(__name__)
