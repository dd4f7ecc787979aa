"""A MindSpore dataset as a run holds it, with the files that it reads. Unknown parts are left out."""

from __future__ import annotations

import contextlib
import json
import os
import weakref
from collections.abc import Iterator
from typing import Any

import mindspore.dataset as ds

from lineage.integrations.mindspore.describe.arrays import arrays_digest, column_rows, holds_arrays
from lineage.integrations.mindspore.describe.pipeline import kind_of, pipeline_of, source_of
from lineage.integrations.mindspore.describe.rows import Rows, listed_batches, rows_of
from lineage.recording.datasets import MAX_SOURCES
from lineage.recording.faults import Faults
from lineage.run import Dataset, Source, Stage

_PATH_ATTRIBUTES = ("dataset_dir", "dataset_files", "dataset_file", "annotation_file")
_MAX_HEADER_BYTES = 1 << 27
_sources: weakref.WeakKeyDictionary[Any, tuple[Source, ...]] = weakref.WeakKeyDictionary()


def describe_dataset(faults: Faults, dataset: Any) -> tuple[Dataset, Rows]:
    """Returns the dataset as a run stores it, and what is known of its rows and batches."""
    if holds_arrays(dataset):
        return faults.attempt("the dataset", lambda: _describe_in_memory(dataset)) or (Dataset(), Rows())
    if dataset is None or not faults.attempt("the dataset", lambda: _raise_unless_dataset(dataset)):
        return Dataset(), Rows()
    rows = faults.attempt("the dataset's size", lambda: rows_of(dataset)) or Rows()
    described = Dataset(
        size=rows.size,
        sources=faults.attempt("the dataset's files", lambda: sources_of(dataset)) or (),
        pipeline=faults.attempt("the dataset's pipeline", lambda: pipeline_of(dataset)),
    )
    return described, rows


def _describe_in_memory(data: Any) -> tuple[Dataset, Rows]:
    """Arrays, or a list of batches, that a loop goes over without any pipeline."""
    digest, rows = arrays_digest(data), listed_batches(data)
    stage = Stage(type(data).__name__, {"digest": digest} if digest else {})
    return Dataset(rows.size or column_rows(data), pipeline=stage), rows


def _raise_unless_dataset(dataset: Any) -> bool:
    if not isinstance(dataset, ds.Dataset):
        raise TypeError(
            f"it is a {type(dataset).__name__}, not a mindspore.dataset.Dataset or a list of arrays"
        )
    return True


def sources_of(dataset: Any) -> tuple[Source, ...]:
    """Returns the files and folders that it reads. Past `MAX_SOURCES` files, returns their folders."""
    paths = list(dict.fromkeys(map(os.path.abspath, _source_paths(dataset))))
    if len(paths) > MAX_SOURCES:
        paths = list(dict.fromkeys(path if os.path.isdir(path) else os.path.dirname(path) for path in paths))
    if len(paths) > MAX_SOURCES:
        paths = [os.path.commonpath(paths)]
    sources = tuple(map(Source, paths))
    # Recording hashes each `Source` object once, so the same dataset gets the same objects again.
    if _sources.get(dataset) != sources:
        _sources[dataset] = sources
    return _sources[dataset]


def _source_paths(node: Any) -> Iterator[str]:
    for child in node.children:
        yield from _source_paths(child)
    # A user's own loader says what it reads by having one of the same attributes.
    held = getattr(source_of(node), "__dict__", {}) if kind_of(node) == "GeneratorDataset" else vars(node)
    for name in _PATH_ATTRIBUTES:
        given = held.get(name)
        for path in given if isinstance(given, (list, tuple)) else [given]:
            if isinstance(path, (str, os.PathLike)) and os.path.exists(path):
                yield os.fsdecode(path)
                if kind_of(node) == "MindDataset" and not isinstance(given, list):
                    yield from other_shards(os.fsdecode(path))


def other_shards(path: str) -> list[str]:
    """Returns the MindRecord files that this one's header names, since MindSpore reads them all."""
    with contextlib.suppress(OSError, ValueError, KeyError), open(path, "rb") as file:
        header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), _MAX_HEADER_BYTES)))
        shards = (os.path.join(os.path.dirname(path), name) for name in header["shard_addresses"])
        return [shard for shard in shards if os.path.exists(shard)]
    return []
