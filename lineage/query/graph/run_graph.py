"""The graph of all runs below a base, answered from the index so that few runs are read in full.

A search of the index's keys gives the rows that may be related, and `Family` decides among those. What it
decided is cached beside the index, and decided again only for the runs that a change can concern.
"""

from __future__ import annotations

import functools
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from lineage.query.graph.link_keys import KEPT, MADE, NODES, READ, Node, keys_of, labelled
from lineage.query.graph.parents import Family, with_earlier
from lineage.query.table.index.blocks import BLOCK_ROWS, STAMP, load_index, pack, save_index, unpack_column
from lineage.query.table.index.table import Table
from lineage.query.table.scanning import natural_key
from lineage.run import Run

_ROWS_AT_ONCE = 32
_KEYS_AT_ONCE = 500_000


class Edge(NamedTuple):
    """A `Link` to a recorded parent, as it is cached. Runs go by their folder's name and `Node.suffix`."""

    child: str
    child_suffix: str
    parent: str
    parent_suffix: str
    role: str | None
    paths: tuple[str, ...]
    matched: int
    certain: bool
    leads_on: bool

    @property
    def child_label(self) -> tuple[str, str]:
        return self.child, self.child_suffix

    @property
    def parent_label(self) -> tuple[str, str]:
        return self.parent, self.parent_suffix


