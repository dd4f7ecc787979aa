"""Reading the events of other writers, such as MindSpore's SummaryCollector."""

from __future__ import annotations

import contextlib
import math
from typing import Any

from lineage.run import Dataset, Evaluation, Source, Training
from lineage.summary.graph import read_graph
from lineage.summary.records import DamageError
from lineage.summary.schema import from_wire
from lineage.summary.typed_json import check_values, parse
from lineage.values import MAX_DEPTH, shortest_float32


def read_event(event: Any, parts: dict[str, Any]) -> None:
    """Apply one event to the parts read so far, as MindInsight would."""
    time = event.wall_time if 0 < event.wall_time < math.inf else None
    if event.HasField("train_lineage"):
        parts["training"] = _training(event.train_lineage)
    elif event.HasField("dataset_graph"):
        parts["pipeline"] = read_graph(event.dataset_graph)
    elif event.HasField("evaluation_lineage"):
        message = event.evaluation_lineage
        metrics = check_values(parse(message.metric)) if message.metric else {}
        parts.setdefault("evaluations", []).append(Evaluation(metrics, _dataset(message.valid_dataset), time))
    elif event.HasField("user_defined_info"):
        parts.setdefault("user", {}).update(_user_values(event.user_defined_info, 1))
    if time:
        parts["updated"] = time


def _training(message: Any) -> Training:
    hyper_parameters, algorithm = message.hyper_parameters, message.algorithm
    return Training(
        network=_text(algorithm.network),
        optimizer=_text(hyper_parameters.optimizer),
        loss_function=_text(hyper_parameters.loss_function),
        learning_rate=_float(hyper_parameters, "learning_rate"),
        epoch=hyper_parameters.epoch or None,
        loss=_float(algorithm, "loss"),
        batch_size=hyper_parameters.batch_size or None,
        device_num=hyper_parameters.device_num or None,
        parallel_mode=_text(hyper_parameters.parallel_mode),
        dataset=_dataset(message.train_dataset),
        model_path=unwrap_model_path(_text(message.model.path)),
        model_size=message.model.size or None,
    )


def unwrap_model_path(text: str | None) -> str | None:
    """MindInsight's convention is `{"ckpt": path}`."""
    if text and text.startswith("{"):
        with contextlib.suppress(DamageError):
            wrapped = parse(text.encode())
            if "ckpt" in wrapped:
                return wrapped["ckpt"] or None if isinstance(wrapped["ckpt"], str) else None
    return text


def _dataset(message: Any) -> Dataset:
    path = _text(message.path)
    return Dataset(size=message.size or None, sources=(Source(path),) if path else ())


def _text(data: bytes) -> str | None:
    """Other writers spell "not known" as nothing, as None, or as 0 in a count."""
    return None if data in (b"", b"None") else from_wire(data)


def _float(message: Any, name: str) -> float | None:
    return shortest_float32(getattr(message, name)) if message.HasField(name) else None


def _user_values(message: Any, depth: int) -> dict[str, Any]:
    if depth > MAX_DEPTH:
        raise DamageError(f"it holds a value nested past the limit of {MAX_DEPTH}")
    values: dict[str, Any] = {}
    for info in (message, *message.user_info):
        values.update((from_wire(entry.key), entry.value) for entry in (*info.map_int32, *info.map_double))
        values.update((from_wire(entry.key), from_wire(entry.value)) for entry in info.map_str)
        values.update((from_wire(entry.key), _user_values(entry.value, depth + 1)) for entry in info.map_dict)
    return values
