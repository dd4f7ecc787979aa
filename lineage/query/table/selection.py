"""Moved to `lineage.query.compare.selection`."""

from lineage.query.compare.selection import Selection as Selection
from lineage.query.compare.selection import columns_in as columns_in
from lineage.query.compare.selection import rows_of as rows_of
from lineage.query.compare.selection import select_runs as select_runs
