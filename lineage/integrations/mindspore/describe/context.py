"""What MindSpore's global state says of a training: how it is spread over devices, and its seeds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import mindspore as ms
import mindspore.dataset as ds

from lineage.integrations.mindspore.describe.networks import cells_in, is_builtin
from lineage.process.ranks import current_rank, is_connected

_SPLITTING_MODES = ("semi_auto_parallel", "auto_parallel")
_NO_DATASET_SEED = 5489  # The default of C++'s generator, which MindSpore takes to mean "none".


@dataclass(frozen=True)
class Parallelism:
    mode: str = "stand_alone"
    devices: int = 1
    stages: int = 1
    """Of a pipeline. Only the last computes the loss, and rank 0 is in the first."""

    @property
    def splits_weights(self) -> bool:
        """Whether a device may hold only slices of the tensors, or only some of the layers."""
        return self.stages > 1 or (self.devices > 1 and self.mode in _SPLITTING_MODES)


def parallelism_of(networks: Iterable[Any]) -> Parallelism:
    """Returns how a training is spread over devices.

    `AutoParallel` keeps its settings to itself, and sets the context only while it compiles.
    """
    cells = (cell for network in networks for cell in cells_in(network))
    for cell in cells:
        if is_builtin(type(cell)) and type(cell).__name__ == "AutoParallel":
            mode = "semi_auto_parallel" if cell._parallel_mode == "semi_auto" else "auto_parallel"
            return Parallelism(mode, cell._device_num, cell._pipeline_stages)
    mode = ms.get_auto_parallel_context("parallel_mode")
    devices = current_rank().world_size if is_connected() else 1
    if mode == "stand_alone":
        return Parallelism(mode, devices)
    devices = max(devices, ms.get_auto_parallel_context("device_num"))
    stages = ms.get_auto_parallel_context("pipeline_stages") if mode in _SPLITTING_MODES else 1
    return Parallelism(mode, devices, stages)


def current_seeds() -> dict[str, int]:
    """Returns the seeds that were set. `set_seed` also seeds datasets, but not `manual_seed`'s generator."""
    seeds = {"set_seed": ms.get_seed(), "manual_seed": _manual_seed(), "dataset": ds.config.get_seed()}
    if seeds["dataset"] == _NO_DATASET_SEED:
        del seeds["dataset"]
    return {name: seed for name, seed in seeds.items() if seed is not None}


def _manual_seed() -> int | None:
    """Returns the seed that was given to `manual_seed`, if any.

    The default generator, which 2.0 lacks, starts with a random seed. Its operator notes a given one.
    """
    generator = getattr(ms, "default_generator", None)
    if generator is None or not generator._generator.attrs.get("manual_seed"):
        return None
    return int(generator.initial_seed())
