"""Reporting the steps of `Model.train` several at a time, so that most steps cost only a countdown."""

from __future__ import annotations

import time
from typing import Any

from lineage.integrations.mindspore.describe.losses import Place, loss_at
from lineage.integrations.mindspore.describe.rows import Rows
from lineage.recording.run_context import Progress, Recording

_CATCH_UP_SECONDS = 1.0


class Steps:
    progress: Progress

    def __init__(self, args: Any, rows: Rows, recording: Recording) -> None:
        self.countdown = 1
        """The callback lowers it at the end of each step, and calls `catch_up` at 0."""
        self.args = args
        self.is_preceded = False
        """Whether a callback with the user's code hears of a step before ours."""
        self.outputs = id(None)
        """Of the last step that the callback saw end. The next are made while these live, so ids differ."""
        self.per_epoch: int | None = None if args.dataset_sink_mode else args.train_dataset.dataset_size
        self._rows, self._recording = rows, recording
        self._is_sinking = args.dataset_sink_mode
        self._per_hook = 0 if self._is_sinking else 1
        """The steps that one hook stands for. The first sink tells."""
        self._counts_rows: bool | None = None
        self.number = args.cur_step_num
        """MindSpore's number of the last step that was reported."""
        self.loss_place: Place | None = ()
        self._planned = self._stride = 1
        self._caught_up_at = time.monotonic()

    def catch_up(self) -> None:
        """Logs the steps since the last report, with their rows and the latest loss."""
        args, count = self.args, self._planned - self.countdown
        # A callback that stands before ours may log at the end of a step that we have yet to hear of.
        is_early = (
            self.is_preceded
            and args.mode == "train"
            and args.cur_step_num > self.number + count * self._per_hook
            and id(args.get("net_outputs")) != self.outputs
        )
        if is_early:
            count, self.outputs = count + 1, id(args.net_outputs)
        if count > 0:
            self._per_hook = self._per_hook or args.cur_step_num - self.number
            hooks, count = count, count * self._per_hook
            self.number += count
            self._planned = self.countdown = 1
            place = self.loss_place
            loss = args.net_outputs if place == () else place and loss_at(args.net_outputs, place)
            self._recording.log_step(loss, self._rows_in_last_steps(count), count)
            self._plan_next_report(hooks)
        if is_early:
            self._planned, self.countdown = 0, 1
        elif not self.countdown:
            self.look_at_the_next()

    def look_at_the_next(self) -> None:
        self._planned = self.countdown = 1

    def _rows_in_last_steps(self, count: int) -> int | None:
        if self._counts_rows is False or self._is_sinking:
            return None
        rows, full = self._rows.in_batch(self.args.train_dataset_element), self._rows.batch_size or 0
        if self._counts_rows is None:
            self._counts_rows = rows is not None
        if rows is None:
            return None
        has_next_begun = self.args.cur_step_num > self.number
        return (count - 1) * full + (full if has_next_begun else rows)

    def _plan_next_report(self, count: int) -> None:
        """Sets how many steps may pass until the next report. Where any batch may be short, none may."""
        if self._counts_rows and not self._rows.is_only_last_short:
            return
        now = time.monotonic()
        pace, self._caught_up_at = count / max(now - self._caught_up_at, 1e-6), now
        self._stride = max(1, min(2 * self._stride, int(pace * _CATCH_UP_SECONDS)))
        left = (self.per_epoch or 0) - self.progress.steps_in_epoch
        self._planned = self.countdown = max(1, min(self._stride, left // self._per_hook))
