"""Following one call of `Model.train` or `Model.fit` through the arguments that its callbacks share."""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from fractions import Fraction
from typing import Any

from mindspore.dataset import Dataset
from mindspore.train import Callback, LambdaCallback, Model

from lineage.integrations.mindspore.describe.arrays import shapes_in
from lineage.integrations.mindspore.describe.losses import is_only_a_term, place_under_model
from lineage.integrations.mindspore.describe.networks import amp_level_of
from lineage.integrations.mindspore.describe.rows import rounds_in
from lineage.integrations.mindspore.describe.source import Reach
from lineage.integrations.mindspore.describe.training import CellInfo
from lineage.integrations.mindspore.savers import Savers, is_builtin_callback
from lineage.integrations.mindspore.steps import Steps
from lineage.recording.run_context import Recording

_MISSED_EVALUATIONS = (
    "a callback holds data or a Model to evaluate, but no metric was recorded: give its `eval` an "
    "EvalLineage, call `recorder.log_metrics`, or start the script with `lineage run`"
)


class ModelRun:
    """Nothing here depends on where our callback stands in the list."""

    def __init__(self, recording: Recording, args: Any, callback: Callback) -> None:
        self._model_info = model_info = _model_info(recording, args)
        self._recording, self._args = recording, args
        self._first_epoch: int | None = None
        self._epochs_before = self._epochs_done = self._model_epochs_before = 0
        size, rounds = args.train_dataset.dataset_size or 0, _rounds_in(recording, args.train_dataset)
        self._pass_steps = Fraction(size, rounds) if size > 0 and rounds > 0 else Fraction(sys.maxsize)
        """The batches of one pass over the data. MindSpore calls each `batch_num` of them an epoch."""
        self._is_split = self._pass_steps != args.batch_num and (args.dataset_sink_mode or rounds > 1)
        self._first_step_number = args.cur_step_num
        self._steps_before, self._next_pass_at, self._has_pass_ended = Fraction(0), 0, False
        self._is_first_step = True
        self._is_first_call = False
        callbacks = list(args.list_callback or ())
        place = callbacks.index(callback) if callback in callbacks else len(callbacks)
        earlier, later = callbacks[:place], callbacks[place + 1 :]
        self._rate_may_be_set_later = any(map(_has_user_step_begin, later))
        self._may_evaluate = any(_may_run_evaluation(each, args.train_dataset) for each in callbacks)
        self.steps = Steps(args, model_info.rows, recording)
        self.steps.is_preceded = any(
            isinstance(it, LambdaCallback) or not is_builtin_callback(it) for it in earlier
        )
        model_info.has_epochs = self._pass_steps < sys.maxsize or not self._is_split
        if self._is_split:
            self.steps.per_epoch = int(self._pass_steps)
        is_whole = model_info.has_epochs and self._pass_steps.denominator == 1
        model_info.facts["steps_per_epoch"] = (self.steps.per_epoch or args.batch_num) if is_whole else None
        with recording.faults.guard("the loss"):
            self.steps.loss_place = place_under_model(args.train_network)
        self._progress = self.steps.progress = recording.describe(model_info, catch_up=self.steps.catch_up)
        self._savers = Savers(recording, self._progress, callbacks)
        self._evaluations_before = self._progress.evaluations

    @property
    def is_complete(self) -> bool:
        done = self._steps_done // self._args.batch_num if self._is_split else self._epochs_done
        return bool(done >= self._args.epoch_num)

    @property
    def needs_epoch_begin(self) -> bool:
        """False where MindSpore's epochs are mere sinks, unless the next step's beginning matters."""
        is_sink = self._is_split and not self._is_first_step
        return not is_sink or self._model_info.rate_is_due or self.steps.is_preceded

    @property
    def is_inside_pass(self) -> bool:
        """Whether `end_epoch` has nothing to do. With `sink_size=1` this is asked at every step."""
        return self._is_split and not self._has_pass_ended and self._steps_done < self._next_pass_at

    @property
    def _steps_done(self) -> int:
        return int(self._args["cur_step_num"] - self._first_step_number)

    def begin_epoch(self) -> None:
        if self._first_epoch is None:
            self._first_epoch = self._args.cur_epoch_num
            self._progress.watch_for_sigterm()
        elif not self._is_split:
            self._progress.watch_for_sigterm()
            self._savers.find_unreported()

    def _before_first_step(self) -> None:
        """Works out where epochs start. Only now have all callbacks had their chance to load weights."""
        args, progress = self._args, self._progress
        initial, planned = (self._first_epoch or 1) - 1, args.epoch_num
        passes = initial
        if self._is_split:
            passes, self._steps_before = divmod(initial * args.batch_num, self._pass_steps)
            planned = (self._steps_before + planned * args.batch_num) // self._pass_steps
            self._next_pass_at = math.ceil(self._pass_steps - self._steps_before)
        progress.before_first_step(0 if self._steps_before else passes)
        # A call with `initial_epoch` numbers its epochs itself. Any other goes on from the last one.
        self._epochs_before = max(progress.own_epoch, passes)
        self._model_epochs_before = initial or progress.training.model_epochs or 0
        progress.update(planned_epochs=self._epochs_before + planned or None)
        self._is_first_call = not progress.steps

    def begin_step(self) -> bool:
        """Returns whether the next step's beginning matters too."""
        if self._is_first_step:
            self._before_first_step()
        if self._has_pass_ended:
            self._end_pass()
        self.steps.outputs = id(self._args.get("net_outputs"))  # A later callback may have replaced them.
        self._savers.collect()
        if self._model_info.rate_is_due and not self._rate_may_be_set_later:
            self._see_rates()
        return bool(self._savers.watched) or self._model_info.rate_is_due

    def _see_rates(self) -> None:
        self._progress.see_rates(self._args.cur_step_num - self.steps.number)

    def end_steps(self) -> bool:
        """Returns whether the next step's beginning matters."""
        if self._is_first_step and self._rate_may_be_set_later and self._is_first_call:
            self._progress.read_first_rates()
        if self._model_info.rate_is_due and self._rate_may_be_set_later:
            self._see_rates()
        if self._is_first_step and self._model_info.rows.is_unpacked(
            shapes_in(self._args.get("train_dataset_element") or ())
        ):
            self._progress.update(**self._model_info.without_batch_size())
        self._is_first_step = False
        self.steps.catch_up()
        if self._model_info.rate_is_due and self._rate_may_be_set_later:
            self.steps.look_at_the_next()
        if self._is_split:
            self._count_passes()
            self._note_model_epochs()
        elif self._progress.steps_in_epoch == self.steps.per_epoch:
            self._complete_epoch()  # A callback before ours may yet fail in its own end of the epoch.
        return self._model_info.rate_is_due or self._has_pass_ended

    def end_epoch(self, *, was_stopped: bool) -> None:
        if self._is_split:
            self._count_passes()
            if self._has_pass_ended:
                self._end_pass()
            return
        self.steps.catch_up()
        # MindSpore also ends an epoch that was stopped in the middle.
        is_whole = not (was_stopped and self._progress.steps_in_epoch < (self.steps.per_epoch or 0))
        if is_whole:
            self._complete_epoch()
            self._infer_dataset_size()
        self.collect_checkpoints()
        self._savers.find_unreported()
        self._recording.log_epoch(is_whole=is_whole)

    def _count_passes(self) -> None:
        """Counts passes over the data where they are not MindSpore's epochs."""
        done, size = self._steps_done, self._pass_steps
        if done >= self._next_pass_at:
            self.steps.catch_up()
            passes, steps_ago = divmod(self._steps_before + done, size)
            self._next_pass_at = math.ceil(done - steps_ago + size)
            self._progress.complete_epoch(self._epochs_before + passes, steps_ago=int(steps_ago))
            self._has_pass_ended = True
            self._note_model_epochs()

    def _end_pass(self) -> None:
        """Logs the epoch, once the other callbacks have heard of its last step too, and have saved."""
        self._has_pass_ended = False
        self.collect_checkpoints()
        self._savers.find_unreported()
        self._recording.log_epoch()

    def _note_model_epochs(self) -> None:
        """Records MindSpore's own count of epochs, where those are no passes over the data."""
        if self._is_split and (done := (self.steps.number - self._first_step_number) // self._args.batch_num):
            self._progress.update(model_epochs=self._model_epochs_before + done)

    def collect_checkpoints(self) -> None:
        self.steps.catch_up()
        self._savers.collect(thoroughly=True)

    def end(self, error: BaseException | None) -> None:
        self.collect_checkpoints()
        self._note_model_epochs()
        self._savers.find_unreported(is_last=True)
        recording = self._recording
        if error:
            self._savers.await_crash_checkpoint()
        elif (
            self._may_evaluate
            and self._savers.should_scan
            and self._progress.evaluations == self._evaluations_before
        ):
            recording.faults.warn_once("missed evaluations", _MISSED_EVALUATIONS)

    def _complete_epoch(self) -> None:
        self._epochs_done = self._args.cur_epoch_num - (self._first_epoch or 1) + 1
        self._progress.complete_epoch(self._epochs_before + self._epochs_done)

    def _infer_dataset_size(self) -> None:
        """Takes an unknown dataset size from a whole pass, if no row can have been missed."""
        rows, counted = self._model_info.rows, self._progress.rows_in_epoch
        is_whole = rows.shards == 1 and not (rows.is_repeated or rows.are_batches_full)
        if self._epochs_done == 1 and rows.size is None and counted and is_whole:
            self._progress.set_data_size(counted)


def _rounds_in(recording: Recording, dataset: Any) -> int:
    """Returns how often the dataset repeats its data, or 1 after a fault."""
    return recording.faults.attempt("the dataset's size", lambda: rounds_in(dataset)) or 1


def _may_run_evaluation(callback: Any, train_data: Any) -> bool:
    """Returns whether it is a user's callback that keeps a Model or another dataset."""
    held = () if is_builtin_callback(callback) else getattr(callback, "__dict__", {}).values()
    return any(isinstance(each, (Dataset, Model)) and each is not train_data for each in held)


def _model_info(recording: Recording, args: Any) -> CellInfo:
    model_info = CellInfo(recording.faults, args.network, args.optimizer, args.loss_fn, args.train_dataset)
    model_info.facts["amp_level"] = amp_level_of(args.train_network)
    is_sinking = bool(args.dataset_sink_mode)
    model_info.facts.update(sink_mode=is_sinking, sink_size=args.batch_num if is_sinking else None)
    if is_sinking and (args.train_dataset.dataset_size or 0) % args.batch_num:
        model_info.rows = replace(model_info.rows, is_repeated=True)  # A sink then spans two passes.
    with recording.faults.guard("the loss"):
        if args.loss_fn is None and is_only_a_term(model_info.facts["loss_function"], args.network):
            model_info.facts["loss_function"] = None
    with recording.faults.guard("the steps"):
        model_info.may_skip = Reach.of(args.train_network).may_skip
    return model_info


def _has_user_step_begin(callback: Any) -> bool:
    kind = type(callback)
    hooks = ("step_begin", "on_train_step_begin")
    return not is_builtin_callback(callback) and any(
        getattr(kind, hook) is not getattr(Callback, hook) for hook in hooks
    )
