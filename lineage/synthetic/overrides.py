"""The user's own values for a fake run, which win over the generated ones."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.redaction import redact
from lineage.run import Evaluation, Run, Stage, Training
from lineage.summary.lineage_summary import Metadata, evaluation_with, stage_from, training_with
from lineage.synthetic.documents import Entry, read_text
from lineage.values import plain_mapping

MODES = ("train", "eval")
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

    def training(self, training: Training) -> Training:
        return self._with_pipeline(training_with(training, self.args))

    def evaluation(self, evaluation: Evaluation) -> Evaluation:
        return self._with_pipeline(evaluation_with(evaluation, self.args))

    def _with_pipeline(self, part: _Part) -> _Part:
        if _GRAPH not in self.args:
            return part
        return replace(part, dataset=replace(part.dataset, pipeline=self.pipeline))


def overridden(run: Run, overrides: Mapping[str, Override]) -> Run:
    """User values are added to those of the run."""
    if train := overrides.get("train"):
        training = train.training(run.training or Training())
        run = replace(run, training=training, user={**run.user, **(train.user or {})})
    if evaluated := overrides.get("eval"):
        evaluation = evaluated.evaluation(run.evaluation or Evaluation(time=run.updated))
        run = replace(run, evaluations=(evaluation,), user={**run.user, **(evaluated.user or {})})
    return run


def read_override(mode: str, entry: Entry) -> Override:
    """Checked in full, so that a mistake shows before any run is written."""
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
    """By run and mode, from a dict or from a JSON file."""
    if isinstance(params, (str, os.PathLike)):
        return _read_file(params)
    return _by_run(Entry(params, "params"))


def _read_file(path: StrPath) -> dict[str, dict[str, Override]]:
    text = read_text(path)
    try:
        return _by_run(Entry(json.loads(text, object_pairs_hook=_without_repeats)))
    except (ValueError, RecursionError) as error:
        example = '{"train_1": {"train": {"loss": 0.3}}}'
        raise LineageError(f"{path} is not JSON ({error}); write it like {example}") from None
    except LineageError as error:
        raise LineageError(f"{path}: {error}") from None


def _by_run(entry: Entry) -> dict[str, dict[str, Override]]:
    return _without_repeats(
        [
            (
                str(name).removeprefix("./").removesuffix("/"),
                {mode: read_override(mode, args) for mode, args in modes.table(MODES).items()},
            )
            for name, modes in entry.table().items()
        ]
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise LineageError(f"{key} is given twice; keep one")
        members[key] = value
    return members
