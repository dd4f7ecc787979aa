"""The scores of one checkpoint, which are those of its weights, whichever was recorded first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lineage.run import Checkpoint, Evaluation, Run, Source, Training, Values
from lineage.values import flatten

_NO_TRAINING = Training()


def scores_of(run: Run, checkpoint: Checkpoint) -> Values:
    """Shaped as `Run.metrics`. Empty if the run is not known to have scored these weights."""
    saved, training = set(checkpoint.weights), run.training or _NO_TRAINING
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
    """Of whichever of the checkpoints is meant, or of the final weights if there are none."""
    training = run.training or _NO_TRAINING
    first, *others = checkpoints or [Checkpoint("", step=training.steps, weights=training.final_weights)]
    return scores_of(run, first) if all(each.weights == first.weights for each in others) else {}


def checkpoint_scored(evaluation: Evaluation, training: Training) -> Checkpoint | None:
    """The latest checkpoint that holds the evaluated weights, even if it was saved after the evaluation."""
    fitting = [each for each in training.checkpoints if is_score_of(evaluation, each, training)]
    return max(reversed(fitting), key=lambda each: not each.rotated, default=None)


def is_score_of(evaluation: Evaluation, checkpoint: Checkpoint, training: Training) -> bool:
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
    """Its name."""
    epoch: int | None
    checkpoint: str | None
    data: tuple[Source, ...]
    data_size: int | None


def standing_scores(run: Run) -> list[Score]:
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
    found = checkpoint_scored(evaluation, run.training or _NO_TRAINING)
    return found.path if found else evaluation.checkpoint
