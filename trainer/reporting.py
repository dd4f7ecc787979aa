"""Callbacks that print progress, and that validate after each epoch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from mindspore.train import Callback

from trainer.console import Console
from trainer.plan import Plan


class EpochReport(Callback):  # type: ignore[misc]
    """A bar during each epoch, and its last loss afterwards."""

    def __init__(self, plan: Plan, console: Console) -> None:
        super().__init__()
        self._plan = plan
        self._console = console
        self._bar = contextlib.ExitStack()

    def __exit__(self, *error: object) -> None:
        self._bar.close()

    def on_train_epoch_begin(self, run_context: Any) -> None:
        self._epoch = f"Epoch {run_context.original_args().cur_epoch_num}/{self._plan.epochs}"
        self._advance = self._bar.enter_context(self._console.progress(self._epoch, self._plan.epoch_steps))

    def on_train_step_end(self, run_context: Any) -> None:
        self._advance(1)

    def on_train_epoch_end(self, run_context: Any) -> None:
        self._bar.close()
        outputs = run_context.original_args().net_outputs
        # With loss scaling, the overflow flag and the scale follow the loss.
        loss = outputs[0] if isinstance(outputs, (tuple, list)) else outputs
        self._console.say(f"{self._epoch}: loss {np.float32(loss.asnumpy().mean())!s}")


class EachEpoch(Callback):  # type: ignore[misc]
    def __init__(self, action: Callable[[], None], *, also_at_the_start: bool) -> None:
        super().__init__()
        self._action, self._is_due = action, also_at_the_start

    def on_train_step_begin(self, run_context: Any) -> None:
        # No sooner: only now does the recorder know at which step a resumed run stands.
        if self._is_due:
            self._is_due = False
            self._action()

    def on_train_epoch_end(self, run_context: Any) -> None:
        self._action()
