"""The dicts of MindInsight's old lineage API, as typed values."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from lineage.errors import LineageError
from lineage.redaction import redact
from lineage.run import Dataset, Evaluation, Operation, Source, Stage, Training
from lineage.summary.foreign import unwrap_model_path
from lineage.summary.typed_json import MAX_STAGES_DEEP
from lineage.values import plain, plain_mapping


class Metadata:
    """The keys of the `args` that `LineageSummary` and `LineageWriter` take."""

    train_dataset_path = "train_dataset_path"
    train_dataset_size = "train_dataset_size"
    valid_dataset_path = "valid_dataset_path"
    valid_dataset_size = "valid_dataset_size"
    train_network = "train_network"
    loss_function = "loss_function"
    loss = "loss"
    optimizer = "optimizer"
    learning_rate = "learning_rate"
    epoch = "epoch"
    step_num = "step_num"
    parallel_mode = "parallel_mode"
    device_num = "device_num"
    batch_size = "batch_size"
    model_path = "model_path"
    model_ckpt = "model_ckpt"
    model_size = "model_size"
    metrics = "metrics"


def _text(key: str, value: Any) -> str | None:
    if not isinstance(value, str):
        raise LineageError(f"{key} must be text, not {value!r}")
    return value or None


def _number(key: str, value: Any) -> float:
    if isinstance(value, list) and len(value) == 1:
        return _number(key, value[0])
    if type(value) not in (int, float):
        raise LineageError(f"{key} must be a number, not {value!r}")
    return float(value)


def _count(key: str, value: Any) -> int:
    if not (type(value) is int or (type(value) is float and value.is_integer())) or value < 0:
        raise LineageError(f"{key} must be a whole number from 0, not {value!r}")
    return int(value)


def _model_path(key: str, value: Any) -> str | None:
    return unwrap_model_path(_text(key, json.dumps(value) if isinstance(value, dict) else value))


_Convert = Callable[[str, Any], Any]
_TRAINING_FIELDS: dict[str, tuple[str, _Convert]] = {
    Metadata.train_network: ("network", _text),
    Metadata.optimizer: ("optimizer", _text),
    Metadata.loss_function: ("loss_function", _text),
    Metadata.parallel_mode: ("parallel_mode", _text),
    Metadata.learning_rate: ("learning_rate", _number),
    Metadata.loss: ("loss", _number),
    Metadata.epoch: ("epoch", _count),
    Metadata.step_num: ("steps", _count),
    Metadata.device_num: ("device_num", _count),
    Metadata.batch_size: ("batch_size", _count),
    Metadata.model_size: ("model_size", _count),
    Metadata.model_ckpt: ("model_path", _model_path),
    Metadata.model_path: ("model_path", _model_path),
}


def training_with(training: Training, args: Mapping[str, Any]) -> Training:
    """`training` with each key of `args` applied. None makes a value unknown, and other keys are ignored."""
    _require_mapping(args, "args")
    changes: dict[str, Any] = {}
    for key, (field, convert) in _TRAINING_FIELDS.items():
        if key in args and (args[key] is not None or field not in changes):
            changes[field] = _converted(args, key, convert)
    dataset = _dataset_with(training.dataset, args, Metadata.train_dataset_path, Metadata.train_dataset_size)
    return replace(training, dataset=dataset, **changes)


def evaluation_with(evaluation: Evaluation, args: Mapping[str, Any]) -> Evaluation:
    _require_mapping(args, "args")
    metrics = _metrics(args[Metadata.metrics]) if Metadata.metrics in args else evaluation.metrics
    dataset = _dataset_with(
        evaluation.dataset, args, Metadata.valid_dataset_path, Metadata.valid_dataset_size
    )
    return replace(evaluation, metrics=metrics, dataset=dataset)


def _metrics(given: Any) -> dict[str, Any]:
    if isinstance(given, str):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError) as error:
            raise LineageError(
                f'metrics is not JSON ({error}); give an object such as {{"acc": 0.9}}'
            ) from None
    return {} if given is None else dict(redact(plain_mapping(given, "metrics")))


def _dataset_with(dataset: Dataset, args: Mapping[str, Any], path_key: str, size_key: str) -> Dataset:
    if path_key in args:
        path = _converted(args, path_key, _text)
        dataset = replace(dataset, sources=(Source(path),) if path else ())
    return replace(dataset, size=_converted(args, size_key, _count)) if size_key in args else dataset


def _converted(args: Mapping[str, Any], key: str, convert: _Convert) -> Any:
    return None if args[key] is None else convert(key, redact(plain(args[key])))


def stage_from(graph: Mapping[str, Any], depth: int = 1) -> Stage:
    """A pipeline from nested dicts: `op_type`, `children`, `operations`, `sampler`, and parameters."""
    if depth > MAX_STAGES_DEEP:
        raise LineageError(f"the dataset graph is nested past the limit of {MAX_STAGES_DEEP} stages")
    _require_mapping(graph, "each node of a dataset graph")
    params = dict(graph)
    children, operations = _pop_list(params, "children"), _pop_list(params, "operations")
    sampler = params.pop("sampler", None)
    if sampler:
        _require_mapping(sampler, "a sampler")
        sampler = _operation({"sampler_name": "Sampler", **sampler}, "sampler_name")
    return Stage(
        name=_pop_name(params, "op_type"),
        params=redact(plain(params)),
        operations=tuple(_operation(each, "tensor_op_name") for each in operations),
        sampler=sampler or None,
        children=tuple(stage_from(child, depth + 1) for child in children),
    )


def _operation(given: Any, name_key: str) -> Operation:
    params = redact(plain_mapping(given, "each operation of a dataset graph"))
    name = _pop_name(params, name_key)
    if isinstance(params.get("tensor_op_params", ""), (dict, type(None))):  # As `dataset.serialize` gives it.
        params.update(params.pop("tensor_op_params") or {})
    return Operation(name, params)


def _pop_name(params: dict[str, Any], key: str) -> str:
    name = plain(params.pop(key, None))
    if not isinstance(name, str) or name in ("", "None"):
        raise LineageError(f"a node of the dataset graph has no {key}; its keys are {list(params)}")
    return name


def _pop_list(params: dict[str, Any], key: str) -> list[Any]:
    items = params.pop(key, None) or []
    if not isinstance(items, (list, tuple)):
        raise LineageError(f"{key} in a dataset graph must be a list, not {type(items).__name__}")
    return [item for item in items if item is not None]


def _require_mapping(value: object, what: str) -> None:
    if not isinstance(value, Mapping):
        raise LineageError(f"{what} must be a dict, not {type(value).__name__}")
