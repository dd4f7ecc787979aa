"""The evidence that one training started from another's weights."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from lineage.run import Checkpoint, Run, Training


@dataclass(frozen=True)
class Link:
    """`child` started, or may have started, from weights of `parent`."""

    parent: Run | None
    """None for a checkpoint that none of the runs wrote."""
    child: Run
    checkpoints: tuple[Checkpoint, ...]
    """All that fit equally well. Empty if the parent's final weights fit, but no file that it recorded."""
    matched: int
    total: int
    """`matched` of the child's `total` sampled tensors are the parent's."""
    trained: int
    """How many of the matched ones the parent made itself, rather than started with."""
    named: bool = False
    tied: bool = False
    """Another run fits as well."""

    @property
    def certain(self) -> bool:
        if self.tied or self.named:
            return not self.tied
        whole = self.matched == self.total
        if not (self.parent and self.parent.training):
            return whole
        # Without the parent's initial weights, a few matches may be layers that it never trained.
        return self.trained > 0 and (whole or bool(self.parent.training.initial_weights))

    @property
    def evidence(self) -> str:
        facts = ["named as the parent"] if self.named else []
        if self.matched or (self.total and self.parent):
            facts.append(f"{self.matched} of {self.total} match")
        if self.parent and self.matched and not self.trained and not self.named:
            facts.append("none of them trained by this parent")
        return ", ".join([*facts, "tied with another run"] if self.tied else facts)


def trainings_of(runs: Iterable[Run]) -> list[tuple[Run, Training]]:
    """A folder's earlier trainings wrote checkpoints too."""
    return [(each, each.training) for run in runs for each in (*run.earlier, run) if each.training]


def best_fit(weights: Iterable[str], training: Training) -> tuple[tuple[Checkpoint, ...], int, int]:
    """The checkpoints that share most with `weights`, how many they share, and how many of those are new."""
    wanted = set(weights)
    shared = [wanted.intersection(checkpoint.weights) for checkpoint in training.checkpoints]
    final = wanted.intersection(training.final_weights)
    most = max(map(len, [final, *shared]))
    trained = max(
        len(each.difference(training.initial_weights)) for each in [final, *shared] if len(each) == most
    )
    return (
        tuple(each for each, held in zip(training.checkpoints, shared) if most and len(held) == most),
        most,
        trained,
    )


def files_of(training: Training) -> tuple[Checkpoint, ...]:
    """Another writer tells only of the last checkpoint, and only its path and size."""
    if training.checkpoints or not training.model_path:
        return training.checkpoints
    return (Checkpoint(training.model_path, training.model_size),)


def is_same_file(one: Checkpoint, other: Checkpoint) -> bool:
    if one.digest and other.digest:
        return one.digest == other.digest
    return one.path == other.path and (one.size is None or other.size is None or one.size == other.size)
