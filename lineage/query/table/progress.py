"""How far a training has come, and how long the rest may take."""

from __future__ import annotations

import time
from dataclasses import dataclass

from lineage.run import Run, Status, Training


@dataclass(frozen=True)
class Progress:
    share: float | None = None
    """Of the planned epochs, from 0 to 1. None if the run does not say how many it plans."""
    seconds_left: float | None = None
    """At the pace of the current attempt. None unless the run is running and has made some way."""


def progress_of(run: Run) -> Progress:
    training = run.training
    if not training or not training.planned_epochs:
        return Progress()
    share = _share(training, training.epoch, training.steps)
    started, start = run.started, 0.0
    if len(run.attempts) > 1:
        before, attempt = run.attempts[-2:]
        resumed = next((each for each in training.checkpoints if each.path == attempt.resumed_from), None)
        point = (resumed.epoch, resumed.step) if resumed else (before.epoch, before.steps)
        started, start = attempt.started, _share(training, *point)
    if run.status is not Status.RUNNING or started is None or run.updated is None or share <= start:
        return Progress(share)
    left = (run.updated - started) * (1 - share) / (share - start)
    return Progress(share, max(0.0, left - max(0.0, time.time() - run.updated)))


def _share(training: Training, epoch: int | None, steps: int | None) -> float:
    done: float = epoch or 0
    if steps and training.steps_per_epoch:
        done = min(max(done, steps / training.steps_per_epoch), done + 1)
    return min(1.0, done / (training.planned_epochs or 1))
