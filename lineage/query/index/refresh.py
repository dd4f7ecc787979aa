"""Bringing the index up to date, by reading again only the folders whose files have changed."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import logging
import time
from collections.abc import Container, Iterable

from lineage.query.index.blocks import BLOCK_ROWS, Block, Row, pack, pack_all, unpack_column, unpack_rows
from lineage.query.index.changes import changes
from lineage.query.index.storage import load_index, save_index
from lineage.query.index.workers import map_on_cores
from lineage.query.mirror import Mirror
from lineage.query.rows import cells_of, without_paths
from lineage.query.scanning import read_listed
from lineage.query.walking import Listing, Stamp, natural_key
from lineage.run import Run, Status
from lineage.summary.reader import read_stored

NESTED = ("metrics", "user")
"""These are also kept whole, as they were given."""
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
    listings, outdated = changes(mirror.folder, known)
    if outdated:
        lasting = [kept for block in lasting for kept in _without(outdated, block)]

    shares = [listings[start : start + BLOCK_ROWS] for start in range(0, len(listings), BLOCK_ROWS)]
    results = map_on_cores(functools.partial(_read, mirror, settled), shares)
    for warning in sorted((each for _, _, warnings in results for each in warnings), key=natural_key):
        _logger.warning("%s", warning)
    fresh = [block for block, _, _ in results if block[0]]
    if fresh or outdated:
        lasting = _compacted(lasting + fresh)
        save_index(mirror.folder, lasting)
    return lasting + [passing for _, passing, _ in results]


def _without(names: Container[str], block: Block) -> Iterable[Block]:
    valid = [name not in names for name in unpack_column(block, "run")]
    return [block] if all(valid) else pack_all(itertools.compress(unpack_rows(block), valid))


def _read(mirror: Mirror, settled: float, listings: list[Listing]) -> tuple[Block, Block, list[str]]:
    """The rows that may be kept, those that may not, and the warnings."""
    lasting: list[Row] = []
    passing: list[Row] = []
    warnings: list[str] = []
    for listing in listings:
        if run := read_listed(listing, mirror, read_stored):
            # Damage is read anew each time: it may be a passing fault, and its warning must be repeated.
            (passing if run.warnings or listing.changed > settled else lasting).append(_row(run, listing))
            warnings += run.warnings
    return pack(lasting), pack(passing), warnings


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
