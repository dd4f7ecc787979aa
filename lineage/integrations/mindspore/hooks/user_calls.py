"""A script that uses `Recorder` or our callbacks keeps its one record, and the hooks fill in the rest."""

from __future__ import annotations

from typing import Any

from lineage.integrations.mindspore.hooks.loop import Loop
from lineage.integrations.mindspore.hooks.metrics import Metrics
from lineage.integrations.mindspore.hooks.trainings import Trainings
from lineage.integrations.patching import Hook
from lineage.recording.active import active
from lineage.recording.events import Event
from lineage.recording.folders import has_run
from lineage.recording.run_context import Recording


class UserCalls:
    def __init__(self, hook: Hook, trainings: Trainings, metrics: Metrics) -> None:
        self._trainings, self._metrics = trainings, metrics
        hook.on(Event.BLOCK_ENTERED, self.evaluating_in)
        hook.on(Event.BLOCK_EXITED, trainings.leave_block)
        hook.on(Event.DESCRIBE, self._on_users_describe)
        hook.on(Event.LOG_STEP, self._on_users_log_step)
        hook.on(Event.LOG_SCALARS, self._on_users_log_scalars)
        hook.on(Event.LOG_EPOCH, self._on_users_log_epoch)
        hook.on(Event.LOG_METRICS, self._on_users_log_metrics)

    def evaluating_in(self, recording: Recording, network: Any = None) -> None:
        """Has a run that began in our folder, and is evaluated in the user's, move there at its end."""
        current = self._trainings.current
        is_ours = current and current.has_trained and not current.is_users
        if current and is_ours and (network is None or current.holds(network)):
            is_first = not (current.wanted_folder or has_run(str(recording.folder)))
            if is_first and recording.folder != current.recording.folder:
                current.wanted_folder = str(recording.folder)

    def _loop_recorded_in(self, recording: Recording) -> Loop | None:
        current = self._trainings.current
        return current.loop if current and current.recording.folder == recording.folder else None

    def _on_users_describe(self, recording: Recording, **given: Any) -> None:
        self._trainings.flush()
        is_innermost = active.block and active.block.folder == recording.folder
        if is_innermost and (training := self._trainings.run_of_block()):
            training.given = given

    def _on_users_log_step(self, recording: Recording, loss: Any, rows: int | None) -> bool:
        """Gives the user's loss to a step that we have counted. Returns whether there was one."""
        loop = self._loop_recorded_in(recording)
        return bool(loop and loop.take_logged_step(loss, rows))

    def _on_users_log_scalars(self, recording: Recording) -> None:
        if loop := self._loop_recorded_in(recording):
            loop.count()

    def _on_users_log_epoch(self, recording: Recording, loss: Any) -> bool:
        loop = self._loop_recorded_in(recording)
        return bool(loop and loop.take_logged_epoch(loss))

    def _on_users_log_metrics(self, recording: Recording, values: Any, network: Any) -> None:
        self._metrics.were_logged(values)
        self._trainings.flush()
        self.evaluating_in(recording, network)
