"""The part of a run that MindInsight can hold, as its events.

A value that does not fit its field is left out here. The extension beside it has the whole truth.
"""

from __future__ import annotations

import json
import math
from typing import Any

from lineage.run import Dataset, Evaluation, Stage, Training, Values
from lineage.summary.graph import fits_float32, fits_int32, write_graph
from lineage.summary.schema import LineageEvent, to_wire
from lineage.summary.typed_json import depth_of
from lineage.values import as_text, flatten

_MAX_GRAPH_DEPTH = 60  # Protobuf refuses messages nested 100 deep, and MindInsight then drops the file.
_strict_json = json.JSONEncoder(allow_nan=False).encode


def train_event(training: Training) -> Any:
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


def evaluation_event(evaluation: Evaluation | None) -> Any:
    event = LineageEvent()
    if evaluation:
        # Always an object, even if empty: MindInsight fails on an event that lacks one after one that has it.
        event.evaluation_lineage.metric = to_wire(_strict_json(_finite(flatten(evaluation.metrics))))
        _write_dataset(evaluation.dataset, event.evaluation_lineage.valid_dataset)
    return event


def graph_event(pipeline: Stage) -> Any:
    event = LineageEvent()
    if depth_of(pipeline) <= _MAX_GRAPH_DEPTH:
        write_graph(pipeline, event.dataset_graph)
    return event


def user_event(values: Values) -> Any:
    """One key to an entry, and no entry without one: an empty entry stops every older run from loading."""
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


def _finite(value: Any) -> Any:
    """NaN in a metric breaks sorting by it, and is no JSON to a browser."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    return [_finite(each) for each in value] if isinstance(value, list) else value
