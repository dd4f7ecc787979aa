"""Gives the run of an Optuna trial that trial's parameters, and ends it as the trial ended."""

from __future__ import annotations

import inspect
import sys
import threading
from dataclasses import dataclass, field
from typing import Any

from lineage.integrations.patching import Hook
from lineage.recording.active import ActiveRun, active
from lineage.recording.events import Event, emit
from lineage.recording.run_context import Recording
from lineage.recording.status import status_after
from lineage.run import Dataset, Status

_OUTCOMES = {"FAIL": Status.FAILED, "PRUNED": Status.STOPPED}


def install(hook: Hook) -> None:
    _Trials(hook, sys.modules["optuna"])


@dataclass(eq=False)
class _OpenTrial:
    trial: Any
    thread: int
    """The one that asked for it, or last had it suggest a value."""
    is_new: bool = False
    """It has suggested a value since its thread last started a run."""
    runs: dict[Recording, ActiveRun | None] = field(default_factory=dict)


class _Trials:
    def __init__(self, hook: Hook, optuna: Any) -> None:
        self._open: dict[tuple[str, int], _OpenTrial] = {}
        self._begin, self._end = hook.guarded(self._open_trial), hook.guarded(self._finish_trial)
        self._note = hook.guarded(self._note_suggestion)
        hook.on(
            Event.RUN_STARTED,
            lambda run: None if run.is_joined else self._attach_trial_to_run(run.recording, run),
        )
        hook.on(Event.BLOCK_ENTERED, self._attach_trial_to_run)
        hook.wrap(optuna.Study, "ask", self._around_ask)
        hook.wrap(optuna.Study, "tell", self._around_tell)
        hook.wrap(optuna.Study, "optimize", self._around_optimize)
        for name in ("suggest_float", "suggest_int", "suggest_categorical"):
            hook.wrap(optuna.Trial, name, self._around_suggest)

    def _around_ask(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        trial = original(*args, **kwargs)
        self._begin(trial)
        return trial

    def _around_suggest(self, original: Any, trial: Any, /, *args: Any, **kwargs: Any) -> Any:
        value = original(trial, *args, **kwargs)
        self._note(trial)
        return value

    def _around_tell(self, original: Any, study: Any, /, *args: Any, **kwargs: Any) -> Any:
        finished = original(study, *args, **kwargs)
        self._end(study, finished)
        return finished

    def _around_optimize(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(original).bind(*args, **kwargs)
        objective = call.arguments["func"]

        def followed(trial: Any) -> Any:
            try:
                return objective(trial)
            except BaseException as error:
                self._end(trial.study, trial, error)
                raise

        callbacks = [self._end, *(call.arguments.get("callbacks") or ())]
        call.arguments.update(func=followed, callbacks=callbacks)
        return original(*call.args, **call.kwargs)

    def _open_trial(self, trial: Any) -> None:
        self._open[trial.study.study_name, trial.number] = _OpenTrial(trial, threading.get_ident())

    def _note_suggestion(self, trial: Any) -> None:
        if found := self._open.get((trial.study.study_name, trial.number)):
            found.thread, found.is_new = threading.get_ident(), True
            for recording in found.runs:  # So that a job that is killed has it too.
                recording.log_params(trial.params)

    def _attach_trial_to_run(self, recording: Recording, run: ActiveRun | None = None) -> None:
        trials = list(self._open.values())
        own = [each for each in trials if each.thread == threading.get_ident()] or trials
        suggesting = [each for each in own if each.is_new]
        known = [each for each in own if recording in each.runs]
        found = next((each for each in (own, suggesting, known) if len(each) == 1), None)
        if found:
            found[0].runs[recording], found[0].is_new = run, False
            recording.log_params(found[0].trial.params)
        elif own:
            active.hint("several trials were open, so a run lacks its parameters", "log_values(trial.params)")

    def _finish_trial(self, study: Any, trial: Any, error: BaseException | None = None) -> None:
        """Ends a trial's runs as it ended. `trial` is frozen, unless its objective just raised `error`."""
        if not (found := self._open.pop((study.study_name, trial.number), None)):
            return
        emit(Event.FLUSH)
        outcome = None if error else _OUTCOMES.get(trial.state.name)
        for recording, run in found.runs.items():
            # Of several runs, such as folds, none has the trial's value, and only the last met its end.
            is_last = recording is next(reversed(found.runs))
            if len(found.runs) == 1 and not (error or outcome):
                values = {f"value_{number}": each for number, each in enumerate(trial.values)}
                values = values if len(values) > 1 else {"value": trial.values[0]}
                recording.log_metrics(values, Dataset(), None, name="trial")
            if run and not run.is_users:
                run.close(*((error, outcome) if is_last else ()))
            if is_last and (error or outcome):
                recording.amend_status(error, outcome)
                if recording.is_active and status_after(error, outcome) is Status.STOPPED:
                    recording.stop()  # The whole study runs in one block.
