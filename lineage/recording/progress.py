"""A training's advance: steps, epochs, losses, rates and weights. Only the training's thread is here."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from lineage.provenance.weights import checkpoint_weights
from lineage.recording.accumulation import updates_after
from lineage.recording.batch_sizes import BatchSizes
from lineage.recording.draft import Draft
from lineage.recording.evaluations import weights_hash
from lineage.recording.losses import Losses
from lineage.recording.model_info import ModelInfo
from lineage.recording.pacing import Pace
from lineage.recording.resuming import EPOCHS_ALWAYS_SAVED, Resumption, find_resumption, samples_at
from lineage.recording.scalars import Scalars, is_kept
from lineage.recording.turns import Turn, move_losses
from lineage.recording.writer import SAVE_SECONDS
from lineage.run import Checkpoint, Evaluation, Training

_UNCOUNTED = "a step need not be one update and the optimizer keeps no count, so none is recorded"
_MAX_EPOCH_WEIGHTS = 300


class Progress:
    """Counts one training's steps and epochs, also over several calls of `train` on the same objects."""

    def __init__(self, draft: Draft, watch_for_sigterm: Callable[[], None]) -> None:
        self.draft = draft
        self.watch_for_sigterm = watch_for_sigterm
        """Worth repeating, since a handler that the user installs takes the place of ours."""
        self.evaluations = 0
        self.model_info = ModelInfo()
        self.scalars = Scalars(draft.faults, draft.writer)
        self.epoch = 0
        self.steps = 0
        """The optimizer's updates. Where a call may make none or several, it is exact only after `read`."""
        self.calls = 0
        """The steps as they were reported."""
        self.steps_in_epoch = 0
        self.rows_in_epoch: int | None = 0
        self.catch_up: Callable[[], None] | None = None
        """Set by a caller that reports its steps late."""
        self.is_optimizer_ahead = False
        """Set while a step is reported only after the next one's update, whose learning rate is then read."""
        self.may_resume = True
        self.turn: Turn | None = None
        self._turns: list[Turn] = []
        self._resumption: Resumption | None = None
        self._has_begun = False
        self._samples_before: int | None = 0
        self._batches = BatchSizes()
        self._epochs_seen = 0
        self._calls_at_epoch_end = self._calls_read = self._exact_steps = self._counted_updates = 0
        self._read_epoch_end = (0, 0)
        """The last epoch whose end was read, and the steps by then."""
        self._outdated_step: int | None = None
        self._is_epoch_read = True
        self._is_custom_loop = True
        self._losses = Losses(draft)
        self._pace = Pace()
        self._unplotted_rate: tuple[int, float | None] | None = None
        """The last step whose learning rate was seen, and that rate."""
        self._stepped_at = self._sampled_at = self._digest_seconds = 0.0

    def describe(self, model_info: ModelInfo, catch_up: Callable[[], None] | None) -> None:
        self._read_pending()
        if catch_up:
            self._reset_epoch_counters()
        self.turn = next((each for each in self._turns if model_info.continues(each.model_info)), None)
        if model_info.continues(self.model_info) and not self.model_info.continues(model_info):
            model_info.absorb(self.model_info)
        self.model_info, self.catch_up, self._is_custom_loop = model_info, catch_up, catch_up is None
        self._losses.name = self.turn.name if self.turn else None
        self.draft.update_training(**model_info.facts, final_weights=(), final_digest=None)
        self.draft.use_data(model_info.dataset)
        if not model_info.knows_loss:
            message = "this rank's output is no loss under pipeline parallelism, so no loss is recorded"
            self.draft.faults.warn_once("no loss", message)

    def take_turns_with(self, other: Progress) -> None:
        """Makes another Model's training in this folder a part of this one."""
        if not self._turns:
            self._turns = [Turn.of(self.model_info, self.epoch, [])]
            move_losses(self.draft, self.draft, self._turns[0].name, 0)
        self._turns += other._turns or [Turn.of(other.model_info, other.epoch, self._turns)]
        move_losses(other.draft, self.draft, self._turns[-1].name, self.steps)
        samples = self._samples_seen(), other._samples_seen()
        self._reset_epoch_counters()
        self._samples_before = None if samples[0] is None or samples[1] is None else samples[0] + samples[1]
        self.draft.absorb(other.draft, self.steps)
        self.steps = self._exact_steps = self.steps + other.steps
        self._calls_at_epoch_end = self.calls
        self.epoch = max(self.epoch, other.epoch)
        self.model_info.absorb(other.model_info)

    def before_first_step(self, initial_epoch: int = 0) -> None:
        """Records the initial weights and learning rates, and looks for a run that this resumes."""
        faults = self.draft.faults
        faults.attempt("the learning rate", self.model_info.start)
        self._exact_steps = self.steps
        if self.calls or self.steps or self.epoch:
            known = self.training.parameter_groups
            groups = faults.attempt("the learning rate", self.model_info.first_rates) or ()
            self.draft.update_training(parameter_groups=known + groups[len(known) :])
            return
        self.draft.update_training(initial_weights=self.weights())
        self.read_first_rates()
        if self.may_resume:
            self._resumption = faults.attempt("a resumed run", lambda: self._find_resumption(initial_epoch))
        # A script that only evaluates or exports also describes its network, so the first step decides.
        if self.catch_up or (self.training.optimizer and not self._resumption):
            self.begin()

    def _find_resumption(self, initial_epoch: int) -> Resumption | None:
        draft = self.draft
        new = replace(draft.run, training=draft.current_training())
        found = find_resumption(draft.stored, new, draft.parent_path, initial_epoch) if draft.stored else None
        old = found.run.training if isinstance(found, Resumption) else None
        if old and self.catch_up and len(old.layers) > max(1, len(self.training.layers)):
            found = "it is one of several networks that were trained together, and their places may differ"
        if isinstance(found, str):
            if self.training.optimizer:
                draft.faults.warn_once("resume", f"this is recorded as a new training, because {found}")
            return None
        return found

    def begin(self) -> None:
        """Marks the run as a training, and takes over the counts of the one that it resumes."""
        if self._has_begun:
            return
        self._has_begun, place = True, self._resumption
        if place:
            per_epoch = place.run.training and place.run.training.steps_per_epoch
            self._samples_before = samples_at(
                place, self.model_info.rows_in(per_epoch) if per_epoch else None
            )
            self.epoch, self.steps, self._exact_steps = place.epoch, place.steps, place.steps
            self._read_epoch_end = (-1, 0)
            self.scalars.make_way_for(place.run.extremes)
        with self.draft.faults.guard("a resumed run"):
            self.draft.begin_training(place)
        self.draft.trains = True
        self.draft.update_training(samples=self._samples_before or None)
        self.draft.writer.save_at_milestone()

    def read_first_rates(self) -> None:
        groups = self.draft.faults.attempt("the learning rate", self.model_info.first_rates) or ()
        rate = groups[0].learning_rate if groups else self.model_info.facts.get("learning_rate")
        self.draft.update_training(parameter_groups=groups, learning_rate=rate)
        self.draft.writer.save_soon()

    def step(self, loss: Any, rows: int | None, count: int = 1) -> None:
        """Counts steps and keeps the loss, which is read seldom: that makes the host wait for the device."""
        if not self._has_begun:
            self.begin()
        if count:
            self.steps += count
            self.calls += count
            self.steps_in_epoch += count
            if rows is None:
                self.rows_in_epoch = self._batches.size = None
            elif self.rows_in_epoch is not None:
                self.rows_in_epoch += rows
                if rows != self._batches.first and count == 1:
                    self._batches.add_other(rows, self.steps)
        if self.model_info.knows_loss:
            self._losses.add(loss)
        if self.model_info.rate_is_due and self.catch_up is None:
            self.see_rates()
            if self.calls == count and not self._resumption:  # The loop may have assigned a rate by now.
                self.read_first_rates()
        self._stepped_at = time.monotonic()
        if self._stepped_at >= self._pace.next_point:
            self._read_or_keep_loss_point()

    def see_rates(self, steps_ahead: int = 0) -> None:
        """Notes the learning rate of the last reported step, or of a later one that is under way."""
        rate = self.draft.faults.attempt("the learning rate", self.model_info.see_rates)
        self._unplotted_rate = self.steps + steps_ahead + self.is_optimizer_ahead, rate

    def _read_or_keep_loss_point(self) -> None:
        if time.monotonic() >= self._pace.next_read:
            if self._is_custom_loop:
                self.see_rates()
            self.read()
            self._plot_latest_values(is_mid_epoch=True)
        else:
            self._pace.point_taken()
            self._losses.keep_point(self.steps)

    def complete_epoch(self, number: int | None, loss: Any = None, *, steps_ago: int = 0) -> None:
        """Says that an epoch's last step is done. Without a number, it is the next one.

        `loss` replaces the last step's. A sink may have gone `steps_ago` steps past the epoch's end.
        """
        self.begin()
        before = self.epoch
        if self.turn:
            number = self.turn.epoch = number or self.turn.epoch + 1
        self.epoch = max(self.epoch, number or 0) if self.turn else number or self.epoch + 1
        is_new = self.calls - steps_ago > self._calls_at_epoch_end
        self._calls_at_epoch_end = self.calls - steps_ago
        loss = loss if self.model_info.knows_loss else None
        if is_new or self.epoch > before:
            is_on_host = isinstance(self._losses.last if loss is None else loss, (int, float))
            self._is_epoch_read = is_on_host or self._pace.may_read_epoch()
        self.draft.writer.save_soon()
        if self._is_epoch_read:
            self.read()
        if loss is not None:
            self._losses.last = loss
        if not self._is_epoch_read:
            self._losses.keep_point(self.steps, self.epoch)
            self.draft.update_training(epoch=self.epoch, final_weights=(), final_digest=None)
            if not self._steps_come_from_optimizer():
                self.draft.update_training(steps=self.steps or None, samples=self._samples_seen())
            return
        self.read()
        if is_new and self.catch_up and self._is_save_due():
            # Another callback saves a checkpoint about now, and a job resumed from it never does this step.
            self._add_curve_point(self._losses.latest(of_epoch=True))
            self.draft.writer.save_points()

    def after_epoch(self, *, is_whole: bool = True) -> None:
        """Samples the weights and saves. Short epochs do that seldom, and leave it to the writer's thread."""
        self.begin()
        training, is_read = self.training, self._is_epoch_read or not is_whole
        changes: dict[str, Any] = {}
        if is_whole and is_read:
            self._losses.add_extremes(self.epoch, self._losses.latest(of_epoch=True))
        if is_whole and (steps := self._steps_of_epoch()):
            changes["steps_per_epoch"] = steps
        self._reset_epoch_counters()
        is_due = self._is_save_due()
        self._epochs_seen += 1
        if is_due and is_whole and is_read and (weights := self.weights()):
            changes["epoch_weights"] = _with_epoch_weights(training.epoch_weights, self.epoch, weights)
            if self.catch_up is None:
                changes["final_weights"] = weights
        self.draft.update_training(**changes)
        if is_due:
            self._sampled_at = time.monotonic()
            if is_read:
                self._plot_latest_values(of_epoch=is_whole)
            self.draft.take_written_checkpoints()
            self.draft.writer.save_at_milestone()
        elif is_read and is_kept(self._epochs_seen):
            self._add_curve_point(self._losses.latest(of_epoch=is_whole))
        self._losses.were_plotted(epoch_ended=True)

    def _steps_of_epoch(self) -> int | None:
        """Returns the steps of the epoch that has just ended, if it was seen from its start."""
        if not self._steps_come_from_optimizer():
            is_seen = self.catch_up is None and self._epochs_seen >= bool(self._resumption)
            return self.steps_in_epoch if is_seen else None
        if not self._is_epoch_read or self.calls > self._calls_at_epoch_end:
            return None
        (epoch, steps), self._read_epoch_end = self._read_epoch_end, (self.epoch, self.steps)
        return self.steps - steps if epoch == self.epoch - 1 and not self.turn else None

    def update(self, **fields: Any) -> None:
        """Sets fields of `Training` that were not known when the model was described."""
        self.draft.update_training(**fields)

    def set_data_size(self, rows: int) -> None:
        """Gives the size of the training's data, where only a pass over it could tell."""
        self.draft.set_data_size(rows)

    def knows_checkpoint(self, path: str) -> bool:
        """Returns whether the file, as it is now, was reported."""
        return self.draft.knows_checkpoint(path)

    def forget_loss(self, name: str) -> None:
        """Unsets one of several losses, whose latest value is not known."""
        self._losses.forget(name)

    def note_unseen_updates(self) -> None:
        """Unsets the loss, and leaves checkpoints undated until the next step: the weights have moved on."""
        self.read()
        self._plot_latest_values()
        self._outdated_step = self.steps
        self.draft.update_training(loss=None, losses={}, final_weights=())

    def forget_epochs(self) -> None:
        """Unsets the epochs of a loop whose steps turn out not to follow the counted passes."""
        self.epoch, self.model_info.has_epochs = 0, False
        self.draft.update_training(epoch=None, steps_per_epoch=None)

    def _is_save_due(self) -> bool:
        return self._epochs_seen < EPOCHS_ALWAYS_SAVED or time.monotonic() - self._sampled_at >= SAVE_SECONDS

    def finish(self, error: BaseException | None) -> None:
        """Reads the last values and, unless `error` cut the training short, records its final weights."""
        self.catch_up = None
        if not self._has_begun and not self._counts_as_training():
            return
        self.begin()
        # A device that has raised may never answer again, and waiting for it would hang the job.
        if not isinstance(error, RuntimeError) or self.model_info.device == "CPU":
            self.read()
            self._plot_latest_values()
            self.scalars.read(to_the_end=True)
            if self.calls and not self.steps and error is None:
                self.draft.faults.warn_once("uncounted steps", _UNCOUNTED)
        if error is None:
            self._record_final_weights()
        self.draft.end_training(time.time() - (time.monotonic() - self._stepped_at) if self.calls else None)

    def _counts_as_training(self) -> bool:
        """Returns whether a run without a step is a training, as a restart with no work left is."""
        if not (self._is_custom_loop and self.draft.stored):
            return True
        place, code = self._resumption, self.draft.run.code
        is_same_job = bool(place and code and place.run.code and code.script == place.run.code.script)
        is_last = bool(place and place.is_at_the_end and place.run.status != "completed")
        return is_same_job and is_last and bool(self.training.optimizer)

    def _record_final_weights(self) -> None:
        training, weights = self.draft.current_training() or Training(), self.weights()
        if not training.final_weights:
            # After their last step, people load their best checkpoint to test or export it.
            older = {each.weights for each in training.checkpoints if each.step != training.steps}
            self.draft.update_training(
                final_weights=() if self._is_custom_loop and weights in older else weights
            )
        # Reading all weights after each of many short calls of `train` would slow the job.
        began = time.monotonic()
        is_affordable = self._digest_seconds < max(1.0, self._pace.age / 200)
        if weights and weights == self.training.final_weights and is_affordable:
            digest = self.draft.faults.attempt("the weights", self.model_info.digest)
            self.draft.update_training(final_digest=digest)
            self._digest_seconds += time.monotonic() - began

    def add_evaluation(self, evaluation: Evaluation) -> None:
        self.evaluations += 1
        if self.catch_up:
            self.catch_up()
        self.read()
        latest = self.training.final_weights
        if not latest and evaluation.weights and (live := self.weights()) != evaluation.weights:
            latest = live  # It was another network that was evaluated.
        training = replace(self.training, epoch=self.epoch_under_way, final_weights=latest)
        kept = self.draft.add_evaluation(evaluation, training)
        # Once the best checkpoint has been restored, its metrics are of an earlier step.
        if not kept.other_weights and (kept.step or kept.epoch or 0) >= (self.steps or self.epoch):
            self._add_curve_point(kept.numbers())

    def add_scalars(self, values: Mapping[Any, Any]) -> None:
        if self.catch_up:
            self.catch_up()
        if self.scalars.add(self.steps or self.epoch, values):
            self._read_pending()
            self.scalars.read()

    def checkpoint_here(self, path: str, *, is_certain: bool) -> Checkpoint:
        """Returns the checkpoint with its epoch and step. Unless `is_certain`, its weights decide."""
        if self.catch_up:
            self.catch_up()
        self._read_pending()  # Saving has waited for the device anyway.
        if self._outdated_step == self.steps:
            return Checkpoint(path)
        if not is_certain:
            weights = self.weights()
            if not set() < set(weights) <= set(checkpoint_weights(path)):
                return Checkpoint(path)
            # The network may have been set back to its best checkpoint.
            listed = (self.draft.current_training() or Training()).checkpoints
            twins = (each for each in reversed(listed) if each.weights == weights and each.step)
            if twin := next(twins, None):
                return Checkpoint(path, epoch=twin.epoch, step=twin.step)
        return Checkpoint(path, epoch=self.epoch_under_way, step=self.steps or None)

    @property
    def own_epoch(self) -> int:
        """The last one completed. Of Models that take turns, the one whose turn it is."""
        return (self.turn or self).epoch

    @property
    def epoch_under_way(self) -> int | None:
        """The one that the last step belongs to."""
        has_begun = self.calls > self._calls_at_epoch_end
        return None if has_begun and not self.model_info.has_epochs else self.own_epoch + has_begun or None

    def weights(self) -> tuple[str, ...]:
        return self.draft.faults.attempt("the weights", self.model_info.weights) or ()

    def read(self) -> None:
        """Brings the draft up to the last step, which makes the host wait for the device."""
        self._pace.was_read()
        self._read_pending()
        training, loss = self.training, self._losses.last
        has_stepped = self.calls > self._calls_read or (self.steps or None) != training.steps
        if loss is None and not has_stepped and (self.epoch or None) == training.epoch:
            return
        self._calls_read = self.calls
        changes: dict[str, Any] = {"epoch": self.epoch or None, "steps": self.steps or None}
        if has_stepped or not self.calls + self.steps:
            samples = self._samples_seen() if self.steps else None
            changes.update(loss=None, final_weights=(), final_digest=None, samples=samples)
        if self._batches.first and not self.model_info.facts.get("batch_size"):
            changes["batch_size"] = self._batches.size
            if training.device_num == 1:
                changes["global_batch_size"] = self._batches.size
        if loss is not None:
            changes.update(self.draft.faults.attempt("the loss", self._losses.read_last) or {})
        self.draft.update_training(**changes)
        self.draft.writer.save_eventually()

    def _steps_come_from_optimizer(self) -> bool:
        return self.model_info.may_skip or (self._is_custom_loop and self.model_info.sinks())

    def _read_pending(self) -> None:
        """Reads the optimizer's own count, where that decides, and the losses that were kept unread."""
        if self._steps_come_from_optimizer() and self.calls:
            self._correct_steps_from_optimizer()
        self._losses.read_points()

    def _correct_steps_from_optimizer(self) -> None:
        """Puts the optimizer's count in place of the reported steps, and spreads unread points over it."""
        first, calls = self._exact_steps, self.steps - self._exact_steps
        updates = self.draft.faults.attempt("the steps", self.model_info.new_updates) or 0
        self.steps = self._exact_steps = first + updates
        self._counted_updates += updates
        if self._is_custom_loop and self.model_info.sinks():
            self.steps_in_epoch, self.rows_in_epoch = self.steps_in_epoch + updates - calls, None
            self.draft.update_training(sink_mode=True)

        def moved(step: int) -> int:
            return first + (step - first) * updates // calls if first < step <= first + calls else step

        if updates != calls and not self._is_custom_loop and self._read_epoch_end[0] < 1:
            self.draft.update_training(steps_per_epoch=None)  # It was the pipeline's count of batches.
        self.scalars.move(moved)
        if seen := self._unplotted_rate:
            self._unplotted_rate = moved(min(seen[0], first + calls)), seen[1]
        self._losses.move_points(
            lambda step: (
                self._step_of_call(self.calls - calls + step - first) if self._accumulates else moved(step)
            ),
            moved,
        )

    @property
    def _accumulates(self) -> bool:
        """Whether the optimizer counts an update only for every second reported step, or more seldom."""
        return self.model_info.may_skip and self.calls >= 2 * self._counted_updates

    def _step_of_call(self, call: int) -> int | None:
        """Returns the update that a reported step's batch is accumulated for, if that is certain."""
        later = updates_after(call, self.calls, self._counted_updates)
        return None if later is None else self.steps - later

    @property
    def training(self) -> Training:
        return self.draft.training or Training()

    def _plot_latest_values(self, *, of_epoch: bool = False, is_mid_epoch: bool = False) -> None:
        if self.steps or self.epoch:
            step = self._step_of_call(self.calls) if self._accumulates else self.steps
            if not is_mid_epoch:  # The batches that are left over at an end may never make an update.
                step = self.steps if step in (None, self.steps) else None
            if step is not None:
                self._add_curve_point(self._losses.latest(of_epoch=of_epoch), step)
            self._losses.were_plotted()
            with self.draft.faults.guard("the learning rate"):
                self._plot_learning_rate()
        self.scalars.read()

    def _plot_learning_rate(self) -> None:
        """Plots the last step's or, if the script has assigned another since, the last that was seen."""
        rate, groups = self.model_info.last_rates(self.training.parameter_groups)
        self.draft.update_training(parameter_groups=groups)
        seen, self._unplotted_rate = self._unplotted_rate, None
        step, rate = seen if rate is None and seen else (self.steps + self.is_optimizer_ahead, rate)
        if not self.turn:
            self._add_curve_point({"learning_rate": rate}, step)

    def _add_curve_point(self, values: Mapping[str, float | None], step: int = 0) -> None:
        self.scalars.make_way_for([tag for tag, value in values.items() if value is not None])
        self.draft.writer.plot(step or self.steps or self.epoch, values)

    def _samples_seen(self) -> int | None:
        rows = (
            self.model_info.rows_in(self.steps_in_epoch) if self.rows_in_epoch is None else self.rows_in_epoch
        )
        return None if rows is None or self._samples_before is None else self._samples_before + rows

    def _reset_epoch_counters(self) -> None:
        self._samples_before, self.steps_in_epoch, self.rows_in_epoch = self._samples_seen(), 0, 0


def _with_epoch_weights(known: Mapping[str, str], epoch: int, weights: tuple[str, ...]) -> dict[str, str]:
    """Adds an epoch's weights. Past the limit, every second epoch of the middle third is dropped."""
    items, third = list({**known, str(epoch): weights_hash(weights)}.items()), _MAX_EPOCH_WEIGHTS // 3
    if len(items) > _MAX_EPOCH_WEIGHTS:
        items = items[:third] + items[third:-third:2] + items[-third:]
    return dict(items)
