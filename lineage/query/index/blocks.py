"""Rows stored column by column, so that a query unpacks only the columns that it names."""

from __future__ import annotations

import marshal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]
Block = tuple[int, dict[str, bytes]]
"""The number of rows, and each column's packed values: a list, or where most are unknown a dict by row."""

BLOCK_ROWS = 2048


def pack(rows: Sequence[Row]) -> Block:
    # The runs of a sweep have the same columns in the same order, so `zip` can turn them at C speed.
    shapes: dict[tuple[str, ...], list[int]] = {}
    for position, row in enumerate(rows):
        shapes.setdefault(tuple(row), []).append(position)
    columns: dict[str, dict[int, Any]] = {}
    for names, positions in shapes.items():
        for name, values in zip(names, zip(*[rows[position].values() for position in positions])):
            columns.setdefault(name, {}).update(zip(positions, values))
    size = len(rows)
    return size, {
        name: marshal.dumps(cells if len(cells) * 4 < size else list(map(cells.get, range(size))))
        for name, cells in columns.items()
    }


def unpack_column(block: Block, name: str) -> list[Any]:
    size, columns = block
    if name not in columns:
        return [None] * size
    cells = marshal.loads(columns[name])
    return cells if type(cells) is list else list(map(cells.get, range(size)))


def unpack_rows(block: Block) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in range(block[0])]
    for name in block[1]:
        for row, value in zip(rows, unpack_column(block, name)):
            if value is not None:
                row[name] = value
    return rows


def pack_all(rows: Iterable[Row]) -> Iterator[Block]:
    batch: list[Row] = []
    for row in rows:
        batch.append(row)
        if len(batch) == BLOCK_ROWS:
            yield pack(batch)
            batch = []
    if batch:
        yield pack(batch)
