"""Following one call of `Model.train` or `Model.fit` through the arguments that its callbacks share."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mindspore.train import Callback

from lineage.capture.cells import amp_level_of
from lineage.capture.savers import Savers
from lineage.capture.steps import Steps
from lineage.capture.training import ModelTrainee
from lineage.recording.client import Client
from lineage.recording.progress import Progress


class ModelRun:
    """Nothing here depends on where our callback stands in the list."""

    def __init__(self, client: Client, args: Any, callback: Callback) -> None:
        trainee = _trainee(client, args)
        self._args = args
        self._rows = trainee.rows
        self._first_epoch: int | None = None
        self._epochs_before = 0
        self._epochs_done = 0
        self._is_first_step = True
        callbacks = list(args.list_callback or ())
        later = callbacks[callbacks.index(callback) + 1 :] if callback in callbacks else []
        self._rate_may_be_set_later = any(map(_acts_before_a_step, later))
        self._savers = Savers(callbacks)
        self.progress: Progress = client.train(trainee)
        self.steps = Steps(args, trainee.rows, self.progress)
        self.progress.catch_up = self.steps.catch_up
        self.progress.draft.save()

    @property
    def is_complete(self) -> bool:
        return bool(self._epochs_done >= self._args.epoch_num)

    def begin_epoch(self) -> None:
        if self._first_epoch is None:
            self._first_epoch = self._args.cur_epoch_num
            # A call with `initial_epoch` numbers its epochs itself. Any other goes on from the last one.
            self._epochs_before = max(self.progress.epoch, self._first_epoch - 1)

    def begin_step(self) -> bool:
        """Returns whether the next step's beginning matters too."""
        if self._is_first_step:  # Only now have all callbacks had their chance to load weights.
            self.progress.before_first_step()
        self._savers.collect(self.progress)
        return bool(self._savers.watched)

    def end_steps(self) -> None:
        if self._is_first_step and self._rate_may_be_set_later and not self.progress.steps:
            self.progress.read_first_rates()
        self._is_first_step = False
        self.steps.catch_up()
        if self.progress.steps_in_epoch == self.steps.per_epoch:
            self._complete_epoch()  # A callback before ours may yet fail in its own end of the epoch.

    def end_epoch(self, *, was_stopped: bool) -> None:
        progress = self.progress
        self.steps.catch_up()
        # MindSpore also ends an epoch that was stopped in the middle.
        if not (was_stopped and progress.steps_in_epoch < (self.steps.per_epoch or 0)):
            self._complete_epoch()
            self._learn_size()
        self.collect_checkpoints()
        progress.after_epoch()

    def collect_checkpoints(self) -> None:
        self.steps.catch_up()
        self._savers.collect(self.progress, thoroughly=True)

    def _complete_epoch(self) -> None:
        self._epochs_done = self._args.cur_epoch_num - (self._first_epoch or 1) + 1
        self.progress.complete_epoch(self._epochs_before + self._epochs_done)

    def _learn_size(self) -> None:
        """Where the pipeline does not tell its size, a whole pass does, if no row can have been missed."""
        rows, counted, draft = self._rows, self.progress.rows_in_epoch, self.progress.draft
        is_whole = rows.shards == 1 and not (rows.is_repeated or rows.are_batches_full)
        if self._epochs_done == 1 and rows.size is None and counted and is_whole:
            with draft.lock:
                draft.data.set_size(counted)


def _trainee(client: Client, args: Any) -> ModelTrainee:
    trainee = ModelTrainee(client.faults, args.network, args.optimizer, args.loss_fn, args.train_dataset)
    trainee.facts["amp_level"] = amp_level_of(args.train_network)
    is_sinking = bool(args.dataset_sink_mode)
    trainee.facts.update(sink_mode=is_sinking, sink_size=args.batch_num if is_sinking else None)
    if is_sinking and args.batch_num != args.train_dataset.dataset_size:
        trainee.rows = replace(trainee.rows, is_repeated=True)  # An epoch is then not one pass.
    return trainee


def _acts_before_a_step(callback: Any) -> bool:
    kind = type(callback)
    hooks = ("step_begin", "on_train_step_begin")
    return not kind.__module__.startswith(("mindspore.", "lineage.")) and any(
        getattr(kind, hook) is not getattr(Callback, hook) for hook in hooks
    )
