"""Describes the objects that a user hands to `Recorder`, be they MindSpore's or in the style of torch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lineage.integrations.live_weights import is_module, weights_of
from lineage.integrations.mindspore.describe import training as cells
from lineage.integrations.torch_style.data import batching_of, describe_data
from lineage.integrations.torch_style.modules import LoggedModuleInfo, ModuleInfo
from lineage.recording.faults import Faults
from lineage.run import Dataset


def model_info_of(
    faults: Faults, network: Any, optimizer: Any, loss_fn: Any, dataset: Any
) -> ModuleInfo | cells.CellInfo:
    """Describes a network or a dict of networks, with an optimizer or a list of them."""
    if not (modules := _modules_in(network)):
        return cells.CellInfo(faults, network, optimizer, loss_fn, dataset)
    optimizers = optimizer if isinstance(optimizer, (list, tuple)) else [optimizer] if optimizer else []
    info = LoggedModuleInfo(faults, modules, optimizers)
    info.dataset = describe_data(faults, dataset)
    batching = batching_of(faults, dataset, info.dataset)
    info.facts.update(
        loss_function=loss_fn and getattr(loss_fn, "__name__", type(loss_fn).__name__),
        batch_size=batching.batch_size if batching.is_regular else None,
    )
    return info


def evaluated(faults: Faults, network: Any, dataset: Any) -> tuple[Dataset, tuple[str, ...]]:
    """Returns the data of an evaluation, and a sample of the weights."""
    if not ((modules := _modules_in(network)) or hasattr(dataset, "batch_sampler")):
        return cells.evaluated(faults, network, dataset)
    return describe_data(faults, dataset), tuple(
        sorted({it for each in modules.values() for it in weights_of(each)})
    )


def _modules_in(network: Any) -> dict[str, Any]:
    named = network if isinstance(network, Mapping) else {"": network}
    return {str(name): each for name, each in named.items() if is_module(each)}
