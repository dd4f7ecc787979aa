"""Moved to `lineage.query.compare.seeds`."""

from lineage.query.compare.seeds import is_seed as is_seed
from lineage.query.compare.seeds import tells_apart as tells_apart
