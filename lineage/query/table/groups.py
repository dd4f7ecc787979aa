"""Moved to `lineage.query.compare.groups`."""

from lineage.query.compare.groups import across_seeds as across_seeds
