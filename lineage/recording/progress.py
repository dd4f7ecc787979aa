"""A training's advance: steps, epochs, loss, rates, checkpoints and weights."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lineage.recording.draft import Draft
from lineage.recording.trainee import Trainee
from lineage.recording.writer import SAVE_SECONDS
from lineage.run import Checkpoint, Evaluation
from lineage.values import flatten, mean_of

_EPOCHS_ALWAYS_SAVED = 100
_LONGEST_PAUSE_SECONDS = 60.0
# A metric that is called `loss` must not run into the training's curve.
_CURVE_TAGS = {"loss": "eval_loss", "learning_rate": "eval_learning_rate"}


class Progress:
    """Outlives one call of `train`: the next with the same network and optimizer goes on counting here."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.trainee = Trainee()
        self.epoch = 0
        self.steps = 0
        self.steps_in_epoch = 0
        self.rows_in_epoch: int | None = 0
        self.catch_up: Callable[[], None] | None = None
        """Set by a caller that reports its steps late."""
        self._samples_before: int | None = 0
        self._epochs_seen = 0
        self._steps_at_epoch_end = 0
        self._loss: Any = None
        self._born = time.monotonic()
        self._next_reading = 0.0
        self._plotted_at = 0.0

    def resume(self, trainee: Trainee) -> None:
        self._close_epoch()
        self.trainee = trainee
        self.draft.update_training(**trainee.facts, final_weights=())
        self.draft.use_data(trainee.dataset)

    def before_first_step(self) -> None:
        self.draft.faults.attempt("the learning rate", self.trainee.start)
        if not (self.steps or self.epoch):
            self.draft.update_training(initial_weights=self.weights())
            self.read_first_rates()

    def read_first_rates(self) -> None:
        groups = self.draft.faults.attempt("the learning rate", self.trainee.first_rates) or ()
        rate = groups[0].learning_rate if groups else None
        self.draft.update_training(parameter_groups=groups, learning_rate=rate)
        self.draft.writer.save_soon()

    def step(self, loss: Any, rows: int | None, count: int = 1) -> None:
        """Runs at every step, so it only counts. Reading a loss makes the host wait for the device."""
        self.steps += count
        self.steps_in_epoch += count
        self.rows_in_epoch = None if rows is None or self.rows_in_epoch is None else self.rows_in_epoch + rows
        self._loss = loss
        if time.monotonic() >= self._next_reading:
            self.read()
            self._plot()

    def complete_epoch(self, number: int, loss: Any = None) -> None:
        self.epoch, self._steps_at_epoch_end = number, self.steps
        self._loss = self._loss if loss is None else loss
        self.read()
        self.draft.writer.save_soon()

    def after_epoch(self) -> None:
        """Tiny epochs are plotted and saved once a second. The writer sees to what they leave unsaved."""
        self._close_epoch()
        self._epochs_seen += 1
        now, is_early = time.monotonic(), self._epochs_seen <= _EPOCHS_ALWAYS_SAVED
        if is_early or now - self._plotted_at >= SAVE_SECONDS:
            self._plot()
            if self.catch_up is None:
                self.draft.update_training(final_weights=self.weights())
        self.draft.writer.save() if is_early else self.draft.writer.save_if_due()

    def finish(self, error: BaseException | None, *, by_hand: bool) -> None:
        """A training that was cut short has no final weights: its last checkpoint stands for it."""
        # A device that has raised may never answer again, and waiting for it would hang the job.
        if not isinstance(error, RuntimeError) or self.trainee.device == "CPU":
            self.read()
            self._plot()
        training = self.draft.current_training()
        if training and not training.final_weights and error is None:
            weights = self.weights()
            # After their last step, people load their best checkpoint to test or export it.
            older = {each.weights for each in training.checkpoints if each.step != training.steps}
            self.draft.update_training(final_weights=() if by_hand and weights in older else weights)
        self.draft.end_training()

    def add_evaluation(self, evaluation: Evaluation) -> None:
        if self.catch_up:
            self.catch_up()
        self.read()
        training = self.draft.current_training()
        assert training
        latest = training.final_weights
        if not latest and (live := self.weights()) != evaluation.weights:
            latest = live  # It was another network that was evaluated.
        training = replace(training, epoch=self.epoch_under_way, final_weights=latest)
        if not self.draft.add_evaluation(evaluation, training).other_weights:
            curves = {
                _CURVE_TAGS.get(name, name): value for name, value in flatten(evaluation.metrics).items()
            }
            self.draft.writer.plot(self.steps or self.epoch, curves)

    def checkpoint_here(self, path: str) -> Checkpoint:
        if self.catch_up:
            self.catch_up()
        return Checkpoint(path, epoch=self.epoch_under_way, step=self.steps or None)

    def add_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.draft.add_checkpoint(checkpoint, self.trainee.sampled_tensors())

    @property
    def epoch_under_way(self) -> int | None:
        """The one that the last step belongs to."""
        return self.epoch + (self.steps > self._steps_at_epoch_end) or None

    def weights(self) -> tuple[str, ...]:
        return self.draft.faults.attempt("the weights", self.trainee.weights) or ()

    def read(self) -> None:
        """Brings the draft up to the last step."""
        now = time.monotonic()
        # The pause grows with the training's age, so that a week's curve has thousands of points.
        self._next_reading = now + min(max(SAVE_SECONDS, (now - self._born) / 1000), _LONGEST_PAUSE_SECONDS)
        training, loss, self._loss = self.draft.training, self._loss, None
        position = self.epoch or None, self.steps or None
        if training is None or (loss is None and position == (training.epoch, training.steps)):
            return
        changes: dict[str, Any] = {"epoch": position[0], "steps": position[1]}
        if self.steps != training.steps or not self.steps:
            changes.update(loss=None, final_weights=(), samples=self._samples() if self.steps else None)
        if loss is not None:
            changes["loss"] = self.draft.faults.attempt("the loss", lambda: mean_of(loss))
        self.draft.update_training(**changes)

    def _plot(self) -> None:
        self._plotted_at = time.monotonic()
        training, rate = self.draft.training, None
        if training and (self.steps or self.epoch):
            with self.draft.faults.guard("the learning rate"):
                rate, groups = self.trainee.last_rates(training.parameter_groups)
                self.draft.update_training(parameter_groups=groups)
            self.draft.writer.plot(self.steps or self.epoch, {"loss": training.loss, "learning_rate": rate})

    def _samples(self) -> int | None:
        rows = self.trainee.rows_in(self.steps_in_epoch) if self.rows_in_epoch is None else self.rows_in_epoch
        return None if rows is None or self._samples_before is None else self._samples_before + rows

    def _close_epoch(self) -> None:
        self._samples_before, self.steps_in_epoch, self.rows_in_epoch = self._samples(), 0, 0
