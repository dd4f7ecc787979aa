"""The callbacks for `Model.train`, `Model.eval` and `Model.fit`."""

from __future__ import annotations

from types import TracebackType
from typing import Any

from mindspore import SummaryCollector, SummaryRecord
from mindspore.train import Callback

from lineage.capture.model_run import ModelRun, Steps
from lineage.capture.training import evaluated
from lineage.disk import StrPath
from lineage.recorder import Recorder, recording_of
from lineage.recording.door import Activity, Kind
from lineage.run import Status


class _Lineage(Callback):  # type: ignore[misc]
    """MindSpore enters a callback around each call, and again around each evaluation inside `fit`."""

    def __init__(self, folder: Any, raise_exception: bool, values: object, parent: StrPath | None) -> None:
        super().__init__()
        if isinstance(folder, SummaryRecord):
            folder = folder.base_log_dir
        self.recorder = Recorder(folder, values, raise_exception=raise_exception, parent=parent)
        """Takes further values, metrics and checkpoints, during the run or after it."""
        self._recording = recording_of(self.recorder)
        self._depth = 0
        self._open: list[tuple[int, Activity]] = []

    def __enter__(self) -> _Lineage:
        self._depth += 1
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._depth -= 1
        while self._open and self._open[-1][0] > self._depth:
            self._end(self._open.pop()[1], error)

    def on_eval_begin(self, run_context: Any) -> None:
        self._begin(Kind.EVALUATION)
        self._note_collectors(run_context)

    def on_eval_end(self, run_context: Any) -> None:
        args, recording = run_context.original_args(), self._recording
        if recording.has_run:
            with recording.faults.guard("the evaluation"):
                data, weights = evaluated(recording.faults, args.eval_network, args.valid_dataset)
                recording.evaluated(
                    args.metrics, data, weights, once=True
                )  # Under `fit`, both callbacks see it.
        self._end_unless_entered()

    def _begin(self, kind: Kind) -> None:
        self._open.append((self._depth, self._recording.began(kind)))

    def _note_collectors(self, run_context: Any) -> None:
        callbacks = run_context.original_args().get("list_callback") or ()
        if any(isinstance(each, SummaryCollector) for each in callbacks):
            self._recording.expect_other_writer()

    def _end_unless_entered(self) -> None:
        """A framework's own loop may call the hooks and nothing else."""
        if self._open and not self._depth:
            self._end(self._open.pop()[1], None)

    def _end(self, activity: Activity, error: BaseException | None) -> None:
        self._recording.ended(activity, error)


class EvalLineage(_Lineage):
    """Records each evaluation in the run of that folder: its metrics, and the data and weights it used.

    `summary_record` is the run's folder, or a `SummaryRecord`. A fault in recording only warns, unless
    `raise_exception` is set. `user_defined_info` is a dict, a Namespace or a dataclass.
    """

    def __init__(
        self, summary_record: Any, raise_exception: bool = False, user_defined_info: object = None
    ) -> None:
        super().__init__(summary_record, raise_exception, user_defined_info, None)


class TrainLineage(_Lineage):
    """Records a training, and under `fit` its evaluations. The arguments are those of `EvalLineage`.

    `parent` is the checkpoint that the training starts from, which is otherwise recognised by its weights.
    """

    def __init__(
        self,
        summary_record: Any,
        raise_exception: bool = False,
        user_defined_info: object = None,
        *,
        parent: StrPath | None = None,
    ) -> None:
        super().__init__(summary_record, raise_exception, user_defined_info, parent)
        self._run: ModelRun | None = None
        self._steps: Steps | None = None
        self._is_watching = False

    def on_train_begin(self, run_context: Any) -> None:
        self._begin(Kind.TRAINING)
        if self._recording.has_run:
            with self._recording.faults.guard("the training"):
                self._run = ModelRun(self._recording, run_context.original_args(), self)
                self._steps, self._is_watching = self._run.steps, True
                self._note_collectors(run_context)

    def on_train_epoch_begin(self, run_context: Any) -> None:
        if self._run:
            with self._recording.faults.guard("an epoch"):
                self._run.begin_epoch()
                self._recording.watch_for_sigterm()

    def on_train_step_begin(self, run_context: Any) -> None:
        if self._is_watching:
            self._begin_step()

    def on_train_step_end(self, run_context: Any) -> None:
        if steps := self._steps:
            steps.countdown -= 1
            if not steps.countdown:
                self._end_steps()

    def _begin_step(self) -> None:
        try:  # Entering a guard at every step would cost more than the work inside it.
            self._is_watching = self._run is not None and self._run.begin_step()
        except Exception:
            with self._recording.faults.guard("a step"):
                raise

    def _end_steps(self) -> None:
        if self._run:
            with self._recording.faults.guard("a step"):
                self._run.end_steps()

    def on_train_epoch_end(self, run_context: Any) -> None:
        if self._run:
            with self._recording.faults.guard("an epoch"):
                self._run.end_epoch(was_stopped=run_context.get_stop_requested())

    def on_eval_begin(self, run_context: Any) -> None:
        if self._run:
            with self._recording.faults.guard("a checkpoint"):
                self._run.collect_checkpoints()
        super().on_eval_begin(run_context)

    def on_train_end(self, run_context: Any) -> None:
        self._end_unless_entered()

    def _end(self, activity: Activity, error: BaseException | None) -> None:
        if activity.kind is not Kind.TRAINING:
            return super()._end(activity, error)
        run, self._run, self._steps, outcome = self._run, None, None, None
        try:
            if run:
                outcome = Status.COMPLETED if run.is_complete else Status.STOPPED
                with self._recording.faults.guard("a checkpoint", may_raise=error is None):
                    run.collect_checkpoints()
        finally:
            self._recording.ended(activity, error, outcome)
        return None
