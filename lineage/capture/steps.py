"""Counting a Model's steps at almost no cost: most of them only count down, and are caught up with later."""

from __future__ import annotations

import time
from typing import Any

from lineage.capture.rows import Rows
from lineage.recording.progress import Progress

_CATCH_UP_SECONDS = 0.5


class Steps:
    def __init__(self, args: Any, rows: Rows, progress: Progress) -> None:
        self.countdown = 1
        """The callback lowers it at the end of each step, and calls `catch_up` at 0."""
        self.per_epoch: int | None = None if args.dataset_sink_mode else args.train_dataset.dataset_size
        self._args, self._rows, self._progress = args, rows, progress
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
        self._progress.step(args.net_outputs, self._rows_in(count), count)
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
        left = (self.per_epoch or 0) - self._progress.steps_in_epoch
        self._planned = self.countdown = max(1, min(self._stride, left))
