"""A pipeline as MindInsight's dataset graph, and back from any writer's."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from lineage.run import Operation, Stage
from lineage.summary.records import DamageError
from lineage.summary.schema import from_wire, to_wire
from lineage.summary.typed_json import MAX_STAGES_DEEP, check_values, parse
from lineage.values import as_text, shortest_float32

# MindInsight mixes these keys with a stage's parameters, and its pages rely on their shape.
_RESERVED_KEYS = frozenset({"children", "operations", "sampler"})
_PERFORMANCE_KEYS = frozenset({"connector_queue_size", "num_parallel_workers"})


def fits_int32(value: object) -> bool:
    """Tells whether the value is an int that a protobuf int32 holds."""
    return type(value) is int and -(2**31) <= value < 2**31


def fits_float32(value: object) -> bool:
    """Tells whether the value is a finite number within the range of float32."""
    return isinstance(value, (int, float)) and abs(value) < 3.4e38


def write_graph(stage: Stage, message: Any) -> None:
    """Fills a `DatasetGraph` message from a stage and those below it."""
    # One MapDataset without operations empties the dataset lineage page for every run.
    name = "Map" if stage.name == "MapDataset" and not stage.operations else stage.name
    params = {key: value for key, value in stage.params.items() if key not in _RESERVED_KEYS}
    _write_params({**params, "op_type": name}, message.parameter)
    for operation in stage.operations:
        _write_operation(operation, "tensor_op_name", message.operations.add())
    if stage.sampler:
        _write_operation(stage.sampler, "sampler_name", message.sampler)
    for child in stage.children:
        write_graph(child, message.children.add())


def _write_operation(operation: Operation, name_key: str, message: Any) -> None:
    params = {**operation.params, name_key: operation.name}
    size, weights = params.get("size"), params.get("weights")
    # Never both, for MindInsight would join the two lists.
    if isinstance(size, list) and size and all(map(fits_int32, size)):
        message.size.extend(params.pop("size"))
    elif isinstance(weights, list) and weights and all(map(fits_float32, weights)):
        message.weights.extend(map(float, params.pop("weights")))
    _write_params(params, message.parameter)


def _write_params(params: Mapping[str, Any], message: Any) -> None:
    for name, value in sorted(params.items()):
        key = to_wire(name)
        if isinstance(value, bool):
            message.bools.add(key=key, value=value)
        elif fits_int32(value):
            message.ints.add(key=key, value=value)
        elif isinstance(value, float) and math.isfinite(value):  # The browser cannot parse a bare NaN.
            message.doubles.add(key=key, value=value)
        elif isinstance(value, list):
            items = message.lists.add(key=key).value
            items.SetInParent()
            items.items.extend(b"" if item is None else to_wire(as_text(item)) for item in value)
        else:
            message.texts.add(key=key, value=b"None" if value is None else to_wire(as_text(value)))


def read_graph(message: Any, depth: int = 1) -> Stage:
    """Reads a `DatasetGraph` message. Raises `DamageError` if it is nested too deeply."""
    if depth > MAX_STAGES_DEEP:
        raise DamageError(f"its pipeline is nested past the limit of {MAX_STAGES_DEEP} stages")
    params = _read_params(message.parameter)
    name = str(params.pop("op_type", None) or "Unknown")
    return Stage(
        name=name if name.endswith("Dataset") else f"{name}Dataset",
        params={key: value for key, value in params.items() if key not in _PERFORMANCE_KEYS},
        operations=tuple(_read_operation(each, "tensor_op_name") for each in message.operations),
        sampler=_read_operation(message.sampler, "sampler_name") if message.HasField("sampler") else None,
        children=tuple(read_graph(child, depth + 1) for child in message.children),
    )


def _read_operation(message: Any, name_key: str) -> Operation:
    params = _read_params(message.parameter)
    name = str(params.pop(name_key, None) or "Unknown")
    packed = params.pop("tensor_op_params", None)
    if packed is not None:
        try:
            params.update(_without_float32_noise(check_values(parse(to_wire(str(packed))))))
        except DamageError:
            params["tensor_op_params"] = packed
    if message.size:
        params["size"] = list(message.size)
    if message.weights:
        params["weights"] = [shortest_float32(weight) for weight in message.weights]
    return Operation(name, params)


def _without_float32_noise(value: Any) -> Any:
    """Shortens the floats in a value, which MindSpore keeps as float32 but prints as doubles."""
    if isinstance(value, dict):
        return {key: _without_float32_noise(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_float32_noise(each) for each in value]
    return shortest_float32(value) if isinstance(value, float) else value


def _read_params(message: Any) -> dict[str, Any]:
    params: dict[str, Any] = {
        from_wire(entry.key): None if entry.value == b"None" else from_wire(entry.value)
        for entry in message.texts
    }
    for entries in (message.bools, message.ints, message.doubles):
        params.update((from_wire(entry.key), entry.value) for entry in entries)
    for entry in message.lists:
        params[from_wire(entry.key)] = [_read_list_item(item) for item in entry.value.items]
    return dict(sorted(params.items()))


def _read_list_item(item: bytes) -> Any:
    """Decodes an item as JSON, which MindSpore 2 writes, or else as text."""
    with contextlib.suppress(DamageError):
        return check_values({"item": parse(item)})["item"]
    return from_wire(item) or None
