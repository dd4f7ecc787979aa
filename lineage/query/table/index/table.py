"""All runs below a base as columns, kept current by reading again only the folders that changed."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import logging
import operator
import time
from array import array
from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from lineage.process.liveness import status_now
from lineage.query.table.fields import FIELDS, NESTED, in_field_order
from lineage.query.table.index.blocks import (
    BLOCK_ROWS,
    STAMP,
    Block,
    Row,
    load_index,
    pack_all,
    save_index,
    unpack_column,
    unpack_rows,
)
from lineage.query.table.rows import cells_of, listed_cells, peak_rates, without_paths
from lineage.query.table.scanning import Listing, named_trainings, natural_key, read_listed, scan_in_parts
from lineage.run import Process, Run, Status
from lineage.storage.mirror import Mirror
from lineage.summary.reader import read_folder, read_stored

ORDER, _LIVENESS, _EARLIER = "#order", "#liveness", "#earlier"
EARLIER_RUN = "#training"
"""In the row of a run that is not its folder's latest: the folder's name, and what follows the @."""
PARENT_COLUMNS = ("parent", "parent_run")
"""These are slow, since they depend on the other runs."""
# A file that changed this recently could change again within the same tick of its file system's clock.
_SETTLED_SECONDS = 2.0
_MAX_SMALL_BLOCKS = 8
_BATCH_RUNS = 32
_Cells = Callable[[Run], tuple[list[str], list[Any]]]
_logger = logging.getLogger("lineage")


def current_blocks(mirror: Mirror, cells: _Cells, *, brief: bool = False) -> list[Block]:
    """Returns a row for each run folder, after reading those that changed and saving the index.

    `cells` makes a run's row. With `brief` only `LISTED_KEYS` are needed. Until there is a full index those
    have a small one, which is built in half the time.
    """
    settled = time.time() - _SETTLED_SECONDS
    kind, cached = "runs", load_index(mirror.folder)
    if brief and not cached:
        kind, cells, cached = "brief", listed_cells, load_index(mirror.folder, "brief")
    # Small, since the workers copy each page of memory in which they so much as look at an object.
    known = set(itertools.chain.from_iterable(unpack_column(block, STAMP) for block in cached))
    parts = list(
        scan_in_parts(mirror.folder, functools.partial(_read_changed, mirror, cells, known, settled))
    )
    for warning in sorted((each for part in parts for each in part.warnings), key=natural_key):
        _logger.warning("%s", warning)
    fresh = [block for part in parts for block in part.cached]
    outdated = sum(len(part.unchanged) for part in parts) < len(known)
    if outdated:
        unchanged = {key for part in parts for key in part.unchanged}
        cached = [kept for block in cached for kept in _drop_outdated(unchanged, block)]
    if fresh or outdated:
        # Copying the columns into memory lets the old file close.
        cached = [(size, dict(columns)) for size, columns in _merge_small_blocks(cached + fresh)]
        save_index(mirror.folder, cached, kind)
    return cached + [block for part in parts for block in part.uncached]


def _drop_outdated(keys: Container[int], block: Block) -> Iterable[Block]:
    """Returns the block without the rows whose stamp is not among `keys`."""
    valid = [key in keys for key in unpack_column(block, STAMP)]
    return [block] if all(valid) else pack_all(itertools.compress(unpack_rows(block), valid))


class _ScannedPart(NamedTuple):
    """What was found in one part of the tree."""

    unchanged: array[int]
    """The stamps of the folders whose rows in the index still hold."""
    cached: list[Block]
    """New rows for the index."""
    uncached: list[Block]
    """Rows of runs that are damaged or may still be changing, which must not go into the index."""
    warnings: list[str]


def _read_changed(
    mirror: Mirror, cells: _Cells, known: set[int], settled: float, listings: list[Listing]
) -> _ScannedPart:
    """Reads the folders whose stamps are not `known`. Files that changed after `settled` are not cached."""
    part, changed = _ScannedPart(array("q"), [], [], []), []
    for listing in listings:
        if known and (key := listing.key) in known:
            part.unchanged.append(key)
        else:
            changed.append(listing)
    uncached: list[Row] = []

    def cacheable_rows() -> Iterator[Row]:
        for listing, run in _read_in_batches(changed, mirror):
            if run:
                part.warnings.extend(run.warnings)
                # Damage is read anew each time: it may be a passing fault, and its warning must be repeated.
                if run.warnings or listing.changed > settled:
                    uncached.append(_index_row(run, cells, None))
                else:
                    yield _index_row(run, cells, listing.key)

    part.cached.extend(pack_all(cacheable_rows()))
    part.uncached.extend(pack_all(uncached))
    return part


def _read_in_batches(listings: list[Listing], mirror: Mirror) -> Iterator[tuple[Listing, Run | None]]:
    """Yields each listing with its run. Batches make decoding and building rows a tenth quicker."""
    for start in range(0, len(listings), _BATCH_RUNS):
        yield from [
            (each, read_listed(each, mirror, read_stored)) for each in listings[start : start + _BATCH_RUNS]
        ]


def _index_row(run: Run, cells: _Cells, stamp: int | None, order: str | None = None) -> Row:
    """Returns a run's `cells`, and the hidden columns by which the index sorts and refreshes it."""
    names, values = cells(run)
    # What became of a stored `running` changes with time, so the index keeps what it is judged by.
    running = run.status is Status.RUNNING
    liveness = (
        (run.process and dataclasses.astuple(run.process), run.updated, run.synthetic) if running else None
    )
    names += (*NESTED, ORDER, _LIVENESS, STAMP, _EARLIER)
    values += (run.metrics, without_paths(run.user))
    values += (order or natural_key(run.name), liveness, stamp, len(run.earlier) or None)
    return names, values


