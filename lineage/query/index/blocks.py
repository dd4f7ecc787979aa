"""The index on disk: one checksummed file for each base, with rows stored column by column.

A query unpacks only the columns that it names. The file is replaced whole, so readers and writers need no
lock: each sees some complete index, and checks it against the runs anyway.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import marshal
import os
import sys
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from google_crc32c import value as crc32c

from lineage.disk import cache_folder, is_temporary, replace_file

Row = tuple[Sequence[str], Sequence[Any]]
"""Names, and their values."""
Block = tuple[int, dict[str, bytes]]
"""The number of rows, and each column packed as stretches: the row at which one starts, and its values."""

BLOCK_ROWS = 1024
_KEPT_SECONDS = 30 * 86400
_ABANDONED_SECONDS = 3600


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


def load_index(base: str) -> list[Block]:
    """Empty if there is none, or none that can be trusted."""
    try:
        with open(_path(base), "rb", buffering=0) as file:
            seal, content = file.read(len(_seal(b""))), file.read()
    except OSError:
        return []
    blocks: list[Block] = marshal.loads(content) if seal == _seal(content) else []
    return blocks


def save_index(base: str, blocks: list[Block]) -> None:
    """A cache that cannot be written only costs time."""
    path, content = _path(base), marshal.dumps(blocks)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        replace_file(path, _seal(content) + content)
        for other in path.parent.iterdir():
            age = time.time() - other.stat().st_mtime
            if age > (_ABANDONED_SECONDS if is_temporary(other.name) else _KEPT_SECONDS):
                other.unlink()


def _path(base: str) -> Path:
    identity = os.fsencode(f"{os.path.realpath(base)}\0{sys.implementation.cache_tag}")
    return cache_folder() / "index" / hashlib.sha256(identity).hexdigest()[:32]


def _seal(content: bytes) -> bytes:
    checksum: int = crc32c(content)
    return _code_version() + checksum.to_bytes(4, "little")


@functools.cache
def _code_version() -> bytes:
    """Rows depend on the code that made them, and an install from git changes it under one version number."""
    package = Path(__file__).parents[2]
    sources = package.rglob("*.py")
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).digest()
