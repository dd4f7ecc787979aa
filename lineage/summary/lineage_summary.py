"""`LineageSummary` and `Metadata`: the event-level writer of MindInsight 0.x and 1.x, and its dicts."""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.redaction import redact, redact_params
from lineage.run import Dataset, Evaluation, Operation, Run, Source, Stage, Training
from lineage.summary.events import unwrap_model_path
from lineage.summary.run_file import RunFile, new_run_id, writable_folder
from lineage.summary.typed_json import MAX_STAGES_DEEP
from lineage.values import plain, plain_mapping

_PAIR_SECONDS = 1
_MAX_WAITING = 1000


class Metadata:
    """The keys of the dicts that `LineageSummary` and `LineageWriter` take."""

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


def _require_text(key: str, value: Any) -> str | None:
    if not isinstance(value, str):
        raise LineageError(f"{key} must be text, not {value!r}")
    return value or None


def _require_number(key: str, value: Any) -> float:
    if isinstance(value, list) and len(value) == 1:
        return _require_number(key, value[0])
    if type(value) not in (int, float):
        raise LineageError(f"{key} must be a number, not {value!r}")
    return float(value)


def _require_count(key: str, value: Any) -> int:
    if not (type(value) is int or (type(value) is float and value.is_integer())) or value < 0:
        raise LineageError(f"{key} must be a whole number from 0, not {value!r}")
    return int(value)


def _parse_model_path(key: str, value: Any) -> str | None:
    return unwrap_model_path(_require_text(key, json.dumps(value) if isinstance(value, dict) else value))


_Convert = Callable[[str, Any], Any]
_TRAINING_FIELDS: dict[str, tuple[str, _Convert]] = {
    Metadata.train_network: ("network", _require_text),
    Metadata.optimizer: ("optimizer", _require_text),
    Metadata.loss_function: ("loss_function", _require_text),
    Metadata.parallel_mode: ("parallel_mode", _require_text),
    Metadata.learning_rate: ("learning_rate", _require_number),
    Metadata.loss: ("loss", _require_number),
    Metadata.epoch: ("epoch", _require_count),
    Metadata.step_num: ("steps", _require_count),
    Metadata.device_num: ("device_num", _require_count),
    Metadata.batch_size: ("batch_size", _require_count),
    Metadata.model_size: ("model_size", _require_count),
    Metadata.model_ckpt: ("model_path", _parse_model_path),
    Metadata.model_path: ("model_path", _parse_model_path),
}


def training_with(training: Training, args: Mapping[str, Any]) -> Training:
    """Returns `training` with `args` applied. None makes a value unknown, and other keys are ignored."""
    _require_mapping(args, "args")
    changes: dict[str, Any] = {}
    for key, (field, convert) in _TRAINING_FIELDS.items():
        if key in args and (args[key] is not None or field not in changes):
            changes[field] = _convert_arg(args, key, convert)
    dataset = _dataset_with(training.dataset, args, Metadata.train_dataset_path, Metadata.train_dataset_size)
    return replace(training, dataset=dataset, **changes)


def evaluation_with(evaluation: Evaluation, args: Mapping[str, Any]) -> Evaluation:
    """Returns `evaluation` with the metrics and the validation dataset of `args` applied."""
    _require_mapping(args, "args")
    metrics = _parse_metrics(args[Metadata.metrics]) if Metadata.metrics in args else evaluation.metrics
    dataset = _dataset_with(
        evaluation.dataset, args, Metadata.valid_dataset_path, Metadata.valid_dataset_size
    )
    return replace(evaluation, metrics=metrics, dataset=dataset)


def _parse_metrics(given: Any) -> dict[str, Any]:
    if isinstance(given, str):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError) as error:
            raise LineageError(
                f'metrics is not JSON ({error}); give an object such as {{"acc": 0.9}}'
            ) from None
    return {} if given is None else dict(redact(plain_mapping(given, "metrics")))


def _dataset_with(dataset: Dataset, args: Mapping[str, Any], path_key: str, size_key: str) -> Dataset:
    """Returns `dataset` with the path and size that `args` has under those keys."""
    if path_key in args:
        path = _convert_arg(args, path_key, _require_text)
        dataset = replace(dataset, sources=(Source(path),) if path else ())
    return (
        replace(dataset, size=_convert_arg(args, size_key, _require_count)) if size_key in args else dataset
    )


def _convert_arg(args: Mapping[str, Any], key: str, convert: _Convert) -> Any:
    """Returns `args[key]` as a plain value without secrets, checked by `convert`. None stays."""
    return None if args[key] is None else convert(key, redact(plain(args[key])))


