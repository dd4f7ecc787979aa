"""The weights that a Cell or a torch-style Module holds now, and the files that provably hold them too."""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from lineage.provenance.file_access.watching import opened_paths
from lineage.provenance.model_folders import model_of
from lineage.provenance.weights import HASHED_BYTES, choose_sample, leading_bytes, tensor_hashes
from lineage.values import host_array

Parameters = Mapping[str, Any]
_COMPARED_VALUES = 16
_COMPARED_TENSORS = 8
_MAX_FILES_TRIED = 8
_MAX_DIGESTED_VALUES = 1 << 28
_QUANTIZED = re.compile("(?i)float[48]|int4")  # Types that numpy lacks.
_WEIGHT_ENDINGS = (".safetensors", ".ckpt", ".pt", ".pth", ".bin")


def is_module(network: Any) -> bool:
    """Returns whether it is in the style of torch, and no Cell."""
    return "_modules" in getattr(network, "__dict__", ())


def parameters_of(network: Any) -> dict[str, Any]:
    """Returns the parameters of a Cell or a Module, by name."""
    return dict(network.named_parameters() if is_module(network) else network.parameters_and_names())


def parts_of(network: Any) -> list[Any]:
    """Returns the network and all layers below it."""
    return [
        part for _, part in (network.named_modules() if is_module(network) else network.cells_and_names())
    ]


def shape_of(tensor: Any) -> tuple[int, ...]:
    return tuple(map(int, tensor.shape))


def saved_parameters(network: Any) -> dict[str, Any]:
    """Returns the parameters that a save writes: the adapter's if it has one, or else all."""
    named, adapters = parameters_of(network), set(getattr(network, "peft_config", ()))
    return {name: each for name, each in named.items() if adapters & set(name.split("."))} or named


def stored_names(network: Any) -> list[str]:
    """Returns what a checkpoint may call the sampled tensors. peft drops the adapter's name as it saves."""
    adapters = "|".join(map(re.escape, getattr(network, "peft_config", ())))
    names = []
    for name, each in _sampled_parameters(saved_parameters(network)).items():
        short = re.sub(rf"(\.modules_to_save)?\.({adapters})(?=\.|$)", "", name)
        names += [name, each.name, short, f"base_model.model.{short}"]
    return names


def weights_of(network: Any) -> tuple[str, ...]:
    """Returns hashes that are comparable with `Checkpoint.weights`."""
    return hashes_of_tensors(_sampled_parameters(saved_parameters(network)).values())


def hashes_of_tensors(tensors: Iterable[Any]) -> tuple[str, ...]:
    return tensor_hashes((shape_of(each), bytes(tensor_bytes(each)[:HASHED_BYTES])) for each in tensors)


def digest_of(parameters: list[Any]) -> str | None:
    """Returns a digest of all the weights, or None if reading them would take long."""
    size = sum(math.prod(shape_of(each)) for each in parameters)
    if not (0 < size <= _MAX_DIGESTED_VALUES and all(map(_can_be_read_into_numpy, parameters))):
        return None
    return digest_of_tensors(parameters)


def digest_of_tensors(tensors: list[Any]) -> str:
    """Returns a digest of their shapes, types and bytes in order, but not names, which wrappers change."""
    digest = hashlib.sha256()
    for each in tensors:
        digest.update(f"{each.dtype}{shape_of(each)}".encode())
        digest.update(tensor_bytes(each))
    return f"sha256:{digest.hexdigest()}"


def found_in(path: str, parameters: Parameters) -> list[bool]:
    """Returns, for a few sampled parameters, whether a checkpoint holds each, in any float type."""
    stored = np.empty((0, _COMPARED_VALUES), "float32")
    with contextlib.suppress(OSError):
        stored = _decode_as_each_dtype(leading_bytes(path, 4 * _COMPARED_VALUES))
    found: list[bool] = []
    for each in _sampled_parameters(parameters).values() if len(stored) else ():
        values = host_array(each).ravel()[:_COMPARED_VALUES].astype("float32")
        if len(set(values.tolist())) > 1:  # Unrelated networks share their zeros and ones.
            found.append(bool((stored[:, : len(values)] == values).all(axis=1).any()))
        if len(found) == _COMPARED_TENSORS:
            break
    return found


