"""A run's evaluations: whose weights each of them judged, and which are kept."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lineage.recording.datasets import HashedDataset
from lineage.recording.folders import script_name
from lineage.recording.request import Request
from lineage.run import Checkpoint, Code, Dataset, Evaluation, Extremes, Run, Training
from lineage.summary.typed_json import dump
from lineage.values import flatten

MAX_BYTES = 400_000
_RECENT = 32


def weights_hash(weights: tuple[str, ...]) -> str:
    """Returns the short hash that `Training.epoch_weights` stores for these weights."""
    return hashlib.sha256("".join(weights).encode()).hexdigest()[:12]


def epoch_with(weights: tuple[str, ...], training: Training) -> int | None:
    """Returns the last epoch that ended with these weights."""
    wanted = weights_hash(weights)
    return max((int(key) for key, its in training.epoch_weights.items() if its == wanted), default=None)


def holder_of(weights: tuple[str, ...], training: Training) -> Checkpoint | None:
    """Returns the last checkpoint with these weights, or else one that shares a trained part of them."""
    wanted, untrained = set(weights), set(training.initial_weights)
    partial = None
    for checkpoint in reversed(training.checkpoints) if wanted else ():
        held = set(checkpoint.weights)
        if held == wanted:
            return checkpoint
        if not partial and (held < wanted or wanted < held) and held & wanted - untrained:
            partial = checkpoint
    return partial


def attributed(evaluation: Evaluation, training: Training, *, is_live: bool) -> Evaluation:
    """Returns the evaluation with its checkpoint, epoch and step, marked if its weights are not the latest.

    `is_live` says that the training is in this process, where its weights may be newer than all on record.
    """
    holder = holder_of(evaluation.weights, training)
    if _are_latest_weights(set(evaluation.weights), holder, training, is_live):
        evaluation = replace(evaluation, epoch=training.epoch, step=training.steps)
    else:
        evaluation = replace(evaluation, other_weights=True, epoch=epoch_with(evaluation.weights, training))
    if holder is None:
        return evaluation
    if holder.epoch is None and holder.step is None:
        return replace(evaluation, checkpoint=holder.path)
    return replace(evaluation, checkpoint=holder.path, epoch=holder.epoch, step=holder.step)


def _are_latest_weights(
    weights: set[str], holder: Checkpoint | None, training: Training, is_live: bool
) -> bool:
    """Returns whether the evaluated weights are the training's newest. `holder` is their checkpoint."""
    final = set(training.final_weights)
    if not weights or weights == final:
        return True
    if holder:
        if final:
            return weights < final
        # A training that was killed has left nothing later than its last checkpoint.
        return holder.step == (training.steps if is_live else training.checkpoints[-1].step) and (
            is_live or holder.epoch == training.checkpoints[-1].epoch
        )
    if final:
        # A network that is built only for inference may lack a few tensors, or have a few more.
        trained = final - set(training.initial_weights) or final
        return 2 * len(weights & trained) > len(trained) or (weights < final and bool(weights & trained))
    return is_live or not (training.initial_weights or any(each.weights for each in training.checkpoints))


def adds_to(evaluation: Evaluation, standing: Sequence[Evaluation]) -> bool:
    """Returns whether the evaluation adds to the metrics of `standing`, rather than replacing them."""
    if not standing or (evaluation.other_weights and not evaluation.name):
        return False
    last, keys = standing[-1], {key for each in standing for key in flatten(each.metrics)}
    new = flatten(evaluation.metrics).keys()
    are_same = not (last.weights and evaluation.weights) or last.weights == evaluation.weights
    if not are_same or (last.epoch, last.step) != (evaluation.epoch, evaluation.step):
        return False
    # The same metric again, on other data, starts afresh: the two sets must not be mixed.
    same_data = (last.dataset.path, last.dataset.size) == (evaluation.dataset.path, evaluation.dataset.size)
    return not keys <= new and (same_data or keys.isdisjoint(new))


def named_apart(evaluation: Evaluation, stored: Run, code: Code | None) -> Evaluation:
    """Names a later command's evaluation after it, where it would replace the run's metric of other data."""
    replaced = _replaced_by(evaluation, stored.evaluations)
    if evaluation.name or not (replaced and code):
        return evaluation
    earlier = replaced[-1].code or stored.code
    if (earlier and earlier.command == code.command) or _is_same_data(
        replaced[-1].dataset, evaluation.dataset
    ):
        return evaluation
    return replace(evaluation, name=Request.from_variables().name or script_name())


def named_if_on_training_data(
    evaluation: Evaluation, data: Dataset, earlier: Sequence[Evaluation]
) -> Evaluation:
    """Names an evaluation of the training's own data `train`, where it would replace one of other data."""
    if evaluation.name or not _is_same_data(evaluation.dataset, data):
        return evaluation
    replaced = _replaced_by(evaluation, earlier)
    is_of_other_data = any(each.dataset.size and not _is_same_data(each.dataset, data) for each in replaced)
    return replace(evaluation, name="train") if is_of_other_data else evaluation


def _replaced_by(evaluation: Evaluation, earlier: Sequence[Evaluation]) -> list[Evaluation]:
    """Returns the unnamed evaluations that supply `Run.metrics` and share a metric with this one."""
    keys = flatten(evaluation.metrics).keys()
    return [each for each in standing_in(earlier, None) if not keys.isdisjoint(flatten(each.metrics))]


