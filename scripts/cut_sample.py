"""Cuts the sample in trainer/lenet/sample from Debian's `dataset-fashion-mnist`.

    python scripts/cut_sample.py [SOURCE [TARGET]]

It keeps the first images of each class, unchanged and in their order.
"""

import collections
import gzip
import struct
import sys
from pathlib import Path

SOURCE = Path("/usr/share/datasets/fashion-mnist")
TARGET = Path(__file__).resolve().parents[1] / "trainer" / "lenet" / "sample"
SPLITS = {"train": ("train", 256), "test": ("t10k", 50)}
"""Each folder's file prefix, and the images that it takes of a class."""
SIDE = 28


def cut(source: Path, target: Path, prefix: str, per_class: int) -> None:
    images_name, labels_name = f"{prefix}-images-idx3-ubyte.gz", f"{prefix}-labels-idx1-ubyte.gz"
    images = gzip.decompress((source / images_name).read_bytes())[16:]
    labels = gzip.decompress((source / labels_name).read_bytes())[8:]
    seen: collections.Counter[int] = collections.Counter()
    rows = []
    for row, label in enumerate(labels):
        seen[label] += 1
        if seen[label] <= per_class:
            rows.append(row)
    pixels = b"".join(images[row * SIDE**2 : (row + 1) * SIDE**2] for row in rows)
    target.mkdir(parents=True, exist_ok=True)
    for name, content in {
        images_name: struct.pack(">4I", 0x803, len(rows), SIDE, SIDE) + pixels,
        labels_name: struct.pack(">2I", 0x801, len(rows)) + bytes(labels[row] for row in rows),
    }.items():
        (target / name).write_bytes(gzip.compress(content, mtime=0))


def main(source: Path = SOURCE, target: Path = TARGET) -> None:
    for split, (prefix, per_class) in SPLITS.items():
        cut(source, target / split, prefix, per_class)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
