"""Metrics outside `Model.eval`: the results of `Metric` objects, and the printed ones that the user named."""

from __future__ import annotations

import itertools
import re
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType, FunctionType
from typing import Any

from mindspore.train import Metric

from lineage.integrations.hyperparameters.variables import script_frames
from lineage.integrations.mindspore.describe.arrays import leading_dimension
from lineage.integrations.mindspore.describe.training import evaluated
from lineage.integrations.mindspore.hooks.checkpoints import Files
from lineage.integrations.mindspore.hooks.networks import parameter_ids
from lineage.integrations.mindspore.hooks.passes import Pass
from lineage.integrations.mindspore.hooks.trainings import DetectedRun, Trainings
from lineage.integrations.patching import Hook
from lineage.recording.active import active
from lineage.recording.events import Event, flag, thread
from lineage.run import Dataset
from lineage.values import plain

_SEVERAL_NETWORKS = (
    "a metric was left out, since several networks ran for it",
    "log_metrics(metrics, network=...)",
)


@dataclass
class _MetricInputs:
    """What a metric has been given since it was cleared."""

    over: Pass | None
    batches: int = 0
    last_batch: int = 0
    first_step: float = 0
    saw_steps: bool = False
    is_gathered: bool = False
    """No network has run for it since the last step, so it may be given the outputs of the training."""
    cells: Sequence[weakref.ref[Any]] = ()
    """Those that ran for its last update."""


@dataclass
class _Result:
    name: str
    value: Any
    span: _MetricInputs
    place: tuple[int, ...]
    """The lines of the calls that led to it."""
    weights: tuple[str, ...] | None
    training: DetectedRun
    is_repeated: bool = False
    is_unsure: bool = False
    """It may be another network's."""


