"""A MindSpore dataset as a run holds it. Each part that cannot be told is left out alone."""

from __future__ import annotations

from typing import Any

import mindspore.dataset as ds

from lineage.capture.pipeline import pipeline_of
from lineage.capture.rows import Rows, rows_of
from lineage.capture.sources import sources_of
from lineage.recording.faults import Faults
from lineage.run import Dataset


def describe_dataset(faults: Faults, dataset: Any) -> tuple[Dataset, Rows]:
    if dataset is None or not faults.attempt("the dataset", lambda: _is_dataset(dataset)):
        return Dataset(), Rows()
    rows = faults.attempt("the dataset's size", lambda: rows_of(dataset)) or Rows()
    described = Dataset(
        # Without a batch stage, a row may be a sample or a ready batch.
        size=rows.size if rows.is_batched else None,
        sources=faults.attempt("the dataset's files", lambda: sources_of(dataset)) or (),
        pipeline=faults.attempt("the dataset's pipeline", lambda: pipeline_of(dataset)),
    )
    return described, rows


def _is_dataset(dataset: Any) -> bool:
    if not isinstance(dataset, ds.Dataset):
        raise TypeError(f"it is a {type(dataset).__name__}, not a mindspore.dataset.Dataset")
    return True
