"""A run's curves, thinned so that a page of many runs can still be mailed. page/series.js reads them."""

from __future__ import annotations

import base64
import math
import os
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lineage.monitoring.sampling import MEMORY
from lineage.query.table.metrics import curve_of_score
from lineage.run import Run, Status
from lineage.summary.curves import Series, curve_files, is_system_curve, read_series
from lineage.summary.graph import fits_float32
from lineage.values import flatten

POINTS_IN_PAGE = 500_000
_POINTS_IN_CURVE = 600
_MIN_POINTS_IN_CURVE = 12
_CURVES_IN_RUN = 24
_SYSTEM_CURVES_IN_RUN = 52  # The host's four, and three for each of 16 cards.


def pack_curves(
    run: Run, folder: str, first: Collection[str | None], points: int
) -> tuple[dict[str, list[Any]], list[str]]:
    """Returns a run's curves from a local folder, each as (name, steps, values, seconds), and their damage.

    Those named in `first` are the last to be left out.
    """
    damage: list[str] = []
    local = run if folder == run.folder else replace(run, folder=folder)
    try:
        curves = read_series(local, not_finite=True, on_damage=damage.append) if folder else {}
        damage += _missing_file_warnings(local) if folder else []
    except OSError as error:
        curves, damage = {}, [f"its curves cannot be read: {error.strerror}"]
    if curves.get("loss/auto") is curves.get("loss"):
        curves.pop("loss/auto", None)
    start = min([run.started or math.inf, *(each.times[0] for each in curves.values())])
    resources = {name: curves.pop(name) for name in list(filter(is_system_curve, curves))}
    damage = damage or _truncation_warnings(run, curves)
    for name, step, value in _last_values_not_finite(run):
        if name in curves and math.isfinite(curves[name].values[-1]):
            steps, values, times = curves[name]
            time = max(run.updated or 0, times[-1])
            curves[name] = Series([*steps, max(step or 0, steps[-1])], [*values, value], [*times, time])
    return {
        "curves": _pack_within_budget(curves, first, _CURVES_IN_RUN, points, start),
        "resourceCurves": _pack_within_budget(resources, [MEMORY], _SYSTEM_CURVES_IN_RUN, points // 2, start),
    }, damage


def _missing_file_warnings(run: Run) -> list[str]:
    """Detects a deleted curve file. Each attempt that got further, with a loss, has written one."""
    training = run.training
    if not (run.id and training) or run.synthetic:
        return []
    losses = [each for each in (training.loss, *training.losses.values()) if each is not None]
    # A run that has not ended may know a loss that it has not plotted yet.
    is_plotted = training.loss_extremes or (run.status is Status.COMPLETED and any(map(fits_float32, losses)))
    expected = len({each.steps for each in run.attempts if each.steps}) or 1
    found = len(curve_files(run, os.listdir(run.folder)))
    text = (
        f"{expected - found} of its {expected} curve files are missing"
        if found
        else "its curve file is missing"
    )
    return [text] if is_plotted and found < expected else []


def _truncation_warnings(run: Run, curves: Mapping[str, Series]) -> list[str]:
    """Detects a curve file that was cut between records: its checksums pass, but it ends too early."""
    training = run.training
    if run.status is not Status.COMPLETED or not (training and training.steps and "loss" in curves):
        return []
    last = max(each.steps[-1] for each in curves.values())
    is_plotted = training.loss is not None and fits_float32(training.loss)
    text = f"its curves end at step {last} of {training.steps}, so their file is cut off"
    return [text] if is_plotted and last < training.steps else []


def _pack_within_budget(
    curves: Mapping[str, Series], first: Collection[str | None], most: int, points: int, start: float
) -> list[Any]:
    """Packs at most `most` curves with about `points` points in all, preferring those in `first`."""
    names = sorted(curves, key=lambda name: (name not in first, len(curves[name].steps) == 1))
    names = names[: min(most, points // _MIN_POINTS_IN_CURVE)]
    limit = min(_POINTS_IN_CURVE, points // max(1, sum(len(curves[name].steps) > 1 for name in names)))
    return [_pack_curve(name, curves[name], limit, start) for name in names]


def _last_values_not_finite(run: Run) -> Iterator[tuple[str, int | None, float]]:
    """Yields the final losses and metrics that are NaN or infinite, which older curve files lack."""

    def is_not_finite(value: object) -> bool:
        return isinstance(value, float) and not math.isfinite(value)

    if training := run.training:
        losses = {"loss": training.loss, **{f"loss.{name}": each for name, each in training.losses.items()}}
        yield from (
            (name, training.steps, each) for name, each in losses.items() if each and is_not_finite(each)
        )
    for name, value in flatten(run.metrics).items():
        if is_not_finite(value) and (evaluation := run.evaluation_of(name)):
            yield curve_of_score(name), evaluation.step, value


def _pack_curve(name: str, series: Series, limit: int, start: float) -> list[Any]:
    if len(series.steps) > limit:
        kept = thinned(series.values, limit)
        series = Series._make([column[place] for place in kept] for column in series)
    # A time that a damaged or foreign file gives may be anything, and must fit a float32.
    seconds = [time - start if 0 <= time - start < 1e10 else math.nan for time in series.times]
    return [name, series.steps, _float32_base64(series.values), _float32_base64(seconds)]


def _float32_base64(numbers: Sequence[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(numbers)}f", *numbers)).decode()


def thinned(values: Sequence[float], limit: int) -> list[int]:
    """Returns the indices of both ends, and of each bucket's minimum and maximum, so no spike is lost.

    In a bucket that holds NaN or an infinity, the first such value and the one before it are kept.
    """
    buckets, kept = (limit - 2) // 2, {0, len(values) - 1}
    for number in range(buckets):
        start = number * len(values) // buckets
        bucket = values[start : (number + 1) * len(values) // buckets]
        if math.isfinite(sum(bucket)):
            kept.update((start + bucket.index(min(bucket)), start + bucket.index(max(bucket))))
        else:
            broken = start + [math.isfinite(value) for value in bucket].index(False)
            kept.update((max(0, broken - 1), broken))
    return sorted(kept)
