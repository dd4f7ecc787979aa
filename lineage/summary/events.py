"""A run as MindInsight's events, and back from those of other writers such as SummaryCollector.

A value that does not fit its field is left out of the event. Our extension beside it holds every value.
"""

from __future__ import annotations

import contextlib
import json
import math
from typing import Any

from lineage.run import Dataset, Evaluation, Run, Source, Stage, Training, Values
from lineage.summary.graph import fits_float32, fits_int32, read_graph, write_graph
from lineage.summary.records import DamageError
from lineage.summary.schema import LineageEvent, from_wire, to_wire
from lineage.summary.typed_json import check_values, depth_of, parse
from lineage.values import MAX_DEPTH, as_text, flatten, json_safe, shortest_float32

_MAX_GRAPH_DEPTH = 60  # Protobuf refuses messages nested 100 deep, and MindInsight then drops the file.
_strict_json = json.JSONEncoder(allow_nan=False).encode


def train_event(training: Training) -> Any:
    """Builds MindInsight's `train_lineage` event."""
    event = LineageEvent()
    message = event.train_lineage
    message.SetInParent()
    hyper_parameters = message.hyper_parameters
    for name in ("optimizer", "loss_function", "parallel_mode"):
        if (text := getattr(training, name)) is not None:
            setattr(hyper_parameters, name, to_wire(text))
    for name in ("epoch", "device_num", "batch_size"):
        if fits_int32(count := getattr(training, name)):
            setattr(hyper_parameters, name, count)
    if fits_float32(training.learning_rate):
        hyper_parameters.learning_rate = training.learning_rate
    if training.network is not None:
        message.algorithm.network = to_wire(training.network)
    # One infinite loss takes loss off the importance chart for every run. NaN does no harm.
    if training.loss is not None and (fits_float32(training.loss) or math.isnan(training.loss)):
        message.algorithm.loss = training.loss
    if training.model_path is not None:
        message.model.path = b'{"ckpt": %b}' % to_wire(_strict_json(training.model_path))
    if training.model_size is not None and abs(training.model_size) < 2**63:
        message.model.size = training.model_size
    _write_dataset(training.dataset, message.train_dataset)
    return event


def evaluation_event(run: Run) -> Any:
    """Builds MindInsight's `evaluation_lineage` event, or an empty event if there is no evaluation."""
    event = LineageEvent()
    if evaluation := run.evaluation or next(iter(run.named_evaluations.values()), None):
        # Always an object, even if empty: MindInsight fails on an event that lacks one after one that has it.
        # NaN in a metric breaks sorting by it, and is no JSON to a browser.
        metrics = json_safe(flatten(run.metrics), lambda _: None)
        event.evaluation_lineage.metric = to_wire(_strict_json(metrics))
        _write_dataset(evaluation.dataset, event.evaluation_lineage.valid_dataset)
    return event


def graph_event(pipeline: Stage) -> Any:
    """Builds MindInsight's `dataset_graph` event, or an empty event if the pipeline is too deep."""
    event = LineageEvent()
    if depth_of(pipeline) <= _MAX_GRAPH_DEPTH:
        write_graph(pipeline, event.dataset_graph)
    return event


def user_event(values: Values) -> Any:
    """Builds the `user_defined_info` event. Each entry has one key: an empty one hides all older runs."""
    event = LineageEvent()
    add_entry = event.user_defined_info.user_info.add
    for name, value in flatten(values).items():
        key = to_wire(name)
        if fits_int32(value):
            add_entry().map_int32.add(key=key, value=value)
        elif type(value) in (int, float) and abs(value) < 1e308:
            add_entry().map_double.add(key=key, value=float(value))
        elif type(value) is bool:
            add_entry().map_str.add(key=key, value=b"true" if value else b"false")
        elif value is not None:
            add_entry().map_str.add(key=key, value=to_wire(as_text(value)))
    return event


def _write_dataset(dataset: Dataset, message: Any) -> None:
    if dataset.sources:
        message.path = to_wire(dataset.sources[0].url or dataset.sources[0].path)
    if fits_int32(dataset.size):
        message.size = dataset.size


def read_event(event: Any, parts: dict[str, Any]) -> None:
    """Applies one event to the parts read so far, as MindInsight would."""
    time = event.wall_time if 0 < event.wall_time < math.inf else None
    if event.HasField("train_lineage"):
        parts["training"] = _read_training(event.train_lineage)
    elif event.HasField("dataset_graph"):
        parts["pipeline"] = read_graph(event.dataset_graph)
    elif event.HasField("evaluation_lineage"):
        message = event.evaluation_lineage
        metrics = check_values(parse(message.metric)) if message.metric else {}
        parts.setdefault("evaluations", []).append(
            Evaluation(metrics, _read_dataset(message.valid_dataset), time)
        )
    elif event.HasField("user_defined_info"):
        parts.setdefault("user", {}).update(_read_user_values(event.user_defined_info, 1))
    if time:
        parts["updated"] = time


def _read_training(message: Any) -> Training:
    hyper_parameters, algorithm = message.hyper_parameters, message.algorithm
    return Training(
        network=_read_text(algorithm.network),
        optimizer=_read_text(hyper_parameters.optimizer),
        loss_function=_read_text(hyper_parameters.loss_function),
        learning_rate=_read_float(hyper_parameters, "learning_rate"),
        epoch=hyper_parameters.epoch or None,
        loss=_read_float(algorithm, "loss"),
        batch_size=hyper_parameters.batch_size or None,
        device_num=hyper_parameters.device_num or None,
        parallel_mode=_read_text(hyper_parameters.parallel_mode),
        dataset=_read_dataset(message.train_dataset),
        model_path=unwrap_model_path(_read_text(message.model.path)),
        model_size=message.model.size or None,
    )


def unwrap_model_path(text: str | None) -> str | None:
    """Returns the path in MindInsight's `{"ckpt": path}`, or any other text as it is."""
    if text and text.startswith("{"):
        with contextlib.suppress(DamageError):
            wrapped = parse(text.encode())
            if "ckpt" in wrapped:
                return wrapped["ckpt"] or None if isinstance(wrapped["ckpt"], str) else None
    return text


def _read_dataset(message: Any) -> Dataset:
    path = _read_text(message.path)
    return Dataset(size=message.size or None, sources=(Source(path),) if path else ())


def _read_text(data: bytes) -> str | None:
    """Decodes a text. Other writers store an unknown one as empty or as `None`."""
    return None if data in (b"", b"None") else from_wire(data)


def _read_float(message: Any, name: str) -> float | None:
    return shortest_float32(getattr(message, name)) if message.HasField(name) else None


def _read_user_values(message: Any, depth: int) -> dict[str, Any]:
    if depth > MAX_DEPTH:
        raise DamageError(f"it holds a value nested past the limit of {MAX_DEPTH}")
    values: dict[str, Any] = {}
    for info in (message, *message.user_info):
        values.update((from_wire(entry.key), entry.value) for entry in (*info.map_int32, *info.map_double))
        values.update((from_wire(entry.key), from_wire(entry.value)) for entry in info.map_str)
        values.update(
            (from_wire(entry.key), _read_user_values(entry.value, depth + 1)) for entry in info.map_dict
        )
    return values
