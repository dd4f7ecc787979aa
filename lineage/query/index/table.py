"""All runs below a base as columns, kept current by reading again only the folders that changed."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import logging
import time
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

from lineage.process.liveness import status_now
from lineage.query.fields import FIELDS, NESTED, in_field_order
from lineage.query.index.blocks import (
    BLOCK_ROWS,
    Block,
    Row,
    load_index,
    pack_all,
    save_index,
    unpack_column,
    unpack_rows,
)
from lineage.query.rows import cells_of, without_paths
from lineage.query.scanning import Listing, Stamp, natural_key, read_listed, scan_in_parts
from lineage.run import Process, Run, Status
from lineage.storage.mirror import Mirror
from lineage.summary.reader import read_folder, read_stored

ORDER, LIVENESS, _STAMP = "#order", "#liveness", "#stamp"
# A file that changed this recently could change again within the same tick of its file system's clock.
_SETTLED_SECONDS = 2.0
_MAX_SMALL_BLOCKS = 8
_logger = logging.getLogger("lineage")


def current_blocks(mirror: Mirror) -> list[Block]:
    settled = time.time() - _SETTLED_SECONDS
    lasting = load_index(mirror.folder)
    known: dict[str, Stamp] = {}
    for block in lasting:
        known.update(zip(unpack_column(block, "run"), unpack_column(block, _STAMP)))
    parts = list(scan_in_parts(mirror.folder, functools.partial(_read_changed, mirror, known, settled)))
    for warning in sorted((each for part in parts for each in part.warnings), key=natural_key):
        _logger.warning("%s", warning)
    fresh = [block for part in parts for block in part.lasting]
    outdated = sum(len(part.unchanged) for part in parts) < len(known)
    if outdated:
        unchanged = {name for part in parts for name in part.unchanged}
        lasting = [kept for block in lasting for kept in _only(unchanged, block)]
    if fresh or outdated:
        lasting = _compacted(lasting + fresh)
        save_index(mirror.folder, lasting)
    return lasting + [block for part in parts for block in part.passing]


def _only(names: Container[str], block: Block) -> Iterable[Block]:
    valid = [name in names for name in unpack_column(block, "run")]
    return [block] if all(valid) else pack_all(itertools.compress(unpack_rows(block), valid))


class _Part(NamedTuple):
    """What was found in one part of the tree."""

    unchanged: list[str]
    lasting: list[Block]
    passing: list[Block]
    """Rows that must not go into the index."""
    warnings: list[str]


def _read_changed(mirror: Mirror, known: dict[str, Stamp], settled: float, listings: list[Listing]) -> _Part:
    part, changed = _Part([], [], [], []), []
    for listing in listings:
        if known.get(listing.name) == listing.stamp:
            part.unchanged.append(listing.name)
        else:
            changed.append(listing)
    passing: list[Row] = []

    def lasting_rows() -> Iterator[Row]:
        for listing in changed:
            if run := read_listed(listing, mirror, read_stored):
                part.warnings.extend(run.warnings)
                # Damage is read anew each time: it may be a passing fault, and its warning must be repeated.
                if run.warnings or listing.changed > settled:
                    passing.append(_row(run, listing))
                else:
                    yield _row(run, listing)

    part.lasting.extend(pack_all(lasting_rows()))
    part.passing.extend(pack_all(passing))
    return part


def _row(run: Run, listing: Listing) -> Row:
    names, values = cells_of(run)
    # What became of a stored `running` changes with time, so only the evidence is kept.
    running = run.status is Status.RUNNING
    evidence = (
        (run.process and dataclasses.astuple(run.process), run.updated, run.synthetic) if running else None
    )
    names += (*NESTED, ORDER, LIVENESS, _STAMP)
    values += (run.metrics, without_paths(run.user), natural_key(run.name), evidence, listing.stamp)
    return names, values


def _compacted(blocks: list[Block]) -> list[Block]:
    small = [block for block in blocks if block[0] < BLOCK_ROWS // 2]
    if len(small) < _MAX_SMALL_BLOCKS:
        return blocks
    rows = itertools.chain.from_iterable(map(unpack_rows, small))
    return [block for block in blocks if block[0] >= BLOCK_ROWS // 2] + list(pack_all(rows))


class Table:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self._blocks = current_blocks(mirror)
        self._unpacked: dict[str, list[Any]] = {}
        stored = {name for _, columns in self._blocks for name in columns if not name.startswith("#")}
        self.known = in_field_order(stored.difference(NESTED))
        """The columns that some run has."""
        self.columns = dict.fromkeys([*self.known, *(field.name for field in FIELDS if not field.family)])
        """Those that may be named."""
        self.columns.setdefault("pipeline")

    def __len__(self) -> int:
        return sum(size for size, _ in self._blocks)

    def column(self, name: str) -> list[Any]:
        if name not in self._unpacked:
            values = [*itertools.chain.from_iterable(unpack_column(block, name) for block in self._blocks)]
            self._unpacked[name] = self._judged(values) if name == "status" else values
        return self._unpacked[name]

    def cells(self, name: str, positions: list[int]) -> list[Any]:
        """Part of a column. A few rows cost only the blocks that they are in."""
        if name == "status" or name in self._unpacked or len(positions) * 4 > len(self):
            return list(map(self.column(name).__getitem__, positions))
        wanted, start = sorted(positions), 0
        found: dict[int, Any] = {}
        for block in self._blocks:
            inside = wanted[bisect_left(wanted, start) : bisect_left(wanted, start + block[0])]
            if inside and name in block[1]:
                values = unpack_column(block, name)
                found.update({position: values[position - start] for position in inside})
            start += block[0]
        return list(map(found.get, positions))

    def _judged(self, statuses: list[Any]) -> list[Any]:
        for position, evidence in enumerate(self.column(LIVENESS)):
            if evidence:
                process, updated, synthetic = evidence
                status = status_now(process and Process(*process), updated, synthetic)
                if status is Status.KILLED:
                    # It may have written its end and left since we listed its folder.
                    name = self.column("run")[position]
                    with contextlib.suppress(OSError):
                        run = read_folder(self.mirror.folder_of(name), name)
                        status = run.status if run else status
                statuses[position] = status.value
        return statuses
