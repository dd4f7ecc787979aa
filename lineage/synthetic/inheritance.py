"""Weights, as they pass from one run's checkpoint into the next run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lineage.run import Checkpoint, Run, Training
from lineage.synthetic.dice import hashes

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

    def initial_weights(self, key: str) -> tuple[str, ...]:
        weights = self.checkpoint.weights
        return weights[:-_HEAD] + hashes(key, _HEAD) if self.new_head else weights

    def trained_weights(self, key: str) -> tuple[str, ...]:
        weights = self.checkpoint.weights
        return weights[:-_HEAD] + hashes(key, _HEAD) if self.frozen_backbone else hashes(key, len(weights))

    def description(self) -> dict[str, Any]:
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