def _merge_small_blocks(blocks: list[Block]) -> list[Block]:
    small = [block for block in blocks if block[0] < BLOCK_ROWS // 2]
    if len(small) < _MAX_SMALL_BLOCKS:
        return blocks
    rows = itertools.chain.from_iterable(map(unpack_rows, small))
    return [block for block in blocks if block[0] >= BLOCK_ROWS // 2] + list(pack_all(rows))


def _earlier_rows(mirror: Mirror, blocks: list[Block]) -> Iterator[Row]:
    """Yields a row for each run that is not its folder's latest. They are few, and not in the index."""
    for block in blocks:
        if _EARLIER in block[1]:
            for name in itertools.compress(unpack_column(block, "run"), unpack_column(block, _EARLIER)):
                trainings = named_trainings(run) if (run := _read_run(mirror, name)) else {}
                for number, (key, each) in enumerate(list(trainings.items())[:-1]):
                    order = natural_key(name).replace("\0", f"\0\0{number:09}", 1)  # Just before the latest.
                    named = dataclasses.replace(each, name=f"{name}@{key}")
                    names, values = _index_row(named, cells_of, None, order)
                    yield [*names, EARLIER_RUN], [*values, (name, key)]


def _read_run(mirror: Mirror, name: str) -> Run | None:
    """Returns a folder's run, or None if it has been deleted since it was listed."""
    try:
        run = read_folder(mirror.folder_of(name), name)
    except OSError:
        return None
    return run and mirror.at_source(run)


class Table:
    """The runs below a base: a row for each folder, in no order, or with `earlier` for each run in it."""

    def __init__(self, mirror: Mirror, blocks: list[Block], *, earlier: bool = False) -> None:
        self.mirror = mirror
        self._blocks = blocks
        self.folders = len(self)
        """How many rows are those of folders. The rows of earlier runs follow them."""
        if earlier:
            self._blocks = [*self._blocks, *pack_all(_earlier_rows(mirror, self._blocks))]
        self._unpacked: dict[str, list[Any]] = {}
        stored = {name for name in set().union(*(columns for _, columns in self._blocks)) if name[0] != "#"}
        if not stored.isdisjoint(("parent", "initial_weights")):
            stored.update(PARENT_COLUMNS)
        self.known = in_field_order(stored.difference(NESTED))
        """The columns that some run has."""
        self.columns = dict.fromkeys([*self.known, *(field.name for field in FIELDS if not field.family)])
        """Those that may be named."""
        self.columns.setdefault("pipeline")

    @classmethod
    def of_runs(cls, runs: Iterable[Run]) -> Table:
        """Returns a table of runs that are in memory, for a condition to test. It has no links."""
        rows = (_index_row(dataclasses.replace(each, process=None), cells_of, None) for each in runs)
        return cls(Mirror("", ""), list(pack_all(rows)))

    def __len__(self) -> int:
        return sum(size for size, _ in self._blocks)

    def stretches(self, name: str) -> Iterator[list[Any]]:
        """Yields a column as it is stored, in consecutive parts that are not kept in memory."""
        return (unpack_column(block, name) for block in self._blocks)

    def column(self, name: str) -> list[Any]:
        """Returns `cells` for all rows, and keeps them in memory."""
        if name not in self._unpacked:
            self._unpacked[name] = self.cells(name, range(len(self)))
        return self._unpacked[name]

    def cells(self, name: str, positions: Sequence[int]) -> list[Any]:
        """Returns some rows of a column, with current statuses."""
        if name in self._unpacked:
            return list(map(self._unpacked[name].__getitem__, positions))
        if name == "status":
            return self._statuses(positions)
        if name == "max_learning_rate":
            return peak_rates(lambda each: self._stored(each, positions))
        values = self._stored(name, positions)
        return [each or [] for each in values] if name == "tags" else values

    def runs(self, positions: Sequence[int]) -> list[Run | None]:
        """Reads the rows' runs in full. One that has been deleted since is None."""
        runs = []
        for name, training in zip(self.cells("run", positions), self.cells(EARLIER_RUN, positions)):
            run = _read_run(self.mirror, training[0] if training else name)
            if run and training:
                run = named_trainings(run).get(training[1])
                run = run and dataclasses.replace(run, name=name)
            runs.append(run)
        return runs

    def run(self, position: int) -> Run | None:
        """Reads one row's run, as `runs` does, and keeps the names unpacked for the next call."""
        self.column("run")
        self.column(EARLIER_RUN)
        return self.runs([position])[0]

    def _stored(self, name: str, positions: Sequence[int]) -> list[Any]:
        """Returns some rows of a column as it is stored, unpacking only the blocks that they are in."""
        if len(positions) * 4 > len(self):
            values = functools.reduce(operator.iadd, self.stretches(name), list[Any]())
            if positions == range(len(self)):
                return values
            if (values[0] is None or type(values[0]) is str) and values.count(values[0]) == len(values):
                return values[: len(positions)]
            return list(map(values.__getitem__, positions))
        wanted, start = sorted(positions), 0
        found: dict[int, Any] = {}
        for block in self._blocks:
            inside = wanted[bisect_left(wanted, start) : bisect_left(wanted, start + block[0])]
            if inside and name in block[1]:
                values = unpack_column(block, name)
                found.update({position: values[position - start] for position in inside})
            start += block[0]
        return list(map(found.get, positions))

    def _statuses(self, positions: Sequence[int]) -> list[Any]:
        """Returns the statuses, with a stored `running` judged as running, killed or silent."""
        statuses, liveness = self._stored("status", positions), self._stored(_LIVENESS, positions)
        for place in itertools.compress(itertools.count(), liveness):
            process, updated, synthetic = liveness[place]
            status = status_now(process and Process(*process), updated, synthetic)
            # It may have written its end and left since we listed its folder.
            if status is Status.KILLED and (run := self.run(positions[place])):
                status = run.status
            statuses[place] = status.value
        return statuses
