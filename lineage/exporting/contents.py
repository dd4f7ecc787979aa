"""What a dashboard gets of a run: its hyperparameters, and curves that end at the metrics of `lineage ls`."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lineage.disk import StrPath
from lineage.query.compare.comparable import same
from lineage.query.compare.selection import select_runs
from lineage.query.table.fields import is_setting
from lineage.query.table.metrics import curve_of_score, is_number
from lineage.redaction import redact_run
from lineage.run import Dataset, Evaluation, Run, Training
from lineage.storage.mirror import with_local_files
from lineage.storage.urls import last_name
from lineage.summary.curves import is_system_curve, read_series
from lineage.values import flatten, listed, shortest_float32

_logger = logging.getLogger("lineage")
_LAST_STEP = 2**63 - 1


@dataclass(frozen=True)
class Exported:
    """The names of the runs, by what an export did with them."""

    created: tuple[str, ...]
    updated: tuple[str, ...]
    unchanged: tuple[str, ...]
    adapted: tuple[str, ...]
    """Each name or value that had to change to fit. These are logged as warnings too."""


class Tally:
    """Collects what an export does with each run, and what it had to adapt."""

    def __init__(self) -> None:
        self.created: list[str] = []
        self.updated: list[str] = []
        self.unchanged: list[str] = []
        self._runs: dict[str, dict[str, None]] = {}

    def adapt(self, run: Run, change: str) -> None:
        self._runs.setdefault(change, {})[run.name] = None

    def finish(self) -> Exported:
        """Return the result, and log each change once, since the runs of a sweep need the same."""
        adapted = [f"{listed(names, 1)}: {change}" for change, names in self._runs.items()]
        for line in adapted:
            _logger.warning("%s", line)
        return Exported(*map(tuple, (self.created, self.updated, self.unchanged, adapted)))


class Point(NamedTuple):
    step: int
    value: float
    time: float


def chosen_runs(base: StrPath, where: str | None, earlier: bool) -> list[Run]:
    """Return the runs to export, oldest first, without secrets and with their curves on this machine."""
    runs = with_local_files(select_runs(base, where, earlier=earlier).runs())
    return sorted((redact_run(named(run, base)) for run in runs), key=lambda run: run.started or 0)


def named(run: Run, base: StrPath) -> Run:
    """Return the run under its folder's name, if it lies in `base` itself and so is listed as a dot."""
    if run.name != "." and not run.name.startswith(".@"):
        return run
    return replace(run, name=(last_name(os.fspath(base)) or "root") + run.name[1:])


def params_in(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if is_setting(name)}


def datasets_in(run: Run, row: Mapping[str, Any]) -> Iterator[tuple[str, Dataset, Any]]:
    """Yield each dataset with its use and its digest. `row` has the run's columns."""
    if run.training:
        yield "training", run.training.dataset, row.get("train_dataset_digest")
    if run.evaluation:
        yield "evaluation", run.evaluation.dataset, row.get("valid_dataset_digest")
    for name, evaluation in run.named_evaluations.items():
        yield name, evaluation.dataset, row.get(f"evaluations.{name}.dataset_digest")


def text_metrics(run: Run) -> dict[str, Any]:
    """Return the metrics that are text or lists, and so cannot be plotted."""
    metrics = flatten(run.metrics).items()
    return {f"metrics.{name}": value for name, value in metrics if value is not None and not is_number(value)}


def curves_of(run: Run, tally: Tally) -> dict[str, list[Point]]:
    """Return a run's curves, each ending at its result, which is what dashboards take the last point for.

    Curve files hold float32, and a run may have none. So the recorded values are laid over them.
    """
    training = run.training or Training()
    curves = {
        tag: list(map(Point, its.steps, map(shortest_float32, its.values), its.times))
        for tag, its in read_series(run, not_finite=True).items()
    }
    ended = run.updated or run.started or 0
    recorded: dict[str, dict[int, Point]] = {}
    for evaluation in run.evaluations:
        if evaluation.is_of_own_weights and evaluation.step is not None:
            for tag, value in evaluation.numbers().items():
                point = Point(evaluation.step, value, evaluation.time or ended)
                recorded.setdefault(tag, {})[point.step] = point
    for tag, points in recorded.items():
        curves[tag] = _overlaid(curves.get(tag, ()), points)

    for tag, value, step, time in _final_values(run, training):
        curve = curves.get(tag, [])
        if step is None:  # Other writers do not say, so the curve keeps all its own points.
            last = curve[-1] if curve else Point(training.steps or 0, value, 0)
            known = curve and same(last.value, value)
            curves[tag] = curve if known else [*curve, Point(last.step, value, max(ended, last.time + 0.002))]
        elif max(recorded.get(tag, ()), default=step) > step:
            tally.adapt(run, f"{tag} is of earlier weights than its curve's end; the curve is {tag}.history")
            curves[f"{tag}.history"], curves[tag] = curve, [Point(step, value, time or ended)]
        else:
            at_step = (point.time for point in curve if point.step == step)
            curves[tag] = _overlaid(curve, {step: Point(step, value, time or next(at_step, ended))})
    return {
        _dashboard_name(tag, run): [
            Point(min(step, _LAST_STEP), float(value), time) for step, value, time in points
        ]
        for tag, points in curves.items()
    }


def _dashboard_name(tag: str, run: Run) -> str:
    """Return a curve's name, under `system/` or `step/` if it must not be ranked with trainings' metrics."""
    if is_system_curve(tag):
        return tag.replace(".", "/", 1)
    return f"step/{tag}" if run.is_step else tag


def _final_values(run: Run, training: Training) -> Iterator[tuple[str, float, int | None, float | None]]:
    """Yield each final number, with its curve's name, its step and its time."""
    if training.loss is not None:
        yield "loss", training.loss, training.steps, None
    for name, loss in training.losses.items():
        yield f"loss.{name}", loss, training.steps, None
    for name, value in flatten(run.metrics).items():
        if is_number(value):
            evaluation = run.evaluation_of(name) or Evaluation()
            yield curve_of_score(name), value, evaluation.step, evaluation.time


def _overlaid(curve: Iterable[Point], points: Mapping[int, Point]) -> list[Point]:
    """Return the curve with these points in place of its own at the same steps."""
    kept = (point for point in curve if point.step not in points)
    return sorted([*kept, *points.values()], key=lambda point: point.step)
