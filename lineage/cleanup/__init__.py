"""Freeing the room that checkpoints take, and putting records in a trash.

print(collect_checkpoints("runs").freed)  # Deletes nothing without `delete=True`.
remove_runs(["runs/bad"])
undo_removal(["runs/bad"])
"""

from lineage.cleanup.collecting import Collection, collect_checkpoints
from lineage.cleanup.keeping import StoredCheckpoint
from lineage.cleanup.removing import MovedRun, remove_runs, undo_removal

__all__ = ["Collection", "MovedRun", "StoredCheckpoint", "collect_checkpoints", "remove_runs", "undo_removal"]
