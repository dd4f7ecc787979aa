"""Data in MNIST's layout: idx files, plain or gzipped, in `train/` and `test/` or all in one folder."""

from __future__ import annotations

import gzip
import math
import re
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lineage import LineageError
from trainer.examples import Data, Examples, file_names, find_folder, shown

CLASSES = 10
SAMPLE = Path(__file__).with_name("sample")

_SIDE = 28
_PREFIXES = {"train": "train", "test": "(t10k|test)"}
_LAYOUT = (
    "LeNet needs train-images-idx3-ubyte, train-labels-idx1-ubyte and their t10k- twins, "
    "plain or gzipped, in train/ and test/ or in one folder"
)


def load(datasets: Sequence[Path]) -> Data:
    """Reads the first dataset in this layout, or without any the sample. Raises LineageError."""
    folder = find_folder(datasets or [SAMPLE], _holds_data, _LAYOUT)
    return Data(_read_split(folder, "train"), _read_split(folder, "test"))


def _holds_data(folder: Path) -> bool:
    return any(_find_idx_file(folder, "train", kind) for kind in ("images", "labels"))


def _find_idx_file(folder: Path, split: str, kind: str) -> Path | None:
    # Some unpackers write a dot before `idx`. Where both are kept, the plain file sorts before its archive.
    pattern = re.compile(rf"{_PREFIXES[split]}-{kind}[-.]idx[13]-ubyte(\.gz)?")
    places = (folder / split, folder)
    return next(
        (place / name for place in places for name in file_names(place) if pattern.fullmatch(name)), None
    )


def _read_split(folder: Path, split: str) -> Examples:
    images_file, labels_file = (
        _find_idx_file(folder, split, "images"),
        _find_idx_file(folder, split, "labels"),
    )
    if images_file is None or labels_file is None:
        raise LineageError(
            f"{shown(folder)} has no {split} {'labels' if images_file else 'images'}: {_LAYOUT}"
        )
    images, labels = _read_idx(images_file, dimensions=3), _read_idx(labels_file, dimensions=1)
    if images.shape[1:] != (_SIDE, _SIDE):
        raise LineageError(
            f"{shown(images_file)} holds images of {images.shape[2]} by {images.shape[1]}: "
            f"resize them to {_SIDE} by {_SIDE}"
        )
    if len(images) != len(labels):
        raise LineageError(
            f"{shown(labels_file)} holds {len(labels)} labels for {len(images)} images: "
            "take both files from one dataset"
        )
    if labels.max() >= CLASSES:
        raise LineageError(f"{shown(labels_file)} holds the label {labels.max()}: use 0 to {CLASSES - 1}")
    return Examples(images_file.parent, images[..., np.newaxis], labels.astype(np.int32))


def _read_idx(path: Path, dimensions: int) -> NDArray[Any]:
    def damaged(cause: str) -> LineageError:
        return LineageError(f"{shown(path)} {cause}: download or copy it again")

    content = path.read_bytes()
    try:
        # Browsers unpack a download and keep its name, so the name proves nothing.
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise damaged("is cut off or damaged") from None
    header = struct.Struct(f">4s{dimensions}I")
    if len(content) < header.size:
        raise damaged("is cut off" if content else "is empty")
    magic, *shape = header.unpack_from(content)
    if magic != bytes([0, 0, 8, dimensions]):
        raise damaged(f"is no idx{dimensions}-ubyte file")
    size = math.prod(shape)
    if size == 0:
        raise damaged("holds no rows")
    if len(content) - header.size < size:
        raise damaged(f"is cut off after {len(content)} of {header.size + size} bytes")
    return np.frombuffer(content, np.uint8, size, header.size).reshape(shape)
