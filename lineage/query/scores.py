"""The scores of one checkpoint, which are those of its weights, whichever was recorded first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lineage.run import Checkpoint, Evaluation, Run, Training, Values


def scores_of(run: Run, checkpoint: Checkpoint) -> Values:
    """Shaped as `Run.metrics`. Empty if the run is not known to have scored these weights."""
    fitting = [each for each in run.evaluations if is_score_of(each, checkpoint, run.training or Training())]
    # The last one counts, so the closest fit goes there.
    fitting.sort(
        key=lambda each: (set(each.weights) == set(checkpoint.weights), each.step == checkpoint.step)
    )
    merged = tuple(replace(each, other_weights=False, adds_to_previous=True) for each in fitting)
    return Run(evaluations=merged).metrics


def common_scores(run: Run, checkpoints: Sequence[Checkpoint]) -> Values:
    """Of whichever of the checkpoints is meant, or of the final weights if there are none."""
    training = run.training or Training()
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
