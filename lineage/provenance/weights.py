"""Telling weights apart by hashes of a few tensors, whatever the tensors or their file are called."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Collection, Iterable, Mapping
from typing import BinaryIO

from lineage.disk import StrPath
from lineage.provenance.tensor_files import Shape, first_bytes, tensors_in

HASHED_BYTES = 1 << 18
_MAX_TENSORS = 32
_MAX_ELEMENTS = 1 << 25  # A tensor leaves the device whole, although only its start is hashed.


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
    """The hashes of all tensors in a checkpoint or an export, so a superset of what a run records for it.

    It reads `.ckpt`, safetensors, MindIR and ONNX. Empty for another or an encrypted file. Raises OSError.
    """
    with open(path, "rb") as file:
        return stored_weights(file)


def sampled_weights(path: StrPath) -> tuple[str, ...]:
    """What a run would record for a checkpoint, where the network is not at hand. Raises OSError."""
    with open(path, "rb") as file:
        shapes = {each.name: each.shape for each in tensors_in(file)}
        # An optimizer names its state after the parameter, as in `moment1.head.weight`.
        own = {name: shape for name, shape in shapes.items() if shapes.get(name.partition(".")[2]) != shape}
        return stored_weights(file, choose_sample(own))


def stored_weights(file: BinaryIO, names: Collection[str] | None = None) -> tuple[str, ...]:
    """The hashes of the named tensors in an open file, or of all."""
    wanted = (each for each in tensors_in(file) if names is None or each.name in names)
    read = ((each.shape, first_bytes(file, each, HASHED_BYTES)) for each in wanted)
    return tensor_hashes((shape, data) for shape, data in read if data)
