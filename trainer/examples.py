"""Labelled images in memory, and the search for them among a job's datasets."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from lineage import LineageError
from lineage.staging import origin_of
from trainer.console import warn

_DEPTH = 4
_NAMES_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Examples:
    """A source for `GeneratorDataset`. MindSpore's own sources read neither gzip nor labels in file names."""

    dataset_dir: Path
    """The lineage callbacks look for this name."""
    images: NDArray[Any]
    """Rows, height, width, and one channel of bytes."""
    labels: NDArray[Any]

    def where(self, chosen: NDArray[Any]) -> Examples:
        """Returns the rows that a mask chooses."""
        return Examples(self.dataset_dir, self.images[chosen], self.labels[chosen])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[NDArray[Any], NDArray[Any]]:
        # The ellipsis keeps a lone label an array: MindSpore refuses numpy 2's scalars.
        return self.images[index], self.labels[index, ...]


@dataclass(frozen=True)
class Data:
    train: Examples
    test: Examples


def find_folder(datasets: Sequence[Path], holds_data: Callable[[Path], bool], cure: str) -> Path:
    """Returns the shallowest folder with data in the first dataset that has one. Archives add levels."""
    found = [folder for dataset in datasets if (folder := next(filter(holds_data, folders(dataset)), None))]
    if not found:
        raise LineageError(f"found no data to train on ({'; '.join(map(contents, datasets))}): {cure}")
    for other in found[1:]:
        warn("ignoring %s: training on %s", shown(other), shown(found[0]))
    return found[0]


def folders(root: Path) -> Iterator[Path]:
    """Yields `root` and the folders below it, level by level."""
    level = [root]
    for _ in range(_DEPTH):
        yield from level
        level = list(itertools.chain.from_iterable(map(_subfolders, level)))
    yield from level


def file_names(folder: Path) -> list[str]:
    """Returns the sorted names of a folder's files, without hidden ones."""
    return [entry.name for entry in _visible_entries(folder) if entry.is_file()]


def shown(path: Path) -> str:
    """Returns the name that the user knows: the bucket URL, if the path was staged from one."""
    return origin_of(path) or str(path)


def _subfolders(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in _visible_entries(folder) if entry.is_dir()]


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    """Returns a folder's sorted entries, without what macOS and the platforms leave among the data."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith((".", "__MACOSX"))]
        return sorted(entries, key=lambda entry: entry.name)
    return []


def contents(folder: Path) -> str:
    """Describes what a folder holds, for an error."""
    if not os.access(folder, os.R_OK | os.X_OK):
        return f"{shown(folder)} cannot be read"
    names = [entry.name + "/" * entry.is_dir() for entry in _visible_entries(folder)]
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"{shown(folder)} holds {', '.join(names[:_NAMES_SHOWN]) or 'nothing'}{more}"
