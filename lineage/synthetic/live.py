"""Runs that go on training until they are stopped, for testing a dashboard's refresh."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lineage.disk import StrPath
from lineage.process.liveness import this_process
from lineage.run import Status
from lineage.summary.curves import encode_point
from lineage.summary.run_file import RunFile, writable_folder
from lineage.synthetic.details import with_initial_details
from lineage.synthetic.generation import held_signals, name_taken_error, open_manifest, write_runs
from lineage.synthetic.manifest import line_for
from lineage.synthetic.plan import MisuseError, Plan
from lineage.synthetic.run_files import curves_file_name, new_folder
from lineage.synthetic.seeding import SeededRandom, Slot
from lineage.synthetic.simulation import Fake, loss_at_progress, simulate

_LIVE_RUNS = 3
_WAKE_SECONDS = 0.05


class _LiveRun:
    def __init__(self, base: Path, plan: Plan, number: int) -> None:
        slot = Slot(plan.seed, plan.name(number), number)
        self._plan, self._folder = plan, base / slot.name
        self._rng = SeededRandom(f"{slot.key}/live")
        drawn = simulate(plan.recipe, slot, status=Status.RUNNING)
        drawn = with_initial_details(plan.recipe.details, slot, drawn) if plan.recipe.details else drawn
        self._target = drawn.with_run(started=time.time(), process=this_process())
        self._file = RunFile(self._folder)
        self.fake = self._state_after_epoch(1)

    def start(self) -> None:
        """Makes the run's folder and writes its first epoch. Raises LineageError if the name is taken."""
        try:
            with new_folder(self._folder):
                self._write(self.fake)
        except FileExistsError:
            raise name_taken_error(self._folder.parent, self._plan, self._folder.name) from None

    @property
    def running(self) -> bool:
        return self.fake.run.status is Status.RUNNING

    def advance(self, epoch: int) -> None:
        """Writes the run as it is after this epoch, unless it has ended."""
        if self.running:
            self._write(self._state_after_epoch(epoch))

    def interrupt(self) -> None:
        """Writes the run as interrupted, unless it has ended."""
        if self.running:
            self.fake = self.fake.with_run(status=Status.INTERRUPTED, updated=time.time())
            self._file.write(self.fake.run)

    def _write(self, fake: Fake) -> None:
        self._file.write(fake.run)
        self.fake = fake
        if self._plan.curves and (training := fake.run.training):
            with open(self._folder / curves_file_name(fake.run), "ab") as file:
                file.write(encode_point(time.time(), training.steps or 0, {"loss": training.loss}))

    def _state_after_epoch(self, epoch: int) -> Fake:
        target = self._target.training
        loss = loss_at_progress(target.loss or 0, epoch / max(target.epoch or 1, 20), self._rng)
        fake = self._target.at_step(epoch * self._target.steps_per_epoch, loss)
        status = Status.COMPLETED if epoch == target.planned_epochs else Status.RUNNING
        return self._plan.with_options(fake.with_run(status=status, updated=time.time()))


def write_live(
    folder: StrPath,
    plan: Plan,
    workers: int,
    interval: float,
    advance: Callable[[int], None],
    ready: Callable[[Path, list[str]], None],
) -> None:
    """Writes the plan's runs, of which the last gain an epoch every `interval` seconds.

    A signal marks those as interrupted. With a recipe's details they complete after their planned epochs.
    `ready` gets the manifest and the live runs' names. The manifest is brought up to date at the end.
    """
    if plan.scenario_name != "sweep" or not plan.random or "train" not in plan.modes:
        raise MisuseError("--live needs a sweep's trainings; leave out --scenario, --no-random and --mode")
    if math.isnan(interval):
        raise MisuseError("--interval is not a number; give it in seconds")
    base = writable_folder(folder)
    with held_signals() as signals, open_manifest(base, plan) as manifest:
        finished = replace(plan, numbers=plan.numbers[:-_LIVE_RUNS])
        write_runs(base, finished, manifest.add, signals, workers, advance)
        if signals:
            return
        runs = [_LiveRun(base, plan, number) for number in plan.numbers[-_LIVE_RUNS:]]
        for run in runs:
            run.start()
        ready(manifest.publish(line_for(run.fake, plan) for run in runs), [run.fake.run.name for run in runs])
        epoch = 1
        while any(run.running for run in runs) and _sleep_unless_stopped(interval, signals):
            epoch += 1
            for run in runs:
                run.advance(epoch)
        for run in runs:
            run.interrupt()
        manifest.publish(line_for(run.fake, plan) for run in runs)
        signals.clear()  # It is the expected way to end.


def _sleep_unless_stopped(seconds: float, signals: list[int]) -> bool:
    """Sleeps, and returns False if a signal came first."""
    end = time.monotonic() + seconds
    while not signals and (left := end - time.monotonic()) > 0:
        time.sleep(min(left, _WAKE_SECONDS))
    return not signals
