"""A fake run's weights and checkpoints, and how they pass from a parent to its child."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lineage.run import Checkpoint, Run, Training
from lineage.synthetic.catalog import network_named
from lineage.synthetic.seeding import digest, hashes

_HEAD = 2  # The last layer's weight and bias.


@dataclass(frozen=True)
class Inheritance:
    parent: Run
    checkpoint_index: int = -1
    named: bool = True
    """The run records the checkpoint. Otherwise only its weights tell."""
    new_head: bool = False
    frozen_backbone: bool = False
    ties: Sequence[str] = ()
    """Other runs whose checkpoints match the initial weights as well as the parent's does."""

    @property
    def training(self) -> Training:
        assert self.parent.training
        return self.parent.training

    @property
    def checkpoint(self) -> Checkpoint:
        return self.training.checkpoints[self.checkpoint_index]

    def description(self) -> dict[str, Any]:
        """Returns the manifest's entry for what the child took from its parent."""
        tensors = len(self.checkpoint.weights)
        return {
            "checkpoint": self.checkpoint.path,
            "digest": self.checkpoint.digest,
            "named": self.named,
            "matching_tensors": tensors - _HEAD * self.new_head,
            "tensors": tensors,
            "frozen_backbone": self.frozen_backbone,
            "ties": list(self.ties),
        }


def with_weights(
    training: Training, run: Run, inheritance: Inheritance | None, count: int, *, ended: bool
) -> Training:
    """Adds the initial and final weights, and a checkpoint for each of the last `count` epochs."""
    network = network_named(training.network or "")
    last, size, tensors = training.epoch or 1, network.checkpoint_size, network.sampled_tensors
    inherited = inheritance.checkpoint.weights if inheritance else ()
    frozen = inherited[:-_HEAD] if inheritance and inheritance.frozen_backbone else ()
    loaded = inherited[:-_HEAD] if inheritance and inheritance.new_head else inherited
    checkpoints = tuple(
        _checkpoint_at_epoch(run, training, epoch, size, _weights_at_epoch(run, epoch, frozen, tensors))
        for epoch in range(max(1, last - count + 1), last + 1)
    )
    return replace(
        training,
        model_path=checkpoints[-1].path,
        model_size=size,
        checkpoints=checkpoints,
        parent=inheritance.checkpoint if inheritance and inheritance.named else None,
        initial_weights=_weights_at_epoch(run, 0, loaded, tensors),
        final_weights=checkpoints[-1].weights if ended else (),
    )


def checkpoints_of_all_epochs(run: Run, training: Training) -> list[Checkpoint]:
    """Returns the checkpoints that the training would have, had it kept one for each epoch."""
    frozen, tensors = frozen_weights(training), len(training.initial_weights)
    return [
        _checkpoint_at_epoch(
            run, training, epoch, training.model_size, _weights_at_epoch(run, epoch, frozen, tensors)
        )
        for epoch in range(1, (training.epoch or 0) + 1)
    ]


def frozen_weights(training: Training) -> tuple[str, ...]:
    """Returns the tensors that are the same in its last checkpoint as at its start."""
    return tuple(each for each in training.checkpoints[-1].weights if each in training.initial_weights)


def _weights_at_epoch(run: Run, epoch: int, unchanged: tuple[str, ...], tensors: int) -> tuple[str, ...]:
    return unchanged + hashes(f"{run.id}:{epoch}", tensors - len(unchanged))


def _checkpoint_at_epoch(
    run: Run, training: Training, epoch: int, size: int | None, weights: tuple[str, ...]
) -> Checkpoint:
    per_epoch = (training.steps or 0) // (training.epoch or 1)
    path = f"/output/{run.name}/model-{epoch}_{per_epoch}.ckpt"
    return Checkpoint(path, size, digest(f"{run.id}:{epoch}"), epoch, epoch * per_epoch, weights)