class Metrics:
    def __init__(self, hook: Hook, trainings: Trainings, files: Files) -> None:
        self._trainings, self._files = trainings, files
        self._spans: weakref.WeakKeyDictionary[Any, _MetricInputs] = weakref.WeakKeyDictionary()
        self._pending: dict[int, _Result] = {}
        self._last_evaluated: tuple[tuple[str, ...] | None, DetectedRun] | None = None
        self._network_id = id(None)
        """The id of the network that `_last_evaluated` is of."""
        self._is_mixed_at: float | None = None
        """The time of the last step, if networks of several runs have run together since, as an ensemble."""
        self._ran: list[weakref.ref[Any]] = []
        """The cells that ran for the last update of any metric."""
        self._ran_at = (0, 0.0)
        """The count of cell calls, and the time of the last step, at that update."""
        self._printed: set[tuple[str, float]] = set()
        self._given_at: dict[str, tuple[int, float]] = {}
        """As `_ran_at`, at the last result of each name."""
        self._hook, self._loads_seen = hook, 0
        self._updated, self._cleared = (
            hook.guarded(self._after_metric_update),
            hook.guarded(self._after_metric_clear),
        )
        self._evaluated = hook.guarded(self._after_metric_eval)
        hook.on(Event.FLUSH, self._log_pending)
        hook.on(Event.METRICS_PRINTED, self._log_printed)
        with hook.installing():
            for kind in _subclasses(Metric):
                self._patch_metric_class(kind)

            def watch_new(kind: Any, /, **kwargs: Any) -> None:
                super(Metric, kind).__init_subclass__(**kwargs)
                self._patch_metric_class(kind)

            hook.set(Metric, "__init_subclass__", classmethod(watch_new))

    def _patch_metric_class(self, kind: type) -> None:
        for name, after in (("update", self._updated), ("clear", self._cleared), ("eval", self._evaluated)):
            if isinstance(vars(kind).get(name), FunctionType):
                self._hook.wrap(kind, name, _patch_calling_after(after))

    def _after_metric_clear(self, metric: Any, *_: Any) -> None:
        self._spans.pop(metric, None)

    def _after_metric_update(self, metric: Any, given: tuple[Any, ...], _: Any) -> None:
        """Notes which pass and which cells this update of a Metric came from."""
        over, step = self._trainings.passes.latest(), self._last_step_time()
        sizes = set(map(leading_dimension, given)) - {None}
        if over and (over.has_ended or not over.is_held or (over.steps and over.last_rows not in sizes)):
            over = None
        span = self._spans.setdefault(metric, _MetricInputs(over, first_step=step))
        span.saw_steps = bool(over.steps) if over else step != span.first_step
        span.is_gathered = not (over or span.saw_steps or self._trainings.here.has_run_network)
        span.over = over if over is span.over else None
        span.cells = self._cells_for_update(step)
        if over and over.batches != span.last_batch:
            span.batches, span.last_batch = span.batches + 1, over.batches

    def _cells_for_update(self, step: float) -> list[weakref.ref[Any]]:
        """Returns the cells that ran for a metric's update. Several metrics may share one forward run."""
        calls, earlier_step = self._ran_at
        cells = _cells_with_weights(self._trainings.recent_cells(since=calls))
        if cells or step != earlier_step:
            self._ran = list(map(weakref.ref, cells))
        self._ran_at = self._trainings.here.cell_calls, step
        return self._ran

    def _after_metric_eval(self, metric: Any, _: Any, value: Any) -> None:
        """Keeps a Metric's result as pending, with the weights and the pass that it is of."""
        self._trainings.settle()
        span = _MetricInputs(**vars(self._spans.get(metric, _MetricInputs(None))))
        cells = [] if span.saw_steps else [cell for each in span.cells if (cell := each()) is not None]
        found = self._evaluated_weights(cells)
        if found is None:
            return
        frames = list(script_frames())
        result = _Result(
            _metric_name(metric, frames), plain(value), span, tuple(each.f_lineno for each in frames), *found
        )
        is_asked_again = id(metric) in self._pending and self._pending[id(metric)].value == result.value
        has_outputs = self._has_anything_run_for(f"{result.name} of a Metric") or span.over or is_asked_again
        is_in_a_loop = any(each.place == result.place for each in self._pending.values())
        if span.is_gathered or not (has_outputs or is_in_a_loop):
            active.hint(
                f"a result of {result.name} for which no network was seen to run was left out",
                "log_metrics(metrics)",
            )
            return
        # A metric that is made anew for each batch is known by its name.
        alike = (
            key
            for key, each in self._pending.items()
            if (each.name, each.weights, each.training) == (result.name, *found)
        )
        key = next(alike, id(metric))
        if earlier := self._pending.get(key):
            is_same_pass = span.over is not None and earlier.span.over is span.over
            if earlier.place == result.place and not (span.over or earlier.span.over):
                result.is_repeated = True
            elif not is_same_pass:
                self._log_pending(forget=False)
            elif key != id(metric) and earlier.span.last_batch == span.last_batch:
                result.name, key = f"{result.name}_{len(self._pending) + 1}", id(metric)
                # As with a network and its averaged twin, each with a metric of its own.
                earlier.is_unsure = result.is_unsure = _has_two_of_one_class(cells)
        self._pending[key] = result
        self._trainings.has_pending_metrics = True

    def _log_pending(self, *, forget: bool = True) -> None:
        """Logs the results of one pass as one evaluation. Only now is it known whether they covered it."""
        pending, self._pending = self._pending, {}
        self._last_evaluated = None if forget else self._last_evaluated
        groups: dict[Any, dict[str, Any]] = {}
        for each in pending.values():
            span, over = each.span, each.span.over
            is_whole = over and span.batches in (over.batches if over.has_ended else -1, over.length)
            is_cut_short = over and span.batches == over.batches and not over.steps
            if each.is_unsure:
                active.hint(*_SEVERAL_NETWORKS)
            elif each.is_repeated or (over and not (is_whole or is_cut_short)):
                what = f"results of {each.name} for single batches were left out"
                active.hint(what, "log_metrics(metrics)")
            else:
                key = each.training, each.weights, over.dataset if over and is_whole else None, span.saw_steps
                groups.setdefault(key, {})[each.name] = each.value
        for (training, weights, dataset, is_running), values in groups.items():
            # A dataset's truth is its length, which it may have to run through to learn.
            data = Dataset() if dataset is None else evaluated(training.recording.faults, None, dataset)[0]
            training.recording.log_metrics(values, data, weights, name="train" if is_running else None)

    def were_logged(self, values: Any) -> None:
        """Drops the pending results that the user has logged, since that call says more than we know."""
        logged = list(values.values()) if isinstance(values := plain(values), dict) else []
        self._pending = {key: each for key, each in self._pending.items() if each.value not in logged}

    def _log_printed(self, values: dict[str, float]) -> bool:
        """Returns False where the latest run is another integration's."""
        if active.runs and not isinstance(active.runs[-1], DetectedRun):
            return False
        self._trainings.settle()
        are_new = [self._has_anything_run_for(name) for name in values]
        if not any(are_new) and self._printed.issuperset(values.items()):
            return True  # It repeats an earlier result, such as the best.
        self._printed.update(values.items())
        if found := self._evaluated_weights():
            found[1].recording.log_metrics(values, Dataset(), found[0])
        return True

    def _evaluated_weights(
        self, given: Sequence[Any] = ()
    ) -> tuple[tuple[str, ...] | None, DetectedRun] | None:
        """Returns the weights behind a metric that comes now, and their run. None is the run's own.

        `given` are the cells that made the metric, where those are known.
        """
        trainings = self._trainings
        if self._loads_seen != trainings.weight_loads:
            self._last_evaluated, self._loads_seen = None, trainings.weight_loads
        recent = _cells_with_weights(trainings.recent_cells(forget=True))
        cells = given or recent
        # A feature extractor or a teacher may have run after the network.
        trained = _trained_among(cells, trainings)
        copies = _copies_run_after(trained, cells, trainings)
        network = self._files.loaded_network_around((copies or trained or cells or [None])[-1])
        if cells:
            is_mixed = (
                len(set(map(trainings.holder_of, trained))) > 1 if trained else _has_two_of_one_class(cells)
            )
            # Only a load between the two shows that the script was done with the trained network.
            is_mixed |= bool(copies) and trained[-1] in trainings.here.run_since_load
            self._is_mixed_at = self._last_step_time() if is_mixed else None
        if self._is_mixed_at == self._last_step_time():
            active.hint(*_SEVERAL_NETWORKS)
            return None
        if recent or not self._last_evaluated or (given and id(network) != self._network_id):
            training = self.run_for(network)
            if training is None:
                return None
            weights = None
            if network is not None and not (training.holds(network) and len(training.networks) > 1):
                weights = evaluated(training.recording.faults, network, None)[1] or None
            self._last_evaluated, self._network_id, trainings.has_pending_metrics = (
                (weights, training),
                id(network),
                True,
            )
        return self._last_evaluated

    def _has_anything_run_for(self, name: str) -> bool:
        """Notes a result of this name. Returns whether a cell or a step has run since the one before."""
        before, now = self._given_at.get(name), (self._trainings.here.cell_calls, self._last_step_time())
        self._given_at[name] = now
        return before != now

    def _last_step_time(self) -> float:
        return self._trainings.current.stepped_at if self._trainings.current else 0

    def run_for(self, network: Any) -> DetectedRun | None:
        """Returns the run for a network's metrics. A network of no run gets one without a training."""
        trainings = self._trainings
        training = trainings.run_of_block(is_new=False) or self._files.training_behind(network)
        if training is None and (network is not None or self._files.last_loaded) and active.may_write():
            training = trainings.start()
            trainings.turn_to(training)
            active.announce(training)
        if training and training.is_joined and not training.activity:
            training.open()
            active.announce(training)
        return training