class RunGraph:
    """The links among all the runs in a `LinkedTable`. A row is a position in that."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.folder = table.mirror.folder
        self._runs: dict[int, Run | None] = {}

    @functools.cached_property
    def rows(self) -> dict[str, int]:
        """The row of each folder, by its name."""
        return dict(zip(self._table.column("run"), range(self._table.folders)))

    def runs(self, rows: Iterable[int]) -> list[Run]:
        """Reads the rows' runs, in the order of their names. A row always gives the same object."""
        for row in (rows := set(rows)).difference(self._runs):
            self._runs[row] = self._table.run(row)
        return sorted(filter(None, map(self._runs.get, rows)), key=lambda run: natural_key(run.name))

    def relatives(
        self, rows: Iterable[int], *, ancestors: bool = True, descendants: bool = True
    ) -> list[Run]:
        """Reads these runs and their relatives, and all else that a `Family` needs to link them."""
        names = list(map(self._table.column("run").__getitem__, rows))
        up = _reachable(names, ((each.child, each.parent) for each in self.edges)) if ancestors else []
        down = _reachable(names, ((each.parent, each.child) for each in self.edges)) if descendants else []
        found = {self.rows[name] for name in (*names, *up, *down)}
        return self.runs(self.with_parents(found))

    def with_parents(self, rows: set[int]) -> set[int]:
        """Returns the rows, and all that a `Family` would weigh as their parents."""
        return rows | self.possible_parents({key for keys in self._keys_per_row(READ, rows) for key in keys})

    def making(self, keys: Iterable[int]) -> set[int]:
        """Returns the rows that may have written or trained any of these digests, paths and tensors."""
        return self._rows_with_any_key(MADE, set(keys))

    def reading(self, keys: Iterable[int]) -> set[int]:
        """Returns the rows that may have read, run, evaluated or started from any of them."""
        return self._rows_with_any_key(READ, set(keys))

    def runs_making(self, texts: Iterable[str | None]) -> list[Run]:
        """Reads the runs, earlier ones too, that may have made any of these digests, paths and tensors."""
        return with_earlier(self.runs(self.making(keys_of(texts))))

    def possible_parents(self, keys: set[int]) -> set[int]:
        """Returns the rows that made any of the keys, or that kept frozen a tensor which a run trained."""
        makers, made = self._makers_and_made_keys(keys)
        return makers | self._rows_with_any_key(KEPT, made)

    @functools.cached_property
    def blind_spans(self) -> list[tuple[str, float, float]]:
        """The label, start and end of each step that may have written files which it did not record."""
        field, folders = Node._fields.index("blind_span"), zip(self.rows, self._table.column(NODES))
        return [(name + node[0], *node[field]) for name, nodes in folders for node in nodes if node[field]]

    @functools.cached_property
    def edges(self) -> list[Edge]:
        """All links between recorded runs."""
        stamps = dict(zip(self.rows, self._table.column(STAMP)))
        old: dict[str, int | None] = {}
        edges: list[Edge] = []
        for block in load_index(self.folder, "links"):
            old, stored = unpack_column(block, "#links")[0]
            edges = list(map(Edge._make, stored))
        if not old.keys() <= stamps.keys():  # A run that is gone may have hidden an older parent.
            old, edges = {}, []
        changed = {name for name, stamp in stamps.items() if stamp is None or old.get(name) != stamp}
        if changed:
            names = changed.union(edge.child for edge in edges if edge.parent in changed)
            rows = set(map(self.rows.__getitem__, names))
            if len(rows) < len(stamps):
                rows |= self._possible_children([self.rows[name] for name in changed])
            edges = [edge for edge in edges if self.rows[edge.child] not in rows] + self.edges_to(rows)
        if stamps != old:
            block = pack([(["#links"], [(stamps, list(map(tuple, edges)))])])
            save_index(self.folder, [block], "links")
        return edges

    def edges_to(self, rows: set[int]) -> list[Edge]:
        """Returns the links from these rows' runs to their parents, without the cache."""
        parents = self.possible_parents({key for keys in self._keys_per_row(READ, rows) for key in keys})
        children = rows & self._possible_children(parents)
        # These may be most runs, so they are not kept.
        folders = RunGraph(self._table).runs(children | parents)
        suffixes = {id(run): suffix for folder in folders for suffix, run in labelled(folder)}
        family = Family(folders)
        return [
            Edge(
                *(run.name, suffix, link.parent.name, suffixes[id(link.parent)], link.role),
                *(tuple(each.path for each in link.checkpoints), link.matched, link.certain, link.leads_on),
            )
            for folder in folders
            if self.rows[folder.name] in children
            for suffix, run in labelled(folder)
            for link in family.parents(run)
            if link.parent
        ]

    def _possible_children(self, rows: Collection[int]) -> set[int]:
        """Returns the rows that may have read anything that these rows made, or kept frozen."""
        # Frozen tensors that no run trained are shared with every run of the same seed or download.
        _, keys = self._makers_and_made_keys({key for kept in self._keys_per_row(KEPT, rows) for key in kept})
        found: set[int] = set()
        for made in self._keys_per_row(MADE, rows):
            keys.update(made)
            if len(keys) > _KEYS_AT_ONCE:
                found |= self._rows_with_any_key(READ, keys)
                keys = set()
        return found | self._rows_with_any_key(READ, keys)

    def _makers_and_made_keys(self, keys: set[int]) -> tuple[set[int], set[int]]:
        """Returns the rows that made any of the keys, and the keys that they made."""
        makers = self._rows_with_any_key(MADE, keys)
        return makers, {key for made in self._keys_per_row(MADE, makers) for key in keys.intersection(made)}

    def _keys_per_row(self, column: str, rows: Collection[int]) -> Iterator[array[int]]:
        """Yields each row's keys. A long training has thousands, so few rows are in memory at a time."""
        ordered = sorted(rows)
        for start in range(0, len(ordered), BLOCK_ROWS):
            for cell in self._table.cells(column, ordered[start : start + BLOCK_ROWS]):
                yield array("I", cell)

    def _rows_with_any_key(self, column: str, keys: set[int]) -> set[int]:
        """Returns the rows that have any of the keys in a column."""
        found: set[int] = set()
        first = 0
        for cells in self._table.stretches(column) if keys else ():
            for start in range(0, len(cells) if first < self._table.folders else 0, _ROWS_AT_ONCE):
                some = cells[start : start + _ROWS_AT_ONCE]
                if hits := keys.intersection(array("I", b"".join(some))):
                    rows = enumerate(some, first + start)
                    found.update(row for row, cell in rows if not hits.isdisjoint(array("I", cell)))
            first += len(cells)
        return found


def _reachable(start: list[str], arrows: Iterable[tuple[str, str]]) -> list[str]:
    """Returns the names that the (from, to) arrows lead to from `start`, in any number of steps."""
    onward: defaultdict[str, list[str]] = defaultdict(list)
    for near, far in arrows:
        onward[near].append(far)
    queue = list(start)
    for name in queue:
        queue += onward.pop(name, ())
    return queue