def loaded_checkpoint(network: Any) -> str | None:
    """Returns the checkpoint that this process has read and whose weights the network has now."""
    opened = (path for path in reversed(opened_paths()) if path.endswith(_WEIGHT_ENDINGS))
    candidates = list(dict.fromkeys(map(model_of, opened)))[:_MAX_FILES_TRIED]
    saved = saved_parameters(network)
    return next((path for path in candidates if set(found_in(path, saved)) == {True}), None)


def parent_of(network: Any) -> str | None:
    """Returns the checkpoint that it was filled from, be it only in part, as under a new head or adapter."""
    # The pretrained model may be a part of the user's own.
    configs = {
        id(config): config for part in parts_of(network) if (config := vars(part).get("config")) is not None
    }
    folders = dict.fromkeys(path for config in configs.values() for path in _pretrained_folders(config))
    # A model that was made from a config alone has the name too, so its weights must bear the name out.
    named = (path for path in folders if any(found_in(path, _base_parameters(network))))
    pretrained = next(named, None)
    if pretrained and all(found_in(pretrained, saved_parameters(network))):
        return pretrained
    return loaded_checkpoint(network) or pretrained


def _base_parameters(network: Any) -> dict[str, Any]:
    """Returns the parameters below an adapter, or all if there is none."""
    named, saved = parameters_of(network), saved_parameters(network)
    return {name: each for name, each in named.items() if name not in saved} or named


def _pretrained_folders(config: Any) -> Iterator[str]:
    """Yields the local folders that the model which a config names may have been loaded from."""
    if not (name := str(getattr(config, "_name_or_path", None) or "")):
        return
    if os.path.isdir(name):
        yield os.path.abspath(name)
    cached = f"models--{name.replace('/', '--')}/snapshots/{getattr(config, '_commit_hash', None)}"
    # With `cache_dir`, only the files that were read tell where the cache is.
    for path in dict.fromkeys(map(os.path.dirname, reversed(opened_paths()))):
        if path.endswith((f"/{name}", f"/{cached}")):
            yield path
        elif path.endswith(f"/{cached.partition('/')[0]}/blobs"):
            yield os.path.join(os.path.dirname(os.path.dirname(path)), cached)
    if constants := sys.modules.get("huggingface_hub.constants"):
        yield os.path.join(constants.HF_HUB_CACHE, cached)


def _sampled_parameters(parameters: Parameters) -> dict[str, Any]:
    names = choose_sample({name: shape_of(each) for name, each in parameters.items()})
    return {name: parameters[name] for name in names if _can_be_read_into_numpy(parameters[name])}


def _can_be_read_into_numpy(parameter: Any) -> bool:
    # Reading a parameter that still waits for its initializer would draw from the user's generator.
    has_values = not (
        getattr(parameter, "has_init", False) or "meta" in str(getattr(parameter, "device", ""))
    )
    return has_values and not _QUANTIZED.search(str(parameter.dtype))


def tensor_bytes(parameter: Any) -> memoryview:
    if "bfloat" in str(parameter.dtype).lower():  # numpy has no such type.
        return memoryview(parameter.get_bytes())
    content: memoryview = host_array(parameter).ravel().view("uint8").data
    return content


def _decode_as_each_dtype(beginnings: set[bytes]) -> Any:
    """Returns a row for each type that a tensor may be stored in, and each that it may be loaded as."""
    padded = b"".join(each.ljust(4 * _COMPARED_VALUES, b"\xff") for each in beginnings)
    single = np.frombuffer(padded, "float32").reshape(-1, _COMPARED_VALUES)
    halves = single.view("uint16")[:, :_COMPARED_VALUES].copy()
    with np.errstate(all="ignore"):
        as_stored = [single, halves.view("float16"), (halves.astype("uint32") << 16).view("float32")]
        stored = np.concatenate(as_stored, dtype="float32")
        bits = stored.view("uint32")
        as_bfloat = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).view("float32")
        return np.concatenate([stored, stored.astype("float16"), as_bfloat], dtype="float32")
