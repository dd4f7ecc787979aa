"""Scores outside `Model.eval`: the results of `Metric` objects, and the printed ones that the user named."""

from __future__ import annotations

import re
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from mindspore.train import Metric

from lineage.hooks.files import Files
from lineage.hooks.passes import Pass, leading_dimension
from lineage.hooks.patches import Hook, flag, thread, wrap
from lineage.hooks.request import score_in
from lineage.hooks.trainings import FoundRun, Trainings
from lineage.run import Dataset
from lineage.values import plain


@dataclass
class _Span:
    """What a metric has been given since it was cleared."""

    over: Pass | None
    batches: int = 0
    last_batch: int = 0
    first_step: float = 0
    saw_steps: bool = False


@dataclass
class _Result:
    name: str
    value: Any
    span: _Span
    place: tuple[int, ...]
    """The lines of the calls that led to it."""
    weights: tuple[str, ...] | None
    training: FoundRun
    is_repeated: bool = False


class Scores:
    def __init__(self, trainings: Trainings, files: Files) -> None:
        self._trainings, self._files = trainings, files
        self._spans: weakref.WeakKeyDictionary[Any, _Span] = weakref.WeakKeyDictionary()
        self._waiting: dict[int, _Result] = {}
        self._judged: tuple[tuple[str, ...] | None, FoundRun] | None = None
        self.dropped: set[str] = set()
        """The metrics that gave results for single batches."""
        self.printed: set[str] = set()
        self._hook = Hook("the results of Metric objects")
        self._updated, self._cleared = self._hook.guarded(self._note_update), self._hook.guarded(self._forget)
        self._evaluated = self._hook.guarded(self._note_result)
        self.record_waiting = self._hook.guarded(self._record_waiting)
        trainings.finishers.append(self.record_waiting)

    def install(self) -> None:
        with self._hook.installing():
            for kind in _subclasses(Metric):
                self._watch(kind)

            def watch_new(kind: Any, /, **kwargs: Any) -> None:
                super(Metric, kind).__init_subclass__(**kwargs)
                self._watch(kind)

            Metric.__init_subclass__ = classmethod(watch_new)

    def _watch(self, kind: type) -> None:
        for name, after in (("update", self._updated), ("clear", self._cleared), ("eval", self._evaluated)):
            if type(vars(kind).get(name)) is type(wrap):
                wrap(kind, name, _followed_by(after))

    def _forget(self, metric: Any, *_: Any) -> None:
        self._spans.pop(metric, None)

    def _note_update(self, metric: Any, given: tuple[Any, ...], _: Any) -> None:
        over, current = self._trainings.passes.latest(), self._trainings.current
        sizes = set(map(leading_dimension, given)) - {None}
        if over and (over.has_ended or not over.is_held or (over.steps and over.last_rows not in sizes)):
            over = None
        step = current.stepped_at if current else 0
        span = self._spans.setdefault(metric, _Span(over, first_step=step))
        span.saw_steps = bool(over.steps) if over else step != span.first_step
        span.over = over if over is span.over else None
        if over and over.batches != span.last_batch:
            span.batches, span.last_batch = span.batches + 1, over.batches

    def _note_result(self, metric: Any, _: Any, value: Any) -> None:
        from lineage.hooks.settings import script_frames

        self._trainings.settle()
        judged = self._judging()
        if judged is None:
            return
        frames, span = list(script_frames()), _Span(**vars(self._spans.get(metric, _Span(None))))
        result = _Result(
            _name_of(metric, frames), plain(value), span, tuple(each.f_lineno for each in frames), *judged
        )
        # A metric that is made anew for each batch is known by its name.
        key = next((key for key, each in self._waiting.items() if each.name == result.name), id(metric))
        if earlier := self._waiting.get(key):
            is_same_pass = span.over is not None and earlier.span.over is span.over
            if earlier.place == result.place and not (span.over or earlier.span.over):
                result.is_repeated = True
            elif not is_same_pass:
                self._record_waiting(forget=False)
            elif key != id(metric) and earlier.span.last_batch == span.last_batch:
                result.name, key = f"{result.name}_{len(self._waiting) + 1}", id(metric)
        self._waiting[key] = result
        self._trainings.is_waiting = True

    def _record_waiting(self, *, forget: bool = True) -> None:
        """The results of one pass are one evaluation. Only now is it known whether they covered it."""
        from lineage.capture.training import evaluated

        waiting, self._waiting = self._waiting, {}
        self._judged = None if forget else self._judged
        groups: dict[Any, dict[str, Any]] = {}
        for each in waiting.values():
            span, over = each.span, each.span.over
            is_whole = over and span.batches in (over.batches if over.has_ended else -1, over.length)
            is_cut_short = over and span.batches == over.batches and not over.steps
            if each.is_repeated or (over and not (is_whole or is_cut_short)):
                self.dropped.add(each.name)
            else:
                key = each.training, each.weights, over and is_whole and over.dataset, span.saw_steps
                groups.setdefault(key, {})[each.name] = each.value
        for (training, weights, dataset, is_running), values in groups.items():
            data = evaluated(training.recording.faults, None, dataset)[0] if dataset else Dataset()
            training.recording.evaluated(values, data, weights, name="train" if is_running else None)

    def were_logged(self, values: Any) -> None:
        """Drops the waiting results that the user has logged, since that call says more than we know."""
        logged = list(values.values()) if isinstance(values := plain(values), dict) else []
        self._waiting = {key: each for key, each in self._waiting.items() if each.value not in logged}

    def read_line(self, line: str) -> None:
        patterns = self._trainings.request.metrics
        found = {
            name: value for name, each in patterns.items() if (value := score_in(line, each)) is not None
        }
        if found:
            self._trainings.settle()
            if judged := self._judging():
                self.printed.update(found)
                judged[1].recording.evaluated(found, Dataset(), judged[0])

    def changing_weights(self) -> None:
        self._judged = None

    def _judging(self) -> tuple[tuple[str, ...] | None, FoundRun] | None:
        """The weights behind a score that comes now, and their run. None stands for the run's own weights."""
        from lineage.capture.training import evaluated

        trainings = self._trainings
        cells = [
            each
            for each in trainings.recent_cells(forget=True)
            if next(each.get_parameters(), None) is not None
        ]
        if cells or not self._judged:
            # A feature extractor or a teacher may have run after the network.
            trained = [cell for cell in cells if any(each.holds(cell) for each in trainings.all)]
            network = (trained or cells or [None])[-1]
            training = self.run_for(network)
            if training is None:
                return None
            weights = None
            if network is not None and not (training.holds(network) and len(training.networks) > 1):
                weights = evaluated(training.recording.faults, network, None)[1] or None
            self._judged, trainings.is_waiting = (weights, training), True
        return self._judged

    def run_for(self, network: Any) -> FoundRun | None:
        """Where a score of this network goes. A network of no known run gets one without a training."""
        trainings = self._trainings
        training = trainings.users_training(is_new=False) or self._files.training_behind(network)
        if training is None and (network is not None or self._files.last_loaded) and trainings.may_write():
            training = trainings.begin()
            trainings.turn_to(training)
            trainings.described(training)
        if training and training.is_joined and not training.activity:
            training.open()
            trainings.described(training)
        return training


