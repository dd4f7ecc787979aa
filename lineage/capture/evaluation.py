"""The data and the weights that an evaluation used."""

from __future__ import annotations

from typing import Any

from lineage.capture.cells import unwrap
from lineage.capture.datasets import describe_dataset
from lineage.capture.tensors import weights_of
from lineage.recording.faults import Faults
from lineage.run import Dataset


def evaluated(faults: Faults, network: Any, dataset: Any) -> tuple[Dataset, tuple[str, ...]]:
    weights = (
        None
        if network is None
        else faults.attempt("the weights", lambda: weights_of(unwrap(network).network))
    )
    return describe_dataset(faults, dataset)[0], weights or ()
