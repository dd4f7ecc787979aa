"""The callbacks for `Model.train`, `Model.eval` and `Model.fit`."""

from __future__ import annotations

from types import TracebackType
from typing import Any

from mindspore import SummaryCollector, SummaryRecord
from mindspore.train import Callback

from lineage.disk import StrPath
from lineage.integrations.mindspore.describe.training import evaluated
from lineage.integrations.mindspore.model_run import ModelRun
from lineage.integrations.mindspore.steps import Steps
from lineage.recorder import callbacks_recorder, recording_of
from lineage.recording.run_context import Activity, Kind, checked_name
from lineage.run import Status


class _Lineage(Callback):  # type: ignore[misc]
    """MindSpore enters a callback around each call, and again around each evaluation inside `fit`."""

    def __init__(
        self, folder: Any, raise_exception: bool, values: object, name: str | None, **options: Any
    ) -> None:
        super().__init__()
        if isinstance(folder, SummaryRecord):
            folder = folder.base_log_dir
        self.recorder = callbacks_recorder(folder, values, raise_exception=raise_exception, **options)
        """Takes further values, metrics and checkpoints, during the run or after it."""
        self._recording = recording_of(self.recorder)
        self._name = checked_name(name)
        self._depth = 0
        self._open: list[tuple[int, Activity]] = []

    def __getstate__(self) -> dict[str, Any]:
        """Returns the state for a copy, which has the same options and is not in the middle of a training."""
        return {**vars(self), "_depth": 0, "_open": [], "_run": None, "_steps": None, "_is_watching": False}

    def __enter__(self) -> _Lineage:
        self._depth += 1
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._depth -= 1
        while self._open and self._open[-1][0] > self._depth:
            self._end_activity(self._open.pop()[1], error)

    def on_eval_begin(self, run_context: Any) -> None:
        self._begin_activity(Kind.EVALUATION, run_context)

    def on_eval_end(self, run_context: Any) -> None:
        args, recording = run_context.original_args(), self._recording
        if recording.has_run:
            with recording.faults.guard("the evaluation"):
                # Under `fit`, both of our callbacks see the same evaluation, and either may come first.
                ours = [each for each in args.get("list_callback") or () if isinstance(each, _Lineage)]
                names = [each._name for each in (self, *ours) if each._recording.folder == recording.folder]
                data, weights = evaluated(recording.faults, args.eval_network, args.valid_dataset)
                name = next(filter(None, names), None)
                recording.log_metrics(args.metrics, data, weights, name=name, once=True)
        self._end_unless_entered()

    def _begin_activity(self, kind: Kind, run_context: Any) -> None:
        callbacks = run_context.original_args().get("list_callback") or ()
        has_collector = any(isinstance(each, SummaryCollector) for each in callbacks)
        self._open.append((self._depth, self._recording.start(kind, has_other_writer=has_collector)))

    def _end_unless_entered(self) -> None:
        """Ends the open activity if no `__enter__` came, as from a framework's own loop."""
        if self._open and not self._depth:
            self._end_activity(self._open.pop()[1], None)

    def _end_activity(self, activity: Activity, error: BaseException | None) -> None:
        self._recording.end(activity, error)


class EvalLineage(_Lineage):
    """Records each evaluation in the run of that folder: its metrics, and the data and weights it used.

    `summary_record` is the run's folder, or a `SummaryRecord`. A fault in recording only warns, unless
    `raise_exception` is set. `user_defined_info` is a dict or another settings object. With a `name` such
    as "test", the metrics stand beside the others, as `metrics["test"]`.
    """

    def __init__(
        self,
        summary_record: Any,
        raise_exception: bool = False,
        user_defined_info: object = None,
        *,
        name: str | None = None,
        snapshot: bool = True,
    ) -> None:
        super().__init__(summary_record, raise_exception, user_defined_info, name, snapshot=snapshot)


class TrainLineage(_Lineage):
    """Records a training, and under `fit` its evaluations. The arguments are those of `EvalLineage`.

    `parent` is the checkpoint that the training starts from, which is otherwise recognised by its weights.
    `snapshot=False` keeps no copy of the code.
    """

    def __init__(
        self,
        summary_record: Any,
        raise_exception: bool = False,
        user_defined_info: object = None,
        *,
        parent: StrPath | None = None,
        snapshot: bool = True,
    ) -> None:
        super().__init__(
            summary_record, raise_exception, user_defined_info, None, parent=parent, snapshot=snapshot
        )
        self._run: ModelRun | None = None
        self._steps: Steps | None = None
        self._is_watching = False

    def on_train_begin(self, run_context: Any) -> None:
        self._begin_activity(Kind.TRAINING, run_context)
        if self._recording.has_run:
            with self._recording.faults.guard("the training"):
                self._run = ModelRun(self._recording, run_context.original_args(), self)
                self._steps, self._is_watching = self._run.steps, True

    def on_train_epoch_begin(self, run_context: Any) -> None:
        if self._run and self._run.needs_epoch_begin:
            with self._recording.faults.guard("an epoch"):
                self._run.begin_epoch()
                self._is_watching = True

    def on_train_step_begin(self, run_context: Any) -> None:
        if self._is_watching:
            self._begin_step()

    def on_train_step_end(self, run_context: Any) -> None:
        if steps := self._steps:
            if steps.is_preceded:
                steps.outputs = id(steps.args.get("net_outputs"))
            steps.countdown -= 1
            if not steps.countdown:
                self._report_due_steps()

    def _begin_step(self) -> None:
        try:  # Entering a guard at every step would cost more than the work inside it.
            self._is_watching = self._run is not None and self._run.begin_step()
        except Exception:
            with self._recording.faults.guard("a step"):
                raise

    def _report_due_steps(self) -> None:
        if self._run:
            with self._recording.faults.guard("a step"):
                self._is_watching |= self._run.end_steps()

    def on_train_epoch_end(self, run_context: Any) -> None:
        if self._run and not self._run.is_inside_pass:
            with self._recording.faults.guard("an epoch"):
                self._run.end_epoch(was_stopped=run_context.get_stop_requested())

    def on_eval_begin(self, run_context: Any) -> None:
        if self._run:
            with self._recording.faults.guard("a checkpoint"):
                self._run.collect_checkpoints()
        super().on_eval_begin(run_context)

    def on_train_end(self, run_context: Any) -> None:
        self._end_unless_entered()

    def _end_activity(self, activity: Activity, error: BaseException | None) -> None:
        if activity.kind is not Kind.TRAINING:
            return super()._end_activity(activity, error)
        run, self._run, self._steps, outcome = self._run, None, None, None
        try:
            if run:
                outcome = Status.COMPLETED if run.is_complete else Status.STOPPED
                with self._recording.faults.guard("a checkpoint", may_raise=error is None):
                    run.end(error)
        finally:
            self._recording.end(activity, error, outcome)
        return None
