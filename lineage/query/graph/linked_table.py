"""The table of the runs below a base, with the parents that only the other runs tell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lineage.disk import StrPath
from lineage.query.graph.link_keys import cells_with_links
from lineage.query.graph.run_graph import RunGraph
from lineage.query.table.index.table import EARLIER_RUN, PARENT_COLUMNS, Table, current_blocks
from lineage.storage.mirror import mirror_of


class LinkedTable(Table):
    """Its index also holds the keys that a `RunGraph` searches. With `brief` it may lack those."""

    def __init__(self, base: StrPath, *, earlier: bool = False, brief: bool = False) -> None:
        mirror = mirror_of(base)
        super().__init__(mirror, current_blocks(mirror, cells_with_links, brief=brief), earlier=earlier)
        self._parents: dict[str, dict[str, str | None]] = {name: {} for name in PARENT_COLUMNS}
        self._linked: set[int] = set()

    def cells(self, name: str, positions: Sequence[int]) -> list[Any]:
        """Returns some rows of a column. A parent that a run did not record comes from a certain link."""
        values = super().cells(name, positions)
        if name not in PARENT_COLUMNS:
            return values
        asked = [row for row, value in zip(positions, values) if value is None and row not in self._linked]
        if asked:
            self._find_parents(asked)
        parents, labels = self._parents[name], self.column("run")
        return [value or parents.get(labels[row]) for row, value in zip(positions, values)]

    def _find_parents(self, rows: list[int]) -> None:
        """Stores the checkpoint and the run that each of these rows' runs started from."""
        graph, earlier = RunGraph(self), self.column(EARLIER_RUN)
        if len(rows) * 4 > len(self):
            edges, rows = graph.edges, list(range(len(self)))
        else:
            edges = graph.edges_to({graph.rows[earlier[row][0]] if earlier[row] else row for row in rows})
        self._linked.update(rows)
        for edge in (each for each in edges if each.certain and not each.role):
            child = edge.child + edge.child_suffix
            # Of checkpoints that fit equally well, none is named.
            self._parents["parent"][child] = edge.paths[0] if len(edge.paths) == 1 else None
            self._parents["parent_run"][child] = edge.parent + edge.parent_suffix
