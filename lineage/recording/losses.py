"""A training's losses: kept on the device as they are reported, and read when `Progress` says so."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lineage.recording.draft import Draft
from lineage.run import Extremes, Training
from lineage.values import flatten, mean_of


class _Point(NamedTuple):
    step: int
    time: float
    loss: Any
    epoch: int | None
    """The one that it ended."""


class Losses:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.last: Any = None
        """The last step's loss, or a dict of them, while it is unread."""
        self.name: str | None = None
        """What a loss is called while Models take turns."""
        self._unread: list[_Point] = []
        self._unplotted: set[str] = set()
        self._seen_in_epoch: set[str] = set()

    def add(self, loss: Any) -> None:
        if isinstance(loss, dict) and isinstance(self.last, dict):  # A GAN lacks some losses at each step.
            loss = {**self.last, **{key: its for key, its in loss.items() if its is not None}}
        self.last = loss

    def forget(self, name: str) -> None:
        if isinstance(self.last, dict):
            self.last = {**self.last, name: None}
        self._draft.update_training(
            losses={key: its for key, its in self._training.losses.items() if key != name}
        )

    def keep_point(self, step: int, epoch: int | None = None) -> None:
        """Keeps the last loss for `read_points`, without the other outputs of its step."""
        loss = self.last
        while isinstance(loss, (tuple, list)) and loss:
            loss = loss[0]
        if loss is not None:
            self._unread.append(_Point(step, time.time(), loss, epoch))

    def move_points(self, to: Callable[[int], int | None], epoch_end_to: Callable[[int], int]) -> None:
        """Corrects the steps of the points that are not yet read, and drops those that get none."""
        moved = ((each, (epoch_end_to if each.epoch else to)(each.step)) for each in self._unread)
        self._unread = [each._replace(step=step) for each, step in moved if step is not None]

    def read_points(self) -> None:
        unread, self._unread = self._unread, []
        for point in unread:
            with self._draft.faults.guard("the loss"):
                values = {_curve_name(key): its for key, its in self._read_from_device(point.loss).items()}
                self._draft.writer.plot(point.step or point.epoch or 0, values, point.time)
                if point.epoch:
                    self.add_extremes(point.epoch, values)

    def read_last(self) -> dict[str, Any]:
        """Returns the fields of `Training` that the last loss changes."""
        loss, self.last = self.last, None
        losses = self._read_from_device(loss)
        total = {"loss": losses.pop("loss")} if "loss" in losses else {}
        self._unplotted.update(losses)
        self._seen_in_epoch.update(losses)
        return {**total, "losses": {**self._training.losses, **losses}}

    def latest(self, *, of_epoch: bool = False) -> dict[str, float]:
        """Returns the losses, by curve, read since the last point, or with `of_epoch` in this epoch."""
        training, names = self._training, self._seen_in_epoch if of_epoch else self._unplotted
        named = {_curve_name(key): its for key, its in training.losses.items() if key in names}
        return named if training.loss is None else {"loss": training.loss, **named}

    def were_plotted(self, *, epoch_ended: bool = False) -> None:
        """Notes that the losses read so far are on their curves."""
        self._unplotted.clear()
        if epoch_ended:
            self._seen_in_epoch.clear()

    def add_extremes(self, epoch: int, values: Mapping[str, float]) -> None:
        self._draft.update_training(loss_extremes=Extremes.added(self._training.loss_extremes, values, epoch))

    def _read_from_device(self, loss: Any) -> dict[str, float]:
        loss = {self.name: loss} if self.name else loss
        named = {str(key): its for key, its in loss.items()} if isinstance(loss, Mapping) else {"loss": loss}
        return {key: mean_of(value) for key, value in flatten(named).items() if value is not None}

    @property
    def _training(self) -> Training:
        return self._draft.training or Training()


def _curve_name(name: str) -> str:
    return name if name == "loss" else f"loss.{name}"
