"""The callback that records what a Trainer of mindnlp or mindone does."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

from lineage.disk import StrPath
from lineage.integrations.live_weights import parent_of, weights_of
from lineage.integrations.saving import NetworkRun
from lineage.integrations.torch_style.data import describe_data
from lineage.integrations.transformers.training import Training, Variables
from lineage.provenance.model_folders import members_of
from lineage.recorder import callbacks_recorder, recording_of
from lineage.recording.active import ActiveRun, active
from lineage.recording.events import Event, flag, listeners
from lineage.recording.run_context import Kind
from lineage.run import Dataset, Status

_TIMINGS = (
    "runtime",
    "samples_per_second",
    "steps_per_second",
    "model_preparation_time",
    "jit_compilation_time",
)


class TrainerCallback:
    """Has the events of any of the libraries' `TrainerCallback`. A subclass says which run they go to."""

    def __init__(self) -> None:
        self.run: ActiveRun | None = None
        self._training: Training | None = None
        self._loop_id = 0
        self._evaluated: dict[str, list[object]] = {}
        """By the prefix of their metrics, the datasets in the order of their first evaluation."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        if not name.startswith("on_"):
            raise AttributeError(name)
        return lambda *args, **kwargs: None

    def _run_to_train(self, trainer: Any, parent: Callable[[], str | None]) -> NetworkRun | None:
        raise NotImplementedError

    def _run_to_evaluate(self, trainer: Any) -> ActiveRun | None:
        raise NotImplementedError

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self._end_unfinished()
        loop = _trainer_frame()
        self._loop_id, variables = id(loop), loop.f_locals
        trainer, found = variables["self"], list[Any]()

        def parent() -> str | None:
            found[:] = found or [_resumed_from(variables) or parent_of(trainer.model)]
            return found[0] and str(found[0])

        if not (run := self._run_to_train(trainer, parent)):
            return
        self.run, recording = run, run.recording
        if Event.RUN_STARTED in listeners:
            active.add(run)
        if not recording.is_active:  # Or else the user's block ends the run, and sees an exception.
            run.activity = recording.start(Kind.TRAINING)
            atexit.register(self._end_unfinished)
        if recording.has_run:
            with self._guarded_and_muted("the parent checkpoint"):
                if path := parent():
                    recording.log_parent(path)
            with self._guarded_and_muted("the training"):
                run.networks.add(trainer.model)
                self._training = Training(recording, variables)
            active.announce(run)

    def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
        with self._guarded_and_muted("the learning rate"):
            if self._training:
                self._training.begin_step()

    def on_substep_end(self, *args: Any, **kwargs: Any) -> None:
        with self._guarded_and_muted("a step"):
            if self._training:
                self._training.end_batch(_trainer_frame().f_locals)

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        with self._guarded_and_muted("a step"):
            if self._training:
                self._training.end_step(_trainer_frame().f_locals)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        with self._guarded_and_muted("an epoch"):
            if self._training:
                self._training.end_epoch(state, control)

    def on_log(self, args: Any, state: Any, control: Any, logs: Mapping[str, Any], **kwargs: Any) -> None:
        if self.run and self._training and "loss" in logs:
            numbers = {key: its for key, its in logs.items() if isinstance(its, (int, float))}
            own = ("loss", "learning_rate", "epoch")
            self.run.recording.log_scalars({key: its for key, its in numbers.items() if key not in own})

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        with self._guarded_and_muted("a checkpoint"):
            if self.run and self._training:
                variables = _trainer_frame().f_locals
                trial = [variables["trial"]] if "trial" in variables else []
                base = variables["self"]._get_output_dir(*trial)
                if members_of(folder := os.path.join(base, f"checkpoint-{state.global_step}")):
                    self.run.recording.log_checkpoint(folder)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **kwargs: Any) -> None:
        variables = _trainer_frame().f_locals
        trainer = variables.get("self")
        if "metric_key_prefix" not in variables or not (run := self._run_to_evaluate(trainer)):
            return
        is_new = run is not self.run and not run.networks
        self.run, recording = run, run.recording
        activity = recording.start(Kind.EVALUATION)
        try:
            with self._guarded_and_muted("the evaluation"):
                if recording.has_run:
                    self._log_metrics(run, metrics, variables)
        finally:
            recording.end(activity, None)
        if recording.has_run and is_new:
            active.announce(run)

    on_predict = on_evaluate

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.end(None, Training.outcome(state, control))

    def end(self, error: BaseException | None, outcome: Status | None = None) -> None:
        """Ends the training that is under way, if any."""
        atexit.unregister(self._end_unfinished)
        was_training, self._training = self._training, None
        if self.run and self.run.activity:
            self.run.close(error, outcome)
        elif self.run and was_training and outcome is Status.STOPPED:
            self.run.recording.stop()

    def _end_unfinished(self) -> None:
        """Ends a training that sent no end. Only an exception that ended the script or a cell is seen."""
        error = getattr(sys, "last_value", None)
        frames = traceback.walk_tb(error.__traceback__) if error else ()
        is_ours = any(id(frame) == self._loop_id for frame, _ in frames)
        self.end(error if is_ours else None, None if is_ours else Status.UNKNOWN)

    def _log_metrics(self, run: ActiveRun, metrics: Mapping[str, Any], variables: Variables) -> None:
        trainer, prefix = variables["self"], variables["metric_key_prefix"]
        data = variables.get("test_dataset", variables.get("eval_dataset"))
        data = trainer.eval_dataset[data] if isinstance(data, str) else data
        named = {key[len(prefix) + 1 :]: its for key, its in metrics.items() if key.startswith(f"{prefix}_")}
        if values := {key: its for key, its in named.items() if key not in _TIMINGS}:
            dataset = describe_data(run.recording.faults, data)
            name = self._evaluation_name(prefix, data, dataset)
            run.recording.log_metrics(values, dataset, weights_of(trainer.model), name=name)

    def _evaluation_name(self, prefix: str, data: Any, dataset: Dataset) -> str | None:
        """Returns another name for other data under the same prefix, so that no metric replaces one."""
        while getattr(data, "children", None):  # mindnlp 0.4 batches a pipeline anew for each evaluation.
            data = data.children[0]
        key, known = (
            (dataset, getattr(data, "_fingerprint", id(data))),
            self._evaluated.setdefault(prefix, []),
        )
        known += [] if key in known else [key]
        name = f"{prefix}_{known.index(key) + 1}" if known.index(key) else prefix.removeprefix("eval_")
        return None if name == "eval" else name

    @contextlib.contextmanager
    def _guarded_and_muted(self, part: str) -> Iterator[None]:
        with (
            self.run.recording.faults.guard(part) if self.run else contextlib.nullcontext(),
            flag("is_muted"),
        ):
            yield


class TrainerLineage(TrainerCallback):
    """Records what a `Trainer` of mindnlp or mindone trains, evaluates and saves, as a run in `folder`.

    Give it to the Trainer in `callbacks`. The arguments are those of `Recorder`, and `recorder` takes
    further calls, such as `log_checkpoint` after `trainer.save_model`.
    """

    def __init__(
        self,
        folder: StrPath,
        user_defined_info: object = None,
        *,
        raise_exception: bool = False,
        parent: StrPath | None = None,
        snapshot: bool = True,
    ) -> None:
        super().__init__()
        self.recorder = callbacks_recorder(
            folder, user_defined_info, raise_exception=raise_exception, parent=parent, snapshot=snapshot
        )

    def _run_to_train(self, trainer: Any, parent: Callable[[], str | None]) -> NetworkRun:
        return NetworkRun(recording_of(self.recorder), is_users=True)

    def _run_to_evaluate(self, trainer: Any) -> ActiveRun:
        return self.run or NetworkRun(recording_of(self.recorder), is_users=True)


def _trainer_frame() -> FrameType:
    """Returns the frame of the Trainer's method whose event is being handled."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "call_event":
        frame = frame.f_back
    handler = frame.f_back or frame
    return handler.f_back or handler


def _resumed_from(loop: Variables) -> str | None:
    """Returns the checkpoint that was resumed from. mindone silently ignores one that is a folder."""
    path = loop.get("resume_from_checkpoint")
    return (
        os.path.abspath(path) if path and (loop["self"].state.global_step or os.path.isfile(path)) else None
    )
