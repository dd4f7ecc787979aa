"""The hooks on `Model`, which add our callbacks to its calls."""

from __future__ import annotations

import contextlib
import inspect
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from mindspore.train import Callback, Model

from lineage.integrations.mindspore.callbacks import EvalLineage, TrainLineage
from lineage.integrations.mindspore.describe.networks import cells_in, is_optimizer, unwrap
from lineage.integrations.mindspore.hooks.metrics import Metrics
from lineage.integrations.mindspore.hooks.trainings import DetectedRun, Trainings
from lineage.integrations.mindspore.hooks.user_calls import UserCalls
from lineage.integrations.patching import Hook
from lineage.recorder import recording_of
from lineage.recording.active import active
from lineage.recording.events import flag, thread
from lineage.recording.run_context import Recording


class Models:
    def __init__(self, hook: Hook, trainings: Trainings, metrics: Metrics, user_calls: UserCalls) -> None:
        self._hook, self._trainings, self._metrics, self._user_calls = hook, trainings, metrics, user_calls
        with hook.installing():
            for name, ours in (
                ("train", self._callbacks_for_training),
                ("fit", self._callbacks_for_training),
                ("eval", self._callbacks_for_eval),
            ):
                hook.wrap(Model, name, self._patch_adding_callbacks(self._hook.guarded(ours)))

    def _patch_adding_callbacks(
        self, ours: Callable[[Any, list[Any]], list[Any] | None]
    ) -> Callable[..., Any]:
        """Returns a patch that puts our callbacks first, so the run exists when others save or evaluate."""

        def around(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            with contextlib.suppress(TypeError):  # MindSpore says what is wrong with the call.
                call = inspect.signature(original).bind(*args, **kwargs)
                given = call.arguments.get("callbacks")
                theirs = list(given) if isinstance(given, Iterable) else [] if given is None else [given]
                added = (None if thread.is_muted else ours(args[0], theirs)) or []
                theirs = [each for each in theirs if not any(each is one for one in added)]
                # MindSpore checks the callbacks of a list, and not those of a tuple.
                kind = tuple if isinstance(given, Iterable) and not isinstance(given, list) else list
                call.arguments["callbacks"] = kind([*added, *theirs]) or given
                args, kwargs = call.args, call.kwargs
            with flag("is_in_trainer"):
                return original(*args, **kwargs)

        return around

    def _callbacks_for_training(self, model: Any, callbacks: list[Any]) -> list[Any]:
        """Finds or starts the run of a call of `train` or `fit`, and returns the callbacks to add."""
        trainings, cell = self._trainings, model.train_network
        theirs = [each for each in callbacks if isinstance(each, TrainLineage)]
        parts = unwrap(cell)
        if not active.may_write():
            return []
        trainings.flush()
        training = trainings.training_of(parts.optimizers) or trainings.joined_by(
            parts.optimizers, list(cells_in(cell))
        )
        if not parts.optimizers and trainings.current and trainings.current.holds(parts.network):
            training = trainings.current
        if theirs and not (training and training.recording.folder == theirs[0].recorder.folder):
            training = trainings.start(DetectedRun(recording_of(theirs[0].recorder), is_users=True))
        named = (
            DetectedRun(Recording(each.recorder.folder))
            for each in callbacks
            if isinstance(each, EvalLineage)
        )
        training = training or trainings.start(
            trainings.run_of_block() or next(named, None), [parts.network, *parts.optimizers]
        )
        is_new = not training.has_trained
        training.used.update(
            [*trainings.recent_cells(), *(each for each in cells_in(cell) if not is_optimizer(each))]
        )
        trainings.turn_to(training, parts.optimizers, [parts.network])
        training.caught.note_update()
        if training.loop:
            training.loop.weaken_refs(is_over=True)
        return [
            *(theirs or [TrainLineage(training.recording.folder)]),
            _TrainingTracker(
                weakref.ref(training),
                self._hook.guarded(active.announce) if is_new else None,
                self._hook.guarded(self._before_step),
            ),
        ]

    def _before_step(self) -> None:
        """Logs pending metrics: one that the user's callback worked out belongs to the step before."""
        if self._trainings.has_pending_metrics:
            self._trainings.flush()

    def _callbacks_for_eval(self, model: Any, callbacks: list[Any]) -> list[Any]:
        self._trainings.flush()
        theirs = [each for each in callbacks if isinstance(each, (EvalLineage, TrainLineage))]
        if theirs:
            self._user_calls.evaluating_in(recording_of(theirs[0].recorder), model.eval_network)
            return []
        training = self._metrics.run_for(model.eval_network)
        return [EvalLineage(training.recording.folder)] if training else []


class _TrainingTracker(Callback):  # type: ignore[misc]
    """Tells the hooks when `Model` trains. It follows `TrainLineage`, so the run exists by then."""

    def __init__(
        self,
        training: weakref.ref[DetectedRun],
        began: Callable[[DetectedRun], None] | None,
        stepping: Callable[[], None],
    ) -> None:
        super().__init__()
        self._training, self._began, self._before_step = training, began, stepping

    def on_train_begin(self, run_context: Any) -> None:
        if training := self._training():
            training.is_in_model = True
            if self._began:
                self._began(training)

    def on_train_step_begin(self, run_context: Any) -> None:
        self._before_step()

    def on_train_end(self, run_context: Any) -> None:
        if training := self._training():
            training.stepped_at, training.is_in_model = time.time(), False
            training.model_calls += 1
