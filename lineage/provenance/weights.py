"""Telling weights apart by hashes of a few tensors, whatever the tensors or their file are called."""

from __future__ import annotations

import contextlib
import hashlib
import math
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import BinaryIO

from lineage.disk import StrPath
from lineage.provenance.model_folders import weight_files
from lineage.provenance.tensor_files import Shape, StoredTensor, first_bytes, tensors_in

HASHED_BYTES = 1 << 18
_MAX_TENSORS = 32
_MAX_ELEMENTS = 1 << 25  # A tensor leaves the device whole, although only its start is hashed.


def choose_sample(shapes: Mapping[str, Shape]) -> list[str]:
    """Returns the names to hash: the last tensor of each shape, then the first, and so on inwards.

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
    """Hashes shapes with leading bytes. Constant tensors are left out: unrelated networks share them."""
    hashes = {
        hashlib.sha256(ascii(shape).encode() + data[:HASHED_BYTES]).hexdigest()[:16]
        for shape, data in tensors
        if data[8:] != data[:-8]
    }
    return tuple(sorted(hashes))


def checkpoint_weights(path: StrPath, names: Collection[str] | None = None) -> tuple[str, ...]:
    """Returns the hashes of the named tensors in a checkpoint, a model's folder or an export, or of all.

    It reads `.ckpt`, safetensors, MindIR and ONNX. Empty for another or an encrypted file. Raises OSError.
    """
    wanted = ((file, each) for file, each in _tensors_at(path) if names is None or each.name in names)
    read = ((each.shape, first_bytes(file, each, HASHED_BYTES)) for file, each in wanted)
    return tensor_hashes((shape, data) for shape, data in read if data)


def sampled_weights(path: StrPath) -> tuple[str, ...]:
    """Returns what a run would record for a checkpoint, where the network is not at hand. Raises OSError."""
    shapes = {each.name: each.shape for _, each in _tensors_at(path)}
    # An optimizer names its state after the parameter, as in `moment1.head.weight`.
    own = {name: shape for name, shape in shapes.items() if shapes.get(name.partition(".")[2]) != shape}
    return checkpoint_weights(path, choose_sample(own))


def leading_bytes(path: StrPath, count: int) -> set[bytes]:
    """Returns the first bytes of each tensor, also of a file that `torch.save` wrote. Raises OSError."""
    found = {first_bytes(file, each, count) or b"" for file, each in _tensors_at(path)}
    for name in weight_files(path):
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(name) as archive:
            found.update(archive.open(each).read(count) for each in archive.namelist() if "/data/" in each)
    return found


def _tensors_at(path: StrPath) -> Iterator[tuple[BinaryIO, StoredTensor]]:
    """Yields each tensor of a checkpoint or of its shards, with the open file."""
    for name in weight_files(path):
        with open(name, "rb") as file:
            yield from ((file, each) for each in tensors_in(file))
