"""Moved to `lineage.query.compare.statistics`."""

from lineage.query.compare.statistics import spread_of as spread_of
from lineage.query.compare.statistics import too_close as too_close
