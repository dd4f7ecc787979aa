"""Moved to `lineage.query.compare.inputs`."""

from lineage.query.compare.inputs import INPUT_COLUMNS as INPUT_COLUMNS
