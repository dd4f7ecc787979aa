"""Values in the dicts of MindInsight's old API: the user's overrides, and the fixed run's defaults."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.redaction import redact
from lineage.run import Evaluation, Run, Stage, Status, Training
from lineage.summary.lineage_summary import Metadata, evaluation_with, stage_from, training_with
from lineage.synthetic.seeding import SeededRandom, Slot
from lineage.synthetic.simulation import blank_run
from lineage.synthetic.user_files import Entry, read_text
from lineage.values import plain_mapping

MODES = ("train", "eval")
_MAX_PARAMS_KIB = 16 << 10
_USER, _GRAPH = "user_defined_info", "dataset_graph"
_EVAL_KEYS = (Metadata.metrics, Metadata.valid_dataset_path, Metadata.valid_dataset_size)
_TRAIN_KEYS = tuple(key for key in vars(Metadata) if not key.startswith("_") and key not in _EVAL_KEYS)
_Part = TypeVar("_Part", Training, Evaluation)


@dataclass(frozen=True)
class Override:
    """For one mode of one run."""

    args: Mapping[str, Any]
    user: Mapping[str, Any] | None
    pipeline: Stage | None

    def with_pipeline(self, part: _Part) -> _Part:
        """Returns the training or evaluation with this data pipeline, if one was given."""
        if _GRAPH not in self.args:
            return part
        return replace(part, dataset=replace(part.dataset, pipeline=self.pipeline))


def overridden(run: Run, overrides: Mapping[str, Override]) -> Run:
    """Returns the run with each mode's override. User values are added to those of the run."""
    if train := overrides.get("train"):
        training = train.with_pipeline(training_with(run.training or Training(), train.args))
        run = replace(run, training=training, user={**run.user, **(train.user or {})})
    if evaluated := overrides.get("eval"):
        evaluation = run.evaluation or Evaluation(time=run.updated)
        evaluation = evaluated.with_pipeline(evaluation_with(evaluation, evaluated.args))
        run = replace(run, evaluations=(evaluation,), user={**run.user, **(evaluated.user or {})})
    return run


def read_override(mode: str, entry: Entry) -> Override:
    """Reads one mode's values. Raises LineageError for any mistake, before a run is written."""
    own, others = (_TRAIN_KEYS, _EVAL_KEYS) if mode == "train" else (_EVAL_KEYS, _TRAIN_KEYS)
    for key, member in entry.table().items():
        if key in others:
            raise member.error(f"belongs to the other mode; move it out of {mode}")
    given = {key: member.value for key, member in entry.table((*own, _USER, _GRAPH)).items()}
    try:
        user = plain_mapping({} if given.get(_USER) is None else given[_USER], _USER, paths=True)
        override = Override(
            args=given,
            user=redact(user) if _USER in given else None,
            pipeline=None if given.get(_GRAPH) is None else stage_from(given[_GRAPH]),
        )
        overridden(Run(), {mode: override})
    except LineageError as error:
        raise LineageError(f"{entry.key}: {error}") from None
    return override


def read_params(params: Mapping[str, Any] | StrPath) -> dict[str, dict[str, Override]]:
    """Returns the overrides by run and mode, from a dict or from a JSON file."""
    if not isinstance(params, (str, os.PathLike)):
        return _overrides_by_run(Entry(params, "params"))
    text = read_text(params, _MAX_PARAMS_KIB)
    try:
        return _overrides_by_run(Entry(json.loads(text, object_pairs_hook=_dict_of_unique_keys)))
    except (ValueError, RecursionError) as error:
        example = '{"train_1": {"train": {"loss": 0.3}}}'
        raise LineageError(f"{params} is not JSON ({error}); write it like {example}") from None
    except LineageError as error:
        raise LineageError(f"{params}: {error}") from None


def _overrides_by_run(entry: Entry) -> dict[str, dict[str, Override]]:
    return _dict_of_unique_keys(
        [
            (
                str(name).removeprefix("./").removesuffix("/"),
                {mode: read_override(mode, args) for mode, args in modes.table(MODES).items()},
            )
            for name, modes in entry.table().items()
        ]
    )


