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
    tensors = network.sampled_tensors
    inherited = inheritance.checkpoint.weights if inheritance else ()
    frozen = inherited[:-_HEAD] if inheritance and inheritance.frozen_backbone else ()
    loaded = inherited[:-_HEAD] if inheritance and inheritance.new_head else inherited
    checkpoints = _last_checkpoints(run, training, count, network.checkpoint_size, tensors, frozen)
    return replace(
        training,
        model_path=checkpoints[-1].path,
        model_size=network.checkpoint_size,
        checkpoints=checkpoints,
        parent=inheritance.checkpoint if inheritance and inheritance.named else None,
        initial_weights=loaded + hashes(f"{run.id}:0", tensors - len(loaded)),
        final_weights=checkpoints[-1].weights if ended else (),
    )


def checkpoints_of_all_epochs(run: Run, training: Training) -> tuple[Checkpoint, ...]:
    """Returns the checkpoints that the training would have, had it kept one for each epoch."""
    frozen, tensors = frozen_weights(training), len(training.initial_weights)
    return _last_checkpoints(run, training, training.epoch or 0, training.model_size, tensors, frozen)


def _last_checkpoints(
    run: Run, training: Training, count: int, size: int | None, tensors: int, frozen: tuple[str, ...]
) -> tuple[Checkpoint, ...]:
    """Returns a checkpoint for each of the last `count` epochs. All hold the same `frozen` tensors."""
    last, checkpoints = training.epoch or 1, []
    per_epoch = (training.steps or 0) // last
    for epoch in range(max(1, last - count + 1), last + 1):
        path, content = f"/output/{run.name}/model-{epoch}_{per_epoch}.ckpt", f"{run.id}:{epoch}"
        weights = frozen + hashes(content, tensors - len(frozen))
        checkpoints.append(Checkpoint(path, size, digest(content), epoch, epoch * per_epoch, weights))
    return tuple(checkpoints)


def frozen_weights(training: Training) -> tuple[str, ...]:
    """Returns the tensors that are the same in its last checkpoint as at its start."""
    return tuple(each for each in training.checkpoints[-1].weights if each in training.initial_weights)
