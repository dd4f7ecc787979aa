"""The index on disk: one checksummed file for each base, with rows stored column by column.

A query reads only the columns that it names. The file is replaced whole, so readers and writers need no
lock: each sees some complete index, and checks it against the runs anyway.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import marshal
import operator
import os
import struct
import sys
import threading
import time
import weakref
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import google_crc32c

from lineage.disk import cache_folder, is_temporary, replace_file

Row = tuple[Sequence[str], Sequence[Any]]
"""Names, and their values."""
Block = tuple[int, Mapping[str, bytes]]
"""The number of rows, and each column packed as stretches: their rows, and their values or the only one."""

BLOCK_ROWS = 1024
STAMP = "#stamp"
"""The column that changes with a run's files. It is None in a row that must not be cached."""
_HEAD = struct.Struct("<32sIQ")  # The code's version, the checksum of what follows, the size of the contents.
_KEPT_SECONDS = 30 * 86400
_ABANDONED_SECONDS = 3600


def pack(rows: Iterable[Row]) -> Block:
    """Returns the rows as one block. They keep their order only among those with the same column names."""
    # The rows are freed first, since `marshal` keeps track of each value that something else holds too.
    size, columns = _as_columns(rows)
    return size, {name: _encode_column(name, stretches) for name, stretches in columns.items()}


def _as_columns(rows: Iterable[Row]) -> tuple[int, Mapping[str, Any]]:
    """Returns the number of rows, and each column as stretches of (first row, length, values)."""
    # The runs of a sweep have the same columns in the same order, so `zip` can turn them at C speed.
    shapes: dict[tuple[str, ...], list[Sequence[Any]]] = {}
    for names, values in rows:
        shapes.setdefault(tuple(names), []).append(values)
    columns: dict[str, list[tuple[int, int, tuple[Any, ...]]]] = {}
    start = 0
    for names, alike in shapes.items():
        size = len(alike)
        for name, stretch in zip(names, zip(*alike)):
            first = stretch[0]
            # Equal values may differ in type, as 1 and True do, unless they are text or one object.
            if first is None or type(first) is str:
                constant = first == stretch[-1] and stretch.count(first) == size
            else:
                constant = all(map(operator.is_, stretch, itertools.repeat(first)))
            if not constant or first is not None:
                columns.setdefault(name, []).append((start, size, stretch[:1] if constant else stretch))
        start += size
    return start, columns


def _encode_column(name: str, stretches: Any) -> bytes:
    """Returns a column as bytes. Those whose names start with # are read often, and are not compressed."""
    content = marshal.dumps(stretches)
    return content if name.startswith("#") else zlib.compress(content, 1)


def _decode_column(name: str, packed: bytes) -> Iterator[tuple[int, Sequence[Any]]]:
    """Yields the row at which each stretch of a column starts, and its values."""
    for start, size, values in marshal.loads(packed if name.startswith("#") else zlib.decompress(packed)):
        yield start, values if len(values) == size else values * size


def pack_all(rows: Iterable[Row]) -> Iterator[Block]:
    """Yields the rows as blocks of at most `BLOCK_ROWS`."""
    rest = iter(rows)
    while (block := pack(itertools.islice(rest, BLOCK_ROWS)))[0]:
        yield block


def unpack_column(block: Block, name: str) -> list[Any]:
    """Returns a value for each row of the block, and None where a row lacks the column."""
    size, columns = block
    values: list[Any] = [None] * size
    if name in columns:
        for start, stretch in _decode_column(name, columns[name]):
            values[start : start + len(stretch)] = stretch
    return values


def unpack_rows(block: Block) -> list[Row]:
    """Returns the block's rows. A row may lack the columns in which it had None."""
    rows: list[tuple[list[str], list[Any]]] = [([], []) for _ in range(block[0])]
    for name, packed in block[1].items():
        for start, stretch in _decode_column(name, packed):
            for (names, values), value in zip(rows[start : start + len(stretch)], stretch):
                names.append(name)
                values.append(value)
    return list(rows)


class _IndexFile:
    """An index on disk. It stays open while its blocks are in use, so that they outlast its replacement."""

    def __init__(self, path: Path) -> None:
        self._file, self._lock = open(path, "rb"), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def blocks(self) -> list[Block]:
        """Returns the blocks, whose columns are read on demand. Empty if it is damaged or from other code."""
        version, expected, size = _HEAD.unpack(self._file.read(_HEAD.size))
        chunks = iter(functools.partial(self._file.read, 1 << 18), b"")
        if version != _code_version() or _checksum(chunks) != expected:
            return []
        contents = marshal.loads(self.read(_HEAD.size, min(size, self._file.tell())))
        return [(rows, _StoredColumns(self, _HEAD.size + size, places)) for rows, places in contents]

    def read(self, start: int, size: int) -> bytes:
        if hasattr(os, "pread"):  # Forked workers share the file's position, which a lock cannot guard.
            return os.pread(self._file.fileno(), size, start)
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


class _StoredColumns(Mapping[str, bytes]):
    def __init__(self, file: _IndexFile, start: int, places: dict[str, tuple[int, int]]) -> None:
        self._file, self._start, self._places = file, start, places

    def __getitem__(self, name: str) -> bytes:
        offset, size = self._places[name]
        return self._file.read(self._start + offset, size)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def load_index(base: str, kind: str = "runs") -> list[Block]:
    """Returns the cached blocks of a base, or none if the file is missing, damaged or from other code."""
    try:
        return _IndexFile(_index_path(base, kind)).blocks()
    except (OSError, EOFError, ValueError, struct.error):
        return []


def save_index(base: str, blocks: list[Block], kind: str = "runs") -> None:
    """Replaces the cached blocks, and deletes old caches. A failure is ignored, since it only costs time.

    On Windows, nobody may have the old file open.
    """
    chunks, contents, offset = [], [], 0
    for rows, columns in blocks:
        places = {}
        for name, packed in columns.items():
            places[name] = offset, len(packed)
            chunks.append(packed)
            offset += len(packed)
        contents.append((rows, places))
    chunks.insert(0, marshal.dumps(contents))
    path, head = _index_path(base, kind), _HEAD.pack(_code_version(), _checksum(chunks), len(chunks[0]))
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        replace_file(path, b"".join([head, *chunks]))
        for other in path.parent.iterdir():
            age = time.time() - other.stat().st_mtime
            if age > (_ABANDONED_SECONDS if is_temporary(other.name) else _KEPT_SECONDS):
                other.unlink()


def _index_path(base: str, kind: str) -> Path:
    identity = os.fsencode(f"{os.path.realpath(base)}\0{kind}\0{sys.implementation.cache_tag}")
    return cache_folder() / "index" / hashlib.sha256(identity).hexdigest()[:32]


def _checksum(chunks: Iterable[bytes]) -> int:
    return functools.reduce(google_crc32c.extend, chunks, 0)


@functools.cache
def _code_version() -> bytes:
    """Returns a hash of the package's source, which an install from git changes under one version number."""
    package = Path(__file__).parents[3]
    sources = sorted(map(str, package.rglob("*.py")))
    return hashlib.sha256(b"".join(Path(path).read_bytes() for path in sources)).digest()
