"""Moved: import these from their own modules."""

from lineage.provenance.file_access.watching import watch_files
from lineage.provenance.snapshot.texts import opened_settings

__all__ = ["opened_settings", "watch_files"]
