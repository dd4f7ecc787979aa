"""Finding in the index the runs that may be related to some others, so that only those are read in full.

Each search takes one pass over a column of keys, and gives a few rows too many. `Family` then decides.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from lineage.query.graph.link_keys import KEPT, MADE, READ, keys_of, link_cells
from lineage.query.graph.parents import Family, Link, trainings_of
from lineage.query.table.index.blocks import BLOCK_ROWS
from lineage.query.table.index.table import EARLIER, Table
from lineage.query.table.quieting import only_warnings
from lineage.query.table.scanning import USUAL_BASE, named_trainings, natural_key
from lineage.run import Run, Training
from lineage.storage.mirror import mirror_of
from lineage.storage.urls import identity, is_bucket_url
from lineage.summary.annotations import key_of
from lineage.summary.names import is_lineage_name

_ROWS_AT_ONCE = 32
_KEYS_AT_ONCE = 500_000
_KEYS_REMEMBERED = 10_000
_NEIGHBOURS_TRIED = 20
_FOLDERS_UNASKED = 1000
_logger = logging.getLogger("lineage")


class Relatives:
    """Rows are positions in the table."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._runs: dict[int, Run | None] = {}
        self._searched: dict[str, tuple[set[int], set[int]]] = {}

    def making(self, texts: Collection[str]) -> set[int]:
        """The rows that may have written or trained any of these digests, paths and tensors."""
        return self._holding(MADE, set(keys_of(texts)))

    def reading(self, texts: Collection[str]) -> set[int]:
        return self._holding(READ, set(keys_of(texts)))

    def parents(self, rows: Collection[int]) -> set[int]:
        """All that `Family` would weigh as a parent of these rows."""
        return self.makers_and_holders(self._keys(READ, rows))

    def makers_and_holders(self, keys: set[int]) -> set[int]:
        makers, trained = self._makers_of(keys)
        return makers | self._holding(KEPT, trained)

    def children(self, rows: Collection[int]) -> set[int]:
        # Frozen tensors that no run trained are shared with every run of the same seed or download.
        _, trained = self._makers_of(self._keys(KEPT, rows))
        found: set[int] = set()
        for made in self._keys_of_each(MADE, rows):
            trained.update(made)
            if len(trained) > _KEYS_AT_ONCE:
                found |= self._holding(READ, trained)
                trained = set()
        return found | self._holding(READ, trained)

    def ancestors(self, rows: Collection[int]) -> set[int]:
        return _closure(rows, self.parents)

    def descendants(self, rows: Collection[int]) -> set[int]:
        return _closure(rows, self.children)

    def with_one_training(self, rows: Collection[int]) -> set[int]:
        return {row for row, earlier in zip(rows, self._table.cells(EARLIER, list(rows))) if not earlier}

    def with_parents(self, rows: set[int]) -> set[int]:
        """Enough for a `Family` to give each of `rows` the parents that it has among all runs."""
        return rows | self.parents(rows)

    def runs(self, rows: Iterable[int]) -> list[Run]:
        """In the order of their names. A row always gives the same object."""
        found = [run for run in map(self.run, rows) if run]
        return sorted(found, key=lambda run: natural_key(run.name))

    def rows_of(self, rows: Iterable[int], runs: Iterable[Run]) -> set[int]:
        """Those among `rows` that hold one of the runs."""
        names = {run.name for run in runs}
        return {row for row in rows if (run := self.run(row)) and run.name in names}

    def run(self, row: int) -> Run | None:
        """None if it has been deleted since."""
        if row not in self._runs:
            self._runs[row] = self._table.run(row)
        return self._runs[row]

    def _makers_of(self, keys: set[int]) -> tuple[set[int], set[int]]:
        """Also which of the keys they made."""
        makers = self._holding(MADE, keys)
        return makers, keys.intersection(itertools.chain.from_iterable(self._keys_of_each(MADE, makers)))

    def _keys(self, column: str, rows: Collection[int]) -> set[int]:
        return set(itertools.chain.from_iterable(self._keys_of_each(column, rows)))

    def _keys_of_each(self, column: str, rows: Collection[int]) -> Iterator[array[int]]:
        """A long training has thousands, so only some rows are in memory at a time."""
        ordered = sorted(rows)
        for start in range(0, len(ordered), BLOCK_ROWS):
            for cell in self._table.cells(column, ordered[start : start + BLOCK_ROWS]):
                yield array("I", cell)

    def _holding(self, column: str, keys: set[int]) -> set[int]:
        """Keys that were searched for before can only be in the rows that were found then."""
        if not keys:
            return set()
        searched, rows = self._searched.setdefault(column, (set(), set()))
        if keys <= searched and len(rows) <= _ROWS_AT_ONCE:
            cells = zip(rows, self._table.cells(column, list(rows)))
            return {row for row, cell in cells if not keys.isdisjoint(array("I", cell))}
        found = self._search(column, keys)
        if len(keys) <= _KEYS_REMEMBERED:
            searched |= keys
            rows |= found
        return found

    def _search(self, column: str, keys: set[int]) -> set[int]:
        found: set[int] = set()
        first = 0
        for cells in self._table.stretches(column):
            for start in range(0, len(cells), _ROWS_AT_ONCE):
                some = cells[start : start + _ROWS_AT_ONCE]
                if hits := keys.intersection(array("I", b"".join(some))):
                    rows = enumerate(some, first + start)
                    found.update(row for row, cell in rows if not hits.isdisjoint(array("I", cell)))
            first += len(cells)
        return found


