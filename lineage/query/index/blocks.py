"""Rows stored column by column, so that a query unpacks only the columns that it names."""

from __future__ import annotations

import itertools
import marshal
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Row = tuple[Sequence[str], Sequence[Any]]
"""Names, and their values."""
Block = tuple[int, dict[str, bytes]]
"""The number of rows, and each column packed as stretches: the row at which one starts, and its values."""

BLOCK_ROWS = 1024


def pack(rows: Iterable[Row]) -> Block:
    """The order of the rows is not kept."""
    # The runs of a sweep have the same columns in the same order, so `zip` can turn them at C speed.
    shapes: dict[tuple[str, ...], list[Sequence[Any]]] = {}
    for names, values in rows:
        shapes.setdefault(tuple(names), []).append(values)
    columns: dict[str, list[tuple[int, tuple[Any, ...]]]] = {}
    start = 0
    for names, alike in shapes.items():
        for name, stretch in zip(names, zip(*alike)):
            if stretch[0] is not None or stretch.count(None) < len(stretch):
                columns.setdefault(name, []).append((start, stretch))
        start += len(alike)
    return start, {name: _packed(name, stretches) for name, stretches in columns.items()}


def _packed(name: str, stretches: Any) -> bytes:
    """Every query loads all columns but unpacks few, and always the index's own, whose names start with #."""
    content = marshal.dumps(stretches)
    return content if name.startswith("#") else zlib.compress(content, 1)


def _unpacked(name: str, packed: bytes) -> Any:
    return marshal.loads(packed if name.startswith("#") else zlib.decompress(packed))


def pack_all(rows: Iterable[Row]) -> Iterator[Block]:
    rest = iter(rows)
    while (block := pack(itertools.islice(rest, BLOCK_ROWS)))[0]:
        yield block


def unpack_column(block: Block, name: str) -> list[Any]:
    size, columns = block
    values: list[Any] = [None] * size
    if name in columns:
        for start, stretch in _unpacked(name, columns[name]):
            values[start : start + len(stretch)] = stretch
    return values


def unpack_rows(block: Block) -> list[Row]:
    rows: list[tuple[list[str], list[Any]]] = [([], []) for _ in range(block[0])]
    for name, packed in block[1].items():
        for start, stretch in _unpacked(name, packed):
            for (names, values), value in zip(rows[start : start + len(stretch)], stretch):
                names.append(name)
                values.append(value)
    return list(rows)