def _dict_of_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise LineageError(f"{key[:200]} is given twice; keep one")
        members[key] = value
    return members


def get_train_args() -> dict[str, Any]:
    """Returns the training's values of a run that is not random, by their `Metadata` keys."""
    return {
        Metadata.train_network: "LeNet5",
        Metadata.optimizer: "Momentum",
        Metadata.loss_function: "SoftmaxCrossEntropyWithLogits",
        Metadata.loss: 0.01,
        Metadata.learning_rate: 0.01,
        Metadata.epoch: 500,
        Metadata.parallel_mode: "stand_alone",
        Metadata.device_num: 1,
        Metadata.batch_size: 32,
        Metadata.train_dataset_path: "/data/mnist/train",
        Metadata.train_dataset_size: 301234,
        Metadata.model_path: "/output/lenet5.ckpt",
        Metadata.model_size: 100 << 20,
        "user_defined_info": {"Version_train": "v1"},
    }


def get_eval_args() -> dict[str, Any]:
    """Returns the evaluation's values of a run that is not random, by their `Metadata` keys."""
    return {
        Metadata.metrics: {"acc": 0.88},
        Metadata.valid_dataset_path: "/data/mnist/test",
        Metadata.valid_dataset_size: 5000,
        "user_defined_info": {"Version_eval": "v1"},
    }


def generate_graph(
    dataset_name: str = "MnistDataset",
    batch_size: int = 16,
    buffer_size: int = 10,
    rescale: float = 0.003921,
    num_samples: int = 100,
    normalize_weight: float = 0.48,
) -> dict[str, Any]:
    """Returns a `dataset_graph`: a source, a map on images, a map on labels, a shuffle, and last a batch."""
    source = {
        "op_type": dataset_name,
        "dataset_dir": "/data/mnist/train",
        "sampler": {"sampler_name": "RandomSampler", "num_samples": num_samples, "replacement": False},
        "children": [],
    }
    images = _map_stage(
        source,
        "image",
        {"tensor_op_name": "RandomCrop", "size": [32, 32], "padding": [4, 4, 4, 4]},
        {"tensor_op_name": "Rescale", "rescale": rescale, "shift": 0.0},
        {"tensor_op_name": "Normalize", "weights": [normalize_weight] * 3},
    )
    labels = _map_stage(images, "label", {"tensor_op_name": "OneHot", "num_classes": 10})
    shuffled = {"op_type": "ShuffleDataset", "buffer_size": buffer_size, "children": [labels]}
    return {
        "op_type": "BatchDataset",
        "batch_size": batch_size,
        "drop_remainder": True,
        "children": [shuffled],
    }


def _map_stage(child: dict[str, Any], column: str, *operations: dict[str, Any]) -> dict[str, Any]:
    return {
        "op_type": "MapDataset",
        "input_columns": [column],
        "output_columns": [column],
        "operations": list(operations),
        "children": [child],
    }


def fixed_run(slot: Slot, modes: Collection[str], own_user_values: Collection[str]) -> Run:
    """Returns a run that is not random. `own_user_values` are the modes whose user values are given."""
    run = blank_run(slot, SeededRandom(slot.key))
    values = _run_with_default_values(tuple(modes), tuple(own_user_values))
    return replace(
        run,
        status=Status.COMPLETED,
        updated=(run.started or 0) + 300,
        environment=None,
        training=values.training,
        evaluations=values.evaluations,
        user=values.user,
    )


@functools.cache
def _run_with_default_values(modes: tuple[str, ...], own_user_values: tuple[str, ...]) -> Run:
    args = {"train": {**get_train_args(), "dataset_graph": generate_graph()}, "eval": get_eval_args()}
    for mode in own_user_values:
        del args[mode]["user_defined_info"]
    return overridden(Run(), {mode: read_override(mode, Entry(args[mode])) for mode in modes})