def _closure(rows: Collection[int], step: Callable[[Collection[int]], set[int]]) -> set[int]:
    """The rows that one step or more lead to."""
    found: set[int] = set()
    latest = set(rows)
    while latest:
        reached = step(latest)
        latest = reached.difference(found, rows)
        found |= reached
    return found


def parent_cells(table: Table, positions: Collection[int]) -> dict[int, tuple[str | None, str | None]]:
    """The columns `parent` and `parent_run`, for the rows whose start certainly comes from a recorded run.

    Of checkpoints that fit equally well, none is named.
    """
    relatives = Relatives(table)
    candidates = relatives.parents(positions)
    children = relatives.children(candidates).intersection(positions)
    runs = {row: run for row in children | candidates if (run := relatives.run(row))}
    # In a table with a row for each training, an earlier one must not count twice.
    listed = {(run.folder, key_of(run)) for run in runs.values()}
    earlier_names = {}
    for row, run in runs.items():
        if run.earlier:
            for key, each in list(named_trainings(run).items())[:-1]:
                earlier_names[id(each)] = f"{run.name}@{key}"
            others = tuple(each for each in run.earlier if (run.folder, key_of(each)) not in listed)
            runs[row] = replace(run, earlier=others)
    family = Family(runs.values())
    return {
        row: (
            link.checkpoints[0].path if len(link.checkpoints) == 1 else None,
            earlier_names.get(id(link.parent), link.parent.name),
        )
        for row in children.intersection(runs)
        for link in family.parents(runs[row])
        if link.parent and link.certain and not link.role
    }


def parents_of(run: Run, base: str | None = None) -> list[Link]:
    """Among the runs below `base`, or else those beside it if they are few."""
    training = run.training or Training()
    has_clues = training.initial_weights or training.parent or run.inputs
    found = [run]
    if not base and has_clues and (base := _folder_of_runs(run.folder)) and not _is_small(base):
        _logger.warning("parents were not looked for in %s, which may take long; name it with --dir", base)
        base = None
    if base:
        with only_warnings(lambda _: False):  # Damage in a neighbour is no news about this run.
            relatives = Relatives(Table(mirror_of(base)))
        found = relatives.runs(relatives.makers_and_holders(set(array("I", link_cells(run)[2]))))
        if all(identity(each.folder) != identity(run.folder) for each in found):
            found.append(run)
    family = Family(found)
    # If the index led to the run's own folder, the copy that was read there stands for it.
    own = (each for each, _ in trainings_of(found) if identity(each.folder) == identity(run.folder))
    return family.parents(next((each for each in own if key_of(each) == key_of(run)), run))


def _is_small(base: str) -> bool:
    """Only a listing of it all would tell that of a bucket."""
    folders = [base]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            inside = (each.path for each in entries if each.is_dir())
            folders += itertools.islice(inside, _FOLDERS_UNASKED + 1)
        if len(folders) - 1 > _FOLDERS_UNASKED:
            return False
    return not is_bucket_url(base)


def _folder_of_runs(folder: str) -> str | None:
    """The nearest folder above that is called `runs`, or else the one above if it holds mostly runs."""
    place = folder.rstrip("/") if is_bucket_url(folder) else os.path.abspath(folder).replace(os.sep, "/")
    before, runs, _ = place.rpartition(f"/{USUAL_BASE}/")
    if runs or is_bucket_url(place):
        return before + runs.rstrip("/") or None
    with contextlib.suppress(OSError), os.scandir(above := os.path.dirname(place)) as entries:
        some = list(itertools.islice((each for each in entries if each.is_dir()), _NEIGHBOURS_TRIED))
        if 2 * sum(any(map(is_lineage_name, os.listdir(each))) for each in some) >= len(some):
            return above
    return None
