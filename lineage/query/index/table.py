"""The rows of all runs below a base, reading again only the folders whose files have changed."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import time
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from lineage.liveness import status_now
from lineage.query.fields import FIELDS, in_field_order
from lineage.query.index.blocks import BLOCK_ROWS, Block, Row, pack_all, unpack_column, unpack_rows
from lineage.query.index.storage import load_index, save_index
from lineage.query.mirror import Mirror
from lineage.query.rows import row_of, without_paths
from lineage.query.scanning import read_listed
from lineage.query.walking import Listing, natural_key, scan
from lineage.run import Process, Run, Status
from lineage.summary.reader import read_folder, read_stored

# A file that changed this recently could change again within the same tick of its file system's clock.
_SETTLED_SECONDS = 2.0
NESTED = ("metrics", "user")
"""These are also kept whole, as they were given."""
ORDER = "#order"
_STAMP, _LIVENESS = "#stamp", "#liveness"


class Table:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self._blocks = _current_blocks(mirror)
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
        if name == "status" or name in self._unpacked:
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
        """What became of a stored `running` changes with time, so the index holds only the evidence."""
        for position, evidence in enumerate(self.column(_LIVENESS)):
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


def _current_blocks(mirror: Mirror) -> list[Block]:
    settled = time.time() - _SETTLED_SECONDS
    unread = {listing.name: listing for listing in scan(mirror.folder)}
    stored = load_index(mirror.folder)
    whole: list[Block] = []
    broken: list[tuple[Block, list[bool]]] = []
    for block in stored:
        valid = [
            name in unread and unread[name].stamp == stamp and bool(unread.pop(name))
            for name, stamp in zip(unpack_column(block, "run"), unpack_column(block, _STAMP))
        ]
        if all(valid):
            whole.append(block)
        else:
            broken.append((block, valid))

    passing: list[Row] = []

    def lasting() -> Iterator[Row]:
        for block, valid in broken:
            yield from itertools.compress(unpack_rows(block), valid)
        for run in read_listed(sorted(unread.values()), mirror, read_stored):
            listing = unread[run.name]
            # Damage is read anew each time: it may be a passing fault, and its warning must be repeated.
            if run.warnings or listing.changed > settled:
                passing.append(_stored_row(run, listing))
            else:
                yield _stored_row(run, listing)

    fresh = list(pack_all(lasting()))
    if fresh or broken:
        whole = _compacted(whole + fresh)
        save_index(mirror.folder, whole)
    return whole + list(pack_all(passing))


def _compacted(blocks: list[Block]) -> list[Block]:
    small = [block for block in blocks if block[0] < BLOCK_ROWS // 2]
    if len(small) < 8:
        return blocks
    rows = itertools.chain.from_iterable(map(unpack_rows, small))
    return [block for block in blocks if block[0] >= BLOCK_ROWS // 2] + list(pack_all(rows))


def _stored_row(run: Run, listing: Listing) -> Row:
    row = row_of(run)
    row["metrics"], row["user"] = run.metrics, without_paths(run.user)
    row[_STAMP], row[ORDER] = listing.stamp, natural_key(run.name)
    if run.status is Status.RUNNING:
        row[_LIVENESS] = run.process and dataclasses.astuple(run.process), run.updated, run.synthetic
    return row
