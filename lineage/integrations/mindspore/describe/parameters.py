"""The values that networks hold: how many, hashes of a sample of them, and a digest of all."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from lineage.integrations.live_weights import digest_of_tensors, hashes_of_tensors
from lineage.integrations.mindspore.describe.networks import parameters_of
from lineage.provenance.weights import choose_sample

MAX_DIGESTED_BYTES = 1 << 30


def whole_shape(parameter: Any) -> tuple[int, ...]:
    """Returns its shape before MindSpore cut it into slices for several devices."""
    return tuple(parameter.param_info.parameter_shape if parameter.sliced else parameter.shape)


def count_values(parameters: Iterable[Any]) -> int:
    return sum(math.prod(whole_shape(each)) for each in parameters)


def all_parameters(networks: Iterable[Any]) -> list[Any]:
    """Returns each parameter once, though networks may share some."""
    return list({id(each): each for network in networks for each in parameters_of(network)}.values())


def sampled_parameters(networks: Iterable[Any]) -> list[Any]:
    """Returns a full sample of each network, so that a checkpoint of any one is recognised.

    A checkpoint's tensors are picked by name, so a name that is sampled in one network is sampled in all.
    """
    by_name = [{each.name: each for each in parameters_of(network)} for network in networks]
    shapes = ({name: whole_shape(each) for name, each in held.items()} for held in by_name)
    names = dict.fromkeys(name for each in shapes for name in choose_sample(each))
    return [held[name] for held in by_name for name in names if name in held]


def weights_of(networks: Iterable[Any]) -> tuple[str, ...]:
    """Returns hashes that are comparable with `Checkpoint.weights`."""
    sample = sampled_parameters(networks)
    return hashes_of_tensors(each for each in sample if _is_whole_and_initialized(each) and each.size > 1)


def digest_of(networks: Iterable[Any]) -> str | None:
    """Returns a digest of all the weights, or None if some are not here or reading them would take long."""
    parameters = all_parameters(networks)
    if not (parameters and all(map(_is_whole_and_initialized, parameters))):
        return None
    if sum(each.size * each.itemsize for each in parameters) > MAX_DIGESTED_BYTES:
        return None
    return digest_of_tensors(parameters)


def _is_whole_and_initialized(parameter: Any) -> bool:
    # Reading a parameter that still waits for its initializer would draw from the user's generator.
    return not (parameter.has_init or parameter.sliced or parameter.layerwise_parallel)
