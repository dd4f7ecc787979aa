"""A run's evaluations, and whose weights each of them judged."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import dataclass, replace

from lineage.recording.datasets import HashedDataset
from lineage.run import Checkpoint, Evaluation, Training
from lineage.summary.typed_json import dump

MAX_BYTES = 400_000


def attributed(evaluation: Evaluation, training: Training, *, is_live: bool) -> Evaluation:
    """With its checkpoint, epoch and step, and marked if its weights are not the training's latest.

    `is_live` says that the training is in this process, where its weights may be newer than all on record.
    """
    weights = set(evaluation.weights)
    holder = next((each for each in reversed(training.checkpoints) if _holds(each, weights)), None)
    if _are_latest(weights, holder, training, is_live):
        evaluation = replace(evaluation, epoch=training.epoch, step=training.steps)
    else:
        evaluation = replace(evaluation, other_weights=True)
    if holder:
        return replace(evaluation, checkpoint=holder.path, epoch=holder.epoch, step=holder.step)
    return evaluation


def _holds(checkpoint: Checkpoint, weights: set[str]) -> bool:
    return bool(weights) and weights == set(checkpoint.weights)


def _are_latest(weights: set[str], holder: Checkpoint | None, training: Training, is_live: bool) -> bool:
    final = set(training.final_weights)
    if not weights or weights == final:
        return True
    if holder:
        # A training that was killed has left nothing later than its last checkpoint.
        is_last = holder.step == training.steps if is_live else holder is training.checkpoints[-1]
        return is_last and not final
    if final:
        # A network that is built only for inference may lack a few tensors, or have a few more.
        trained = final - set(training.initial_weights) or final
        return 2 * len(weights & trained) > len(trained)
    return is_live or not (training.initial_weights or any(each.weights for each in training.checkpoints))


@dataclass
class _Entry:
    evaluation: Evaluation
    data: HashedDataset
    size: int


class EvaluationHistory:
    def __init__(self) -> None:
        self.dropped = 0
        self._entries: list[_Entry] = []
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def unfinished(self) -> list[Future[str]]:
        return [digest for entry in self._entries for digest in entry.data.unfinished]

    def current(self) -> tuple[Evaluation, ...]:
        return tuple([replace(entry.evaluation, dataset=entry.data.current()) for entry in self._entries])

    def add(self, evaluation: Evaluation, data: HashedDataset) -> None:
        """Past the limit the oldest go, but never the newest, nor the one that gives the run its metrics."""
        self._entries.append(_Entry(evaluation, data, len(dump(evaluation)) + len(dump(data.current()))))
        self._size += self._entries[-1].size
        shown = next((each for each in reversed(self._entries) if not each.evaluation.other_weights), None)
        while self._size > MAX_BYTES:
            index = int(self._entries[0] is shown)
            if index >= len(self._entries) - 1:
                return
            self._size -= self._entries.pop(index).size
            self.dropped += 1

    def prefer(self, final_weights: tuple[str, ...]) -> None:
        """Early stopping may go back to its best weights. Later scores are then of other weights."""
        judged = [each.evaluation.weights for each in reversed(self._entries)]
        if final_weights and final_weights in judged:
            for entry in self._entries[len(judged) - judged.index(final_weights) :]:
                entry.evaluation = replace(entry.evaluation, other_weights=True)

    def mark_as_before_training(self) -> None:
        for entry in self._entries:
            entry.evaluation = replace(entry.evaluation, other_weights=True)
