"""Matching a run's checkpoints with its evaluations and exports, by the weights that they share."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lineage.provenance.weights import checkpoint_weights
from lineage.query.graph.files import NO_TRAINING
from lineage.query.graph.identify import digest_now
from lineage.run import Artifact, Checkpoint, Evaluation, Run, Source, Training, Values
from lineage.values import flatten


def scores_of(run: Run, checkpoint: Checkpoint) -> Values:
    """Returns the run's metrics of these weights, shaped as `Run.metrics`. Empty if it has none."""
    saved, training = set(checkpoint.weights), run.training or NO_TRAINING
    near = [
        each
        for each in run.evaluations
        if each.checkpoint == checkpoint.path or not saved.isdisjoint(each.weights)
    ]
    fitting = [each for each in near if is_score_of(each, checkpoint, training)]
    if not fitting:
        return {}
    # The last one counts, so the closest fit goes there.
    fitting.sort(key=lambda each: (set(each.weights) == saved, each.step == checkpoint.step))
    merged = tuple(replace(each, other_weights=False, adds_to_previous=True) for each in fitting)
    return Run(evaluations=merged).metrics


def common_scores(run: Run, checkpoints: Sequence[Checkpoint]) -> Values:
    """Returns the metrics of checkpoints that hold the same weights, or without any of the final ones."""
    training = run.training or NO_TRAINING
    first, *others = checkpoints or [Checkpoint("", step=training.steps, weights=training.final_weights)]
    return scores_of(run, first) if all(each.weights == first.weights for each in others) else {}


def checkpoint_scored(evaluation: Evaluation, training: Training) -> Checkpoint | None:
    """Returns the latest checkpoint that holds the evaluated weights, even if it was saved afterwards."""
    fitting = [each for each in training.checkpoints if is_score_of(evaluation, each, training)]
    return max(reversed(fitting), key=lambda each: not each.rotated, default=None)


def exported_from(export: Artifact, training: Training) -> list[Checkpoint]:
    """Returns the checkpoints that hold an export's weights. It may lack some, such as an auxiliary head."""
    exported = set(export.weights)
    return [
        each
        for each in training.checkpoints
        if (exported <= set(each.weights) or exported >= set(each.weights))
        and not exported.intersection(each.weights).issubset(training.initial_weights)
    ]


def is_score_of(evaluation: Evaluation, checkpoint: Checkpoint, training: Training) -> bool:
    """Returns whether the evaluation was of the weights in the checkpoint."""
    if evaluation.failure:
        return False
    if not (evaluation.weights and checkpoint.weights):
        # A name such as best.ckpt stands for many files in turn.
        return evaluation.checkpoint == checkpoint.path and evaluation.step == checkpoint.step
    scored, saved = set(evaluation.weights), set(checkpoint.weights)
    if scored == saved:
        return True
    # A network that is built for inference may lack tensors, and a checkpoint may hold only the trained ones.
    part = scored < saved or (saved < scored and evaluation.step == checkpoint.step)
    return part and not (scored & saved).issubset(training.initial_weights)


@dataclass(frozen=True)
class Score:
    """One of `Run.metrics`, with the weights and the data that it is about."""

    name: str
    """Such as `accuracy` or `test.accuracy`."""
    value: Any
    evaluation: str | None
    """The evaluation's name."""
    epoch: int | None
    checkpoint: str | None
    """None if no file is known, or if it was overwritten with other weights."""
    data: tuple[Source, ...]
    data_size: int | None


def standing_scores(run: Run) -> list[Score]:
    """Returns each of `run.metrics` with its checkpoint and data."""
    scores = []
    for name, value in flatten(run.metrics).items():
        evaluation = run.evaluation_of(name) or Evaluation()
        checkpoint = checkpoint_path(evaluation, run)
        dataset = evaluation.dataset
        scores.append(
            Score(name, value, evaluation.name, evaluation.epoch, checkpoint, dataset.sources, dataset.size)
        )
    return scores


def checkpoint_path(evaluation: Evaluation, run: Run) -> str | None:
    """Returns the path of the checkpoint that was evaluated, unless other weights lie there by now."""
    training = run.training or NO_TRAINING
    fitting = [each for each in training.checkpoints if is_score_of(evaluation, each, training)]
    if not fitting and evaluation.checkpoint:
        # The record drops old checkpoints, and then only a later one may be left of this name.
        is_named = any(each.path == evaluation.checkpoint and each.weights for each in training.checkpoints)
        fitting = [Checkpoint(evaluation.checkpoint, weights=evaluation.weights, rotated=is_named)]
    fitting.sort(key=lambda each: not each.rotated)
    return next((each.path for each in reversed(fitting) if not is_overwritten(each, run)), None)


def is_overwritten(file: Checkpoint, run: Run) -> bool:
    """Returns whether other weights have taken the place of a run's checkpoint, by its record or on disk."""
    saved = (run.training or NO_TRAINING).checkpoints
    last = next((each for each in reversed(saved) if each.path == file.path), file) if file.rotated else file
    if last != file and not (file.weights and last.weights == file.weights):
        return True
    with contextlib.suppress(OSError, ValueError):
        # A folder's time does not tell of the files in it.
        if file.rotated or os.path.isdir(file.path) or os.stat(file.path).st_ctime > (run.updated or 0):
            if file.weights and (now := checkpoint_weights(file.path)):
                return not set(file.weights) <= set(now)
            return bool(file.digest and not file.members) and digest_now(file.path) not in (None, file.digest)
    return False