def _cells_with_weights(cells: list[Any]) -> list[Any]:
    return [each for each in cells if next(each.get_parameters(), None) is not None]


def _has_two_of_one_class(cells: Sequence[Any]) -> bool:
    return len(set(map(type, cells))) < len(cells)


def _trained_among(cells: Sequence[Any], trainings: Trainings) -> list[Any]:
    """Returns the trained cells, but not one that helped to train another, such as an older backbone."""
    holders = [(cell, run) for cell in cells if (run := trainings.holder_of(cell))]
    last = max((run for _, run in holders), key=trainings.all.index, default=None)
    is_mixed = any(run is not last for _, run in holders)
    helping = parameter_ids(last.used) if last and is_mixed else set()
    return [cell for cell, run in holders if run is last or not parameter_ids([cell]) <= helping]


def _copies_run_after(trained: list[Any], cells: Sequence[Any], trainings: Trainings) -> list[Any]:
    """Returns the later cells that have a trained one's shapes and did not help to train it.

    A script validates its network, and then tests a copy that holds the best weights.
    """
    if not (trained and (run := trainings.holder_of(trained[-1]))):
        return []
    later = itertools.takewhile(lambda each: each is not trained[-1], reversed(cells))
    helping, shapes = parameter_ids([*run.used, *run.first_used]), _count_shapes(trained)
    copies = [it for it in later if not (parameter_ids([it]) <= helping or _count_shapes([it]) - shapes)]
    return copies[::-1]


def _count_shapes(cells: list[Any]) -> Counter[tuple[int, ...]]:
    return Counter(tuple(each.shape) for cell in cells for each in cell.get_parameters())


def _patch_calling_after(after: Callable[..., None]) -> Callable[..., Any]:
    """Returns a patch for a Metric's method that calls `after` with its arguments and result."""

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


def _metric_name(metric: Any, frames: list[FrameType]) -> str:
    """Returns its key in a dict of the script's, as `Model` would have it, or else its class's name."""
    for held in _small_dicts_in_frames(frames):
        for key, each in held.items():
            if each is metric and isinstance(key, str):
                return key
    kind = type(metric).__name__
    if kind == "TopKCategoricalAccuracy":
        return f"top_{metric.k}_accuracy"
    kind = kind.replace("Categorical", "").replace("Top", "Top_")
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", kind).lower()


def _small_dicts_in_frames(frames: list[FrameType]) -> Iterator[dict[Any, Any]]:
    for frame in frames[:3]:
        names = frame.f_locals
        for value in (
            *names.values(),
            *getattr(names.get("self"), "__dict__", {}).values(),
            *frame.f_globals.values(),
        ):
            if issubclass(type(value), dict) and len(value) < 100 and "__name__" not in value:
                yield value
