"""A script that uses `Recorder` or our callbacks keeps its one record, and the hooks fill in the rest."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lineage.integrations.mindspore.hooks.metrics import Scores
from lineage.integrations.mindspore.hooks.trainings import DetectedRun, Trainings
from lineage.integrations.patching import Hook, flag, thread, wrap
from lineage.recording.folders import has_run

if TYPE_CHECKING:
    from lineage.recorder import Recorder


class OwnCalls:
    def __init__(self, trainings: Trainings, scores: Scores) -> None:
        self._trainings, self._scores = trainings, scores
        self._blocks: list[DetectedRun] = []
        """One for each `with Recorder(...)` that is open, the innermost last."""
        self._hook = Hook("what the script's own Recorder left out")
        trainings.users_training = self.training_for

    def install(self) -> None:
        from lineage.recorder import Recorder

        with self._hook.installing():
            wrap(Recorder, "__enter__", self._around(None, self._entered))
            befores: dict[str, Callable[..., bool | None]] = {
                "__exit__": self._finish_waiting,
                "describe": self._describing,
                "log_step": self._logging_step,
                "log_scalars": self._logging_scalars,
                "log_epoch": self._logging_epoch,
                "log_metrics": self._logging_metrics,
                "log_checkpoint": self._finish_waiting,
            }
            for name, before in befores.items():
                wrap(Recorder, name, self._around(before, self._left if name == "__exit__" else None))

    def _around(
        self, before: Callable[..., Any] | None, after: Callable[..., Any] | None
    ) -> Callable[..., Any]:
        """`before` returns True if it has done the call's work."""
        before, after = before and self._hook.guarded(before), after and self._hook.guarded(after)

        def around(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            if thread.is_muted:
                return original(*args, **kwargs)
            if before and before(*args, **kwargs):
                return None
            with flag("is_muted"):
                result = original(*args, **kwargs)
            if after:
                after(args[0])
            return result

        return around

    def training_for(self, *, is_new: bool = True) -> DetectedRun | None:
        """The run of the innermost block. A block may hold one training after another."""
        if self._blocks and is_new and self._blocks[-1].has_trained:
            self._blocks[-1] = DetectedRun(self._blocks[-1].recording, is_users=True)
        return self._blocks[-1] if self._blocks else None

    def scoring(self, recorder: Recorder, network: Any = None) -> None:
        """A training that began in our folder, and is scored in the user's, moves there at the end."""
        current = self._trainings.current
        is_ours = current and current.has_trained and not current.is_users
        if current and is_ours and (network is None or current.holds(network)):
            is_first = not (current.wanted_folder or has_run(str(recorder.folder)))
            if is_first and recorder.folder != current.recording.folder:
                current.wanted_folder = str(recorder.folder)

    def _entered(self, recorder: Recorder) -> None:
        from lineage.recorder import recording_of

        self.scoring(recorder)
        self._blocks.append(DetectedRun(recording_of(recorder), is_users=True))

    def _finish_waiting(self, *_: Any, **__: Any) -> None:
        self._trainings.finish_waiting()

    def _left(self, recorder: Recorder) -> None:
        block = next(
            (each for each in reversed(self._blocks) if each.recording.folder == recorder.folder), None
        )
        if block:
            self._blocks.remove(block)
            block.close()
            block.is_users = False  # Steps after the block are ours to begin and end.

    def _loop_in(self, recorder: Recorder) -> Any:
        current = self._trainings.current
        return current.loop if current and current.recording.folder == recorder.folder else None

    def _describing(
        self,
        recorder: Recorder,
        network: Any = None,
        optimizer: Any = None,
        loss_fn: Any = None,
        dataset: Any = None,
        **_: Any,
    ) -> None:
        self._trainings.finish_waiting()
        if self._blocks and self._blocks[-1].recording.folder == recorder.folder:
            given = {"network": network, "optimizer": optimizer, "loss_fn": loss_fn, "dataset": dataset}
            training = self.training_for()
            assert training
            training.given = given

    def _logging_step(self, recorder: Recorder, loss: Any = None, *, rows: Any = None) -> bool:
        """A step that we have counted only gets the user's loss."""
        loop = self._loop_in(recorder)
        return bool(loop and loop.take_logged_step(loss, rows))

    def _logging_scalars(self, recorder: Recorder, *_: Any, **__: Any) -> None:
        if loop := self._loop_in(recorder):
            loop.count()

    def _logging_epoch(self, recorder: Recorder, loss: Any = None) -> bool:
        loop = self._loop_in(recorder)
        return bool(loop and loop.take_logged_epoch(loss))

    def _logging_metrics(self, recorder: Recorder, metrics: Any = None, *_: Any, **kwargs: Any) -> None:
        self._scores.were_logged(metrics)
        self._trainings.finish_waiting()
        self.scoring(recorder, kwargs.get("network"))
