"""Telling weights apart by hashes of a few tensors, whatever the tensors or their file are called.

Files are read without MindSpore, and only in part: a `.ckpt` is one protobuf message of gigabytes.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import BinaryIO

from lineage.disk import StrPath

Shape = tuple[int, ...]
_Located = tuple[str, Shape, int, int]  # Name, shape, and where the content starts and ends.

_MAX_HEADER_BYTES = 1 << 25
_MAX_NAME_BYTES = 4096
_MAX_FIELDS = 100_000
_VARINT, _SIZED = 0, 2
HASHED_BYTES = 1 << 18
_MAX_TENSORS = 32
_MAX_ELEMENTS = 1 << 25  # A tensor leaves the device whole, although only its start is hashed.


def leading_bytes(file: BinaryIO, count: int, names: Collection[str] | None) -> Iterator[tuple[Shape, bytes]]:
    """The shape and first bytes of the named tensors, or of all. It stops at damage, without an error."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(9)
    header_bytes = int.from_bytes(head[:8], "little")
    is_safetensors = head[8:] == b"{" and header_bytes <= min(size, _MAX_HEADER_BYTES)
    seen = set()
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        for name, shape, start, end in (
            _safetensors(file, header_bytes) if is_safetensors else _ckpt(file, size)
        ):
            # MindSpore cuts a large tensor into several entries of one name.
            if name not in seen and (names is None or name in names) and 0 <= start <= end <= size:
                seen.add(name)
                file.seek(start)
                yield shape, file.read(min(count, end - start))


def _safetensors(file: BinaryIO, header_bytes: int) -> Iterator[_Located]:
    file.seek(8)
    for name, entry in json.loads(file.read(header_bytes)).items():
        if name != "__metadata__":
            start, end = (8 + header_bytes + offset for offset in entry["data_offsets"])
            yield name, tuple(entry["shape"]), start, end


def _ckpt(file: BinaryIO, size: int) -> Iterator[_Located]:
    """Repeated 1: {1: name, 2: {repeated 1: dimension, 2: type, 3: content}}."""
    for number, kind, start, end in _fields(file, 0, size):
        if (number, kind) != (1, _SIZED):
            return
        entry = {field: (first, last) for field, _, first, last in _fields(file, start, end)}
        if 2 in entry:
            tensor = list(_fields(file, *entry[2]))
            shape = tuple(value for field, _, value, _ in tensor if field == 1)
            file.seek(entry[1][0])
            name = file.read(min(entry[1][1] - entry[1][0], _MAX_NAME_BYTES)).decode()
            yield from ((name, shape, first, last) for field, _, first, last in tensor if field == 3)


def _fields(file: BinaryIO, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number and kind, and its start and end, or for an integer its value twice."""
    for _ in range(_MAX_FIELDS):
        if position >= end:
            return
        file.seek(position)
        number, kind = divmod(_varint(file), 8)
        value, start = _varint(file), file.tell()
        position = start + value if kind == _SIZED else start
        if kind not in (_VARINT, _SIZED) or position > end:
            raise ValueError("not a checkpoint")
        yield (number, kind, start, position) if kind == _SIZED else (number, kind, value, value)


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        (byte,) = file.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("not a checkpoint")


def choose_sample(shapes: Mapping[str, Shape]) -> list[str]:
    """The names to hash: the last tensor of each shape, then the first, and so on inwards.

    Two networks that share a backbone thus choose the same tensors of it, whatever heads they have.
    """
    by_shape: dict[Shape, list[str]] = {}
    for name, shape in shapes.items():
        by_shape.setdefault(shape, []).append(name)
    candidates = sorted(
        (min(2 * (len(names) - 1 - position), 2 * position + 1), math.prod(shape), shape, name)
        for shape, names in by_shape.items()
        for position, name in enumerate(names)
    )
    chosen: list[str] = []
    room = _MAX_ELEMENTS
    for _, size, _, name in candidates:
        if 1 < size <= room and len(chosen) < _MAX_TENSORS:
            chosen.append(name)
            room -= size
    return chosen


def tensor_hashes(tensors: Iterable[tuple[Shape, bytes]]) -> tuple[str, ...]:
    """From shapes and leading bytes. Constant tensors are left out: unrelated networks share them."""
    hashes = {
        hashlib.sha256(ascii(shape).encode() + data[:HASHED_BYTES]).hexdigest()[:16]
        for shape, data in tensors
        if data[8:] != data[:-8]
    }
    return tuple(sorted(hashes))


def checkpoint_weights(path: StrPath) -> tuple[str, ...]:
    """The hashes of all tensors in a checkpoint file, so a superset of what a run records for it.

    Empty for a file that is encrypted or no checkpoint. Raises OSError.
    """
    with open(path, "rb") as file:
        return stored_weights(file)


def stored_weights(file: BinaryIO, names: Collection[str] | None = None) -> tuple[str, ...]:
    return tensor_hashes(leading_bytes(file, HASHED_BYTES, names))
