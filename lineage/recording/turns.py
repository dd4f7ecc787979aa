"""Models that train in turns in one folder, as in a GAN. Each has its own epochs, and a loss by its name."""

from __future__ import annotations

import copy
from dataclasses import dataclass

from lineage.recording.draft import Draft
from lineage.recording.model_info import ModelInfo
from lineage.run import Training


@dataclass
class Turn:
    model_info: ModelInfo
    name: str
    epoch: int

    @classmethod
    def of(cls, model_info: ModelInfo, epoch: int, others: list[Turn]) -> Turn:
        name = model_info.facts.get("network") or "network"
        is_taken = any(each.name == name for each in others)
        return cls(copy.copy(model_info), f"{name}_{len(others) + 1}" if is_taken else name, epoch)


def move_losses(source: Draft, target: Draft, name: str, steps_before: int) -> None:
    """Puts what was recorded of one Model alone under its name. The two drafts may be the same."""
    for tag, series in source.writer.take_curves().items():
        if tag.startswith("system.") and source is not target:  # These count seconds, and not steps.
            continue
        tag = f"{tag}.{name}" if tag in ("loss", "learning_rate") else tag
        target.writer.plot_series(tag, series, steps_before)
    theirs, ours = source.training or Training(), target.training or Training()
    extremes = {f"loss.{name}" if key == "loss" else key: its for key, its in theirs.loss_extremes.items()}
    losses = dict(theirs.losses) if theirs.loss is None else {name: theirs.loss}
    if source is not target:
        extremes, losses = {**ours.loss_extremes, **extremes}, {**ours.losses, **losses}
    target.update_training(loss=None, losses=losses, loss_extremes=extremes)