def stage_from(graph: Mapping[str, Any], depth: int = 1) -> Stage:
    """Builds a pipeline from nested dicts: `op_type`, `children`, `operations`, `sampler`, parameters."""
    if depth > MAX_STAGES_DEEP:
        raise LineageError(f"the dataset graph is nested past the limit of {MAX_STAGES_DEEP} stages")
    _require_mapping(graph, "each node of a dataset graph")
    params = dict(graph)
    children, operations = _pop_list(params, "children"), _pop_list(params, "operations")
    sampler = params.pop("sampler", None)
    if sampler:
        _require_mapping(sampler, "a sampler")
        sampler = _operation_from({"sampler_name": "Sampler", **sampler}, "sampler_name")
    return Stage(
        name=_pop_name(params, "op_type"),
        params=redact(plain(params)),
        operations=tuple(_operation_from(each, "tensor_op_name") for each in operations),
        sampler=sampler or None,
        children=tuple(stage_from(child, depth + 1) for child in children),
    )


def _operation_from(given: Any, name_key: str) -> Operation:
    params = redact(plain_mapping(given, "each operation of a dataset graph"))
    name = _pop_name(params, name_key)
    if isinstance(params.get("tensor_op_params", ""), (dict, type(None))):  # As `dataset.serialize` gives it.
        params.update(params.pop("tensor_op_params") or {})
    return Operation(name, params)


def _pop_name(params: dict[str, Any], key: str) -> str:
    """Takes a graph node's name out of its parameters. Raises if it has none."""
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


class LineageSummary:
    """Writes MindInsight's lineage events to a new file in a folder, each at once.

    One that records no training joins the folder's latest. With `override` it starts a new run instead.
    Nothing is ever overwritten: earlier trainings stay readable as `Run.earlier`.
    Every method raises `LineageError` for a value of the wrong type, or a folder that cannot be written.
    """

    def __init__(self, lineage_log_dir: StrPath, override: bool = False) -> None:
        if not isinstance(override, bool):
            raise LineageError(f"override must be True or False, not {override!r}")
        self._file = RunFile(writable_folder(lineage_log_dir))
        self._opened = time.time()
        training = Training() if override else None
        self._run = Run(id=new_run_id(), started=self._opened, host=socket.gethostname(), training=training)
        self._pipeline: Stage | None = None

    @property
    def lineage_log_path(self) -> str | None:
        """The file, once something has been recorded."""
        return self._file.path

    def record_train_lineage(self, run_context_args: Mapping[str, Any]) -> None:
        """Records a training from a dict keyed by `Metadata`. A later call adds to an earlier one."""
        training = training_with(self._run.training or Training(), run_context_args)
        self._save_run(replace(self._run, training=training))

    def record_evaluation_lineage(self, run_context_args: Mapping[str, Any]) -> None:
        """Records one more evaluation from a dict keyed by `Metadata`."""
        evaluation = evaluation_with(Evaluation(time=time.time()), run_context_args)
        self._save_run(replace(self._run, evaluations=(*self._run.evaluations, evaluation)))

    def record_dataset_graph(self, dataset_graph: Mapping[str, Any]) -> None:
        """Records the training's pipeline, or the evaluation's if this writer records only evaluations."""
        self._pipeline = stage_from(dataset_graph)
        self._save_run(self._run)

    def record_user_defined_info(self, user_dict: object) -> None:
        """Records hyperparameters from a dict, Namespace or dataclass. They merge by key."""
        values = redact_params(plain_mapping(user_dict, "user_defined_info", paths=True))
        self._save_run(replace(self._run, user={**self._run.user, **values}))

    def _save_run(self, run: Run) -> None:
        stored = replace(_with_pipeline(run, self._pipeline), updated=time.time())
        try:
            self._file.write(stored)
            if run.evaluations and not (self._run.evaluations or run.training):
                self._file.move_last(stored, past_ours=True)  # Its file may be older than the training's.
            self._run = run
            self._order_evaluation_after_training(stored)
        except OSError as error:
            raise LineageError(f"{self._file.folder}: cannot write the run ({error.strerror})") from error

    def _order_evaluation_after_training(self, stored: Run) -> None:
        """Renames an evaluation's file if it was written just before its training's, which it must follow."""
        folder = os.path.realpath(self._file.folder)
        if not stored.training:
            if len(_evaluations_awaiting_training) >= _MAX_WAITING:
                del _evaluations_awaiting_training[next(iter(_evaluations_awaiting_training))]
            _evaluations_awaiting_training[folder] = self._file, stored
        elif folder in _evaluations_awaiting_training:
            file, partner = _evaluations_awaiting_training.pop(folder)
            if file is not self._file and abs((partner.started or 0) - self._opened) <= _PAIR_SECONDS:
                file.move_last(partner, past_ours=True)


_evaluations_awaiting_training: dict[str, tuple[RunFile, Run]] = {}


def _with_pipeline(run: Run, pipeline: Stage | None) -> Run:
    """Sets the pipeline on the training, or on the last evaluation of a run that has only those."""
    if pipeline is None:
        return run
    if run.evaluations and not run.training:
        *earlier, last = run.evaluations
        return replace(
            run, evaluations=(*earlier, replace(last, dataset=replace(last.dataset, pipeline=pipeline)))
        )
    training = run.training or Training()
    return replace(run, training=replace(training, dataset=replace(training.dataset, pipeline=pipeline)))