def _is_same_data(first: Dataset, second: Dataset) -> bool:
    """Returns True only on evidence: as many rows, from the same files or arrays."""

    def identity(data: Dataset) -> tuple[Any, ...]:
        stages = [each for each in (data.pipeline.walk() if data.pipeline else ()) if not each.children]
        return data.size, [each.path for each in data.sources], [each.params for each in stages]

    has_evidence = first.sources or any("digest" in params for params in identity(first)[2])
    return bool(has_evidence) and identity(first) == identity(second)


def standing_in(evaluations: Sequence[Evaluation], name: str | None) -> list[Evaluation]:
    """Returns the evaluations that supply `Run.metrics` under a name, oldest first."""
    found: list[Evaluation] = []
    for each in reversed(evaluations):
        if each.name == name and each.is_of_own_weights and (name or not each.other_weights):
            found.insert(0, each)
            if not each.adds_to_previous:
                break
    return found


@dataclass(eq=False)
class _Entry:
    evaluation: Evaluation
    data: HashedDataset | None
    size: int

    def current(self) -> Evaluation:
        if self.data and (dataset := self.data.current()) is not self.evaluation.dataset:
            self.evaluation = replace(self.evaluation, dataset=dataset)
        return self.evaluation


class EvaluationHistory:
    def __init__(self, dropped: int = 0, extremes: Mapping[str, Extremes] | None = None) -> None:
        self.dropped = dropped
        self.dropped_extremes = dict(extremes or {})
        self._entries: list[_Entry] = []
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __iter__(self) -> Iterator[tuple[Evaluation, HashedDataset | None]]:
        return ((entry.evaluation, entry.data) for entry in self._entries)

    def recent(self) -> list[Evaluation]:
        return [entry.evaluation for entry in self._entries[-_RECENT:]]

    def current(self) -> tuple[Evaluation, ...]:
        self._drop_oldest_over_limit()
        return tuple([entry.current() for entry in self._entries])

    def add(self, evaluation: Evaluation, data: HashedDataset | None = None) -> None:
        self._entries.append(_Entry(evaluation, data, 0))

    def link(self, checkpoint: Checkpoint) -> None:
        """Names a new checkpoint in recent evaluations of its weights, as people evaluate first."""
        for entry in self._entries[-_RECENT:] if checkpoint.weights else ():
            if entry.evaluation.weights == checkpoint.weights and not entry.evaluation.checkpoint:
                entry.evaluation = replace(entry.evaluation, checkpoint=checkpoint.path)

    def relink(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Has evaluations whose checkpoint was deleted or overwritten name another with the same weights."""
        kept = {each.weights: each.path for each in checkpoints if each.weights and not each.rotated}
        gone = {(each.weights, each.path) for each in checkpoints if each.rotated and each.weights in kept}
        for entry in self._entries if gone else ():
            if ((weights := entry.evaluation.weights), entry.evaluation.checkpoint) in gone:
                entry.evaluation = replace(entry.evaluation, checkpoint=kept[weights])

    def prefer(self, final_weights: tuple[str, ...]) -> None:
        """Marks the evaluations after that of `final_weights` as of other weights (early stopping)."""
        judged = [each.evaluation.weights for each in reversed(self._entries)]
        if final_weights and final_weights in judged:
            for entry in self._entries[len(judged) - judged.index(final_weights) :]:
                entry.evaluation = replace(entry.evaluation, other_weights=True)

    def mark_as_current(self, weights: tuple[str, ...], epoch: int, steps: int) -> list[Evaluation]:
        """Gives the resumed epoch and step to the evaluations of the loaded weights, and returns those."""
        entries = [each for each in self._entries if weights and each.evaluation.weights == weights]
        for entry in entries:
            known = entry.evaluation.epoch or epoch or None
            entry.evaluation = replace(entry.evaluation, other_weights=False, epoch=known, step=steps or None)
        return [entry.evaluation for entry in entries]

    def mark_as_before_training(self) -> None:
        for entry in self._entries:
            entry.evaluation = replace(
                entry.evaluation, other_weights=True, epoch=None, step=None, checkpoint=None
            )

    def _drop_oldest_over_limit(self) -> None:
        """Drops the oldest evaluations, but never the newest, nor those that supply the run's metrics."""
        for entry in self._entries:
            if not entry.size:
                entry.size = len(dump(entry.current()))
                self._size += entry.size
        if self._size <= MAX_BYTES:
            return
        evaluations = [entry.evaluation for entry in self._entries]
        names = list(dict.fromkeys(each.name for each in reversed(evaluations)))[:100]
        needed = {id(each) for name in names for each in standing_in(evaluations, name)[-_RECENT:]}
        kept = []
        for entry in self._entries:
            if self._size <= MAX_BYTES or id(entry.evaluation) in needed or entry is self._entries[-1]:
                kept.append(entry)
            else:
                self._size -= entry.size
                self.dropped += 1
                if entry.evaluation.is_of_own_weights:
                    numbers, epoch = entry.evaluation.numbers(), entry.evaluation.epoch
                    self.dropped_extremes = Extremes.added(self.dropped_extremes, numbers, epoch)
        self._entries = kept