def _followed_by(after: Callable[..., None]) -> Callable[..., Any]:
    def around(original: Any, metric: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Our callbacks see the metrics that `Model` works out.
        if thread.is_muted or sys._getframe(2).f_globals.get("__name__") == "mindspore.train.model":
            with flag("is_muted"):
                return original(metric, *args, **kwargs)
        with flag("is_muted"):  # One metric may use another.
            result = original(metric, *args, **kwargs)
        after(metric, args, result)
        return result

    return around


def _subclasses(kind: type) -> set[type]:
    children: list[type] = kind.__subclasses__()
    return {each for child in children for each in (child, *_subclasses(child))}


def _name_of(metric: Any, frames: list[FrameType]) -> str:
    """Its key in a dict of the script's, as `Model` would have it, or else its class's name."""
    for held in _dicts_in(frames):
        for key, each in held.items():
            if each is metric and isinstance(key, str):
                return key
    kind = type(metric).__name__
    if kind == "TopKCategoricalAccuracy":
        return f"top_{metric.k}_accuracy"
    kind = kind.replace("Categorical", "").replace("Top", "Top_")
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", kind).lower()


def _dicts_in(frames: list[FrameType]) -> Iterator[dict[Any, Any]]:
    for frame in frames[:3]:
        names = frame.f_locals
        for value in (
            *names.values(),
            *getattr(names.get("self"), "__dict__", {}).values(),
            *frame.f_globals.values(),
        ):
            if issubclass(type(value), dict) and len(value) < 100 and "__name__" not in value:
                yield value
