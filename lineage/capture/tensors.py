"""A sample of a live network's weights."""

from __future__ import annotations

from typing import Any

from lineage.capture.cells import parameters_of
from lineage.provenance.weights import HASHED_BYTES, choose_sample, tensor_hashes
from lineage.values import host_array


def sampled_parameters(network: Any) -> list[Any]:
    parameters = {each.name: each for each in parameters_of(network)}
    shapes = {name: tuple(each.shape) for name, each in parameters.items()}
    return [parameters[name] for name in choose_sample(shapes)]


def weights_of(network: Any) -> tuple[str, ...]:
    # Reading a parameter that still waits for its initializer would draw from the user's generator.
    ready = (each for each in sampled_parameters(network) if not each.has_init)
    return tensor_hashes((tuple(each.shape), _leading_bytes(each)) for each in ready)


def _leading_bytes(parameter: Any) -> bytes:
    if "bfloat" in str(parameter.dtype).lower():  # numpy has no such type.
        return bytes(parameter.get_bytes()[:HASHED_BYTES])
    array = host_array(parameter)
    return bytes(array.reshape(-1)[: HASHED_BYTES // array.itemsize].tobytes())
