"""Moved to `lineage.query.compare.comparable`."""

from lineage.query.compare.comparable import details_of as details_of
from lineage.query.compare.comparable import facts_of as facts_of
from lineage.query.compare.comparable import is_output as is_output
from lineage.query.compare.comparable import same as same
