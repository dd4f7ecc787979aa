"""How far a training has come, how fast it goes, and how long the rest may take."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from lineage.run import Run, Status, Training


@dataclass(frozen=True)
class Progress:
    share: float | None = None
    """Of the planned epochs, from 0 to 1. None if the run does not say how many it plans."""
    seconds_left: float | None = None
    """At the pace of the current attempt. None unless the run is running and has made some way."""
    steps_per_second: float | None = field(default=None, compare=False)
    """The mean of the current attempt, which needs no planned epochs. None unless the run is running."""


def progress_of(run: Run) -> Progress:
    """Returns how far a run has come. What the run does not tell is None."""
    training = run.training or Training()
    started, epoch, steps = _attempt_start(run, training)
    is_timed = run.status is Status.RUNNING and started is not None and run.updated is not None
    seconds = (run.updated or 0) - (started or 0) if is_timed else 0
    steps_done = 0 if steps is None else (training.steps or 0) - steps
    pace = steps_done / seconds if steps_done > 0 and seconds > 0 else None
    if not training.planned_epochs:
        return Progress(steps_per_second=pace)
    share, start = (
        _fraction_done(training, training.epoch, training.steps),
        _fraction_done(training, epoch, steps),
    )
    if not is_timed or share <= start:
        return Progress(share, None, pace)
    left = seconds * (1 - share) / (share - start)
    return Progress(share, max(0.0, left - max(0.0, time.time() - (run.updated or 0))), pace)


def _attempt_start(run: Run, training: Training) -> tuple[float | None, int | None, int | None]:
    """Returns the time, epoch and step at which the current attempt began."""
    if len(run.attempts) < 2:
        return run.started, 0, 0
    before, attempt = run.attempts[-2:]
    resumed = next((each for each in training.checkpoints if each.path == attempt.resumed_from), None)
    epoch, steps = (resumed.epoch, resumed.step) if resumed else (before.epoch, before.steps)
    return attempt.started, epoch, steps


def _fraction_done(training: Training, epoch: int | None, steps: int | None) -> float:
    done: float = epoch or 0
    if steps and training.steps_per_epoch:
        done = min(max(done, steps / training.steps_per_epoch), done + 1)
    return min(1.0, done / (training.planned_epochs or 1))
