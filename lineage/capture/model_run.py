"""Following one call of `Model.train` or `Model.fit` through the arguments that its callbacks share."""

from __future__ import annotations

import os
import time
from collections import deque
from dataclasses import replace
from typing import Any

from mindspore.train import Callback

from lineage.capture.networks import amp_level_of
from lineage.capture.rows import Rows
from lineage.capture.training import ModelTrainee
from lineage.recording.checkpoints import version_of
from lineage.recording.door import Recording
from lineage.run import Checkpoint

_CATCH_UP_SECONDS = 0.5
_MAX_AWAITED = 8


class ModelRun:
    """Nothing here depends on where our callback stands in the list."""

    def __init__(self, recording: Recording, args: Any, callback: Callback) -> None:
        trainee = _trainee(recording, args)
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
        self._recording = recording
        self.steps = Steps(args, trainee.rows, recording)
        recording.described(trainee, catch_up=self.steps.catch_up)

    @property
    def is_complete(self) -> bool:
        return bool(self._epochs_done >= self._args.epoch_num)

    def begin_epoch(self) -> None:
        if self._first_epoch is None:
            self._first_epoch = self._args.cur_epoch_num
            # A call with `initial_epoch` numbers its epochs itself. Any other goes on from the last one.
            self._epochs_before = max(self._recording.position.epoch, self._first_epoch - 1)

    def begin_step(self) -> bool:
        """Returns whether the next step's beginning matters too."""
        if self._is_first_step:  # Only now have all callbacks had their chance to load weights.
            self._recording.first_step_begins()
        self._savers.collect(self._recording)
        return bool(self._savers.watched)

    def end_steps(self) -> None:
        if self._is_first_step and self._rate_may_be_set_later and not self._recording.position.steps:
            self._recording.rates_were_set()
        self._is_first_step = False
        self.steps.catch_up()
        if self._recording.position.steps_in_epoch == self.steps.per_epoch:
            self._complete_epoch()  # A callback before ours may yet fail in its own end of the epoch.

    def end_epoch(self, *, was_stopped: bool) -> None:
        self.steps.catch_up()
        # MindSpore also ends an epoch that was stopped in the middle.
        if not (was_stopped and self._recording.position.steps_in_epoch < (self.steps.per_epoch or 0)):
            self._complete_epoch()
            self._learn_size()
        self.collect_checkpoints()
        self._recording.epoch_ended()

    def collect_checkpoints(self) -> None:
        self.steps.catch_up()
        self._savers.collect(self._recording, thoroughly=True)

    def _complete_epoch(self) -> None:
        self._epochs_done = self._args.cur_epoch_num - (self._first_epoch or 1) + 1
        self._recording.epoch_completed(self._epochs_before + self._epochs_done)

    def _learn_size(self) -> None:
        """Where the pipeline does not tell its size, a whole pass does, if no row can have been missed."""
        rows, counted = self._rows, self._recording.position.rows_in_epoch
        is_whole = rows.shards == 1 and not (rows.is_repeated or rows.are_batches_full)
        if self._epochs_done == 1 and rows.size is None and counted and is_whole:
            self._recording.counted_rows(counted)


def _trainee(recording: Recording, args: Any) -> ModelTrainee:
    trainee = ModelTrainee(recording.faults, args.network, args.optimizer, args.loss_fn, args.train_dataset)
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


class Steps:
    def __init__(self, args: Any, rows: Rows, recording: Recording) -> None:
        self.countdown = 1
        """The callback lowers it at the end of each step, and calls `catch_up` at 0."""
        self.per_epoch: int | None = None if args.dataset_sink_mode else args.train_dataset.dataset_size
        self._args, self._rows, self._recording = args, rows, recording
        self._is_sinking = args.dataset_sink_mode
        self._counts_rows: bool | None = None
        self._number = args.cur_step_num
        self._planned = self._stride = 1
        self._caught_up_at = time.monotonic()

    def catch_up(self) -> None:
        args, count = self._args, self._planned - self.countdown
        if not count:
            return
        self._planned = self.countdown = 1
        if self._is_sinking:  # One hook then stands for many steps.
            count = args.cur_step_num - self._number
        self._number += count
        self._recording.stepped(args.net_outputs, self._rows_in(count), count)
        self._plan(count)

    def _rows_in(self, count: int) -> int | None:
        columns, full = self._args.train_dataset_element, self._rows.batch_size or 0
        if self._counts_rows is None:
            self._counts_rows = not self._is_sinking and self._leads_with_rows(columns)
        if not self._counts_rows:
            return None
        has_next_begun = self._args.cur_step_num > self._number
        return (count - 1) * full + (full if has_next_begun else int(columns[0].shape[0]))

    def _leads_with_rows(self, columns: Any) -> bool:
        leading = {tuple(getattr(column, "shape", ()))[:1] for column in columns}
        is_plain = not self._rows.may_be_reshaped or leading == {(self._rows.batch_size,)}
        return self._rows.is_batched and len(leading) == 1 and leading != {()} and is_plain

    def _plan(self, count: int) -> None:
        """Where any batch may be short, every step must be looked at."""
        if self._is_sinking or (self._counts_rows and not self._rows.is_only_last_short):
            return
        now = time.monotonic()
        pace, self._caught_up_at = count / max(now - self._caught_up_at, 1e-6), now
        self._stride = max(1, min(2 * self._stride, int(pace * _CATCH_UP_SECONDS)))
        left = (self.per_epoch or 0) - self._recording.position.steps_in_epoch
        self._planned = self.countdown = max(1, min(self._stride, left))


class Savers:
    def __init__(self, callbacks: list[Any]) -> None:
        self.watched = [each for each in callbacks if hasattr(each, "latest_ckpt_file_name")]
        self._names = [each.latest_ckpt_file_name for each in self.watched]
        self._from_before = {(os.path.abspath(name), version_of(name)) for name in self._names if name}
        self._awaited: deque[Checkpoint] = deque(maxlen=_MAX_AWAITED)

    def collect(self, recording: Recording, *, thoroughly: bool = False) -> None:
        """Only `thoroughly` finds a file that was written again under the same name."""
        for index, saver in enumerate(self.watched):
            name = saver.latest_ckpt_file_name
            if name and (thoroughly or name != self._names[index]):
                self._names[index], path = name, os.path.abspath(name)
                if all(each.path != path for each in self._awaited):
                    self._awaited.append(recording.checkpoint_here(path))
        if self._awaited:
            self._take_written(recording)

    def _take_written(self, recording: Recording) -> None:
        """An asynchronous save names its file before it is there."""
        for checkpoint in list(self._awaited):
            if version := version_of(checkpoint.path):
                self._awaited.remove(checkpoint)
                if (checkpoint.path, version) not in self._from_before:
                    recording.saved(checkpoint)
