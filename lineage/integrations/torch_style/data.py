"""The data of a Trainer or a torch-style loop: what it is, and how many rows each batch has."""

from __future__ import annotations

import math
import os
from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import Any

import mindspore.dataset as ds

from lineage.integrations.mindspore.describe.datasets import describe_dataset
from lineage.recording.faults import Faults
from lineage.run import Dataset, Source, Stage


@dataclass(frozen=True)
class Batching:
    """How one pass is cut into batches. The rows are worked out, since a batch's shape need not show them."""

    batch_size: int | None = None
    size: int | None = None
    """The rows of all devices together."""
    batches: int | None = None
    devices: int = 1

    @property
    def is_regular(self) -> bool:
        """Whether the numbers agree, which they do not under a sampler or a packing of the user's own."""
        if not (self.batch_size and self.size and self.batches):
            return False
        exact = self.size / (self.batch_size * self.devices)
        return self.batches in (math.floor(exact), math.ceil(exact))

    def rows_in(self, number: int) -> int | None:
        """Returns the rows of a batch, counted from 0, or None where they are not certain."""
        if not (self.is_regular and self.size and self.batch_size):
            return None
        left = self.size - number * self.batch_size * self.devices
        if left >= self.batch_size * self.devices:
            return self.batch_size
        return left if self.devices == 1 and left > 0 else None


def describe_data(faults: Faults, data: Any) -> Dataset:
    """Describes a MindSpore pipeline, a DataLoader, a Hugging Face dataset, or anything sized."""
    if hasattr(data, "batch_sampler"):
        # A sampler may take only a part of the dataset, as for a split.
        size = length_of(data.sampler) if hasattr(data.sampler, "indices") else length_of(data.dataset)
        return replace(describe_data(faults, data.dataset), size=size)
    if data is None or isinstance(data, ds.Dataset):
        return describe_dataset(faults, data)[0]
    return faults.attempt("the dataset", lambda: _describe_non_mindspore_data(data)) or Dataset()


def batching_of(faults: Faults, loader: Any, dataset: Dataset, devices: int = 1) -> Batching:
    """Returns how a DataLoader or a MindSpore pipeline cuts the dataset into batches."""
    if isinstance(loader, ds.Dataset):
        rows = describe_dataset(faults, loader)[1]
        # Asking a pipeline for a length that it does not know yet would run through it.
        return Batching(
            rows.batch_size, dataset.size, None if rows.is_repeated else _count_batches(loader, rows), devices
        )
    sampler = getattr(loader, "batch_sampler", None)
    sampler = getattr(sampler, "batch_sampler", sampler)  # accelerate deals out the batches of another.
    return Batching(getattr(sampler, "batch_size", None), dataset.size, length_of(loader), devices)


def length_of(data: Any) -> int | None:
    try:
        return len(data) if isinstance(data, Sized) else None
    except TypeError:  # A DataLoader over a stream.
        return None


def _count_batches(pipeline: Any, rows: Any) -> int | None:
    if pipeline.dataset_size or not (rows.in_shard and rows.batch_size):
        return pipeline.dataset_size or None
    return int((math.floor if rows.are_batches_full else math.ceil)(rows.in_shard / rows.batch_size))


def _describe_non_mindspore_data(data: Any) -> Dataset:
    params: dict[str, Any] = {}
    files: list[str] = []
    if type(data).__module__.startswith("datasets."):
        info = data.info
        params = {"name": info.dataset_name, "config": info.config_name, "columns": data.column_names}
        # The files are listed for all splits together, and a test file is no source of the training.
        files = list(info.download_checksums or ()) if len(info.splits or ()) == 1 else []
    stage = Stage(type(data).__name__, {key: value for key, value in params.items() if value})
    return Dataset(length_of(data), tuple(Source(path) for path in files if os.path.isfile(path)), stage)
