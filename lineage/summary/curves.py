"""Curves: the scalars in a run's `_MS` files, which MindInsight plots."""

from __future__ import annotations

import itertools
import logging
import math
import mmap
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, overload

from google.protobuf.message import DecodeError

from lineage.disk import StrPath, follow_first_umask, make_folders
from lineage.run import Run, Status
from lineage.summary.graph import fits_float32
from lineage.summary.names import in_order, is_curves_name, is_lineage_name, run_id_in, seconds_in
from lineage.summary.reader import read_run
from lineage.summary.records import DamageError, bodies, frame
from lineage.summary.schema import CurveEvent, from_wire, to_wire
from lineage.values import shortest_float32

Curves = dict[str, list[tuple[int, float]]]
TimedCurves = dict[str, list[tuple[int, float, float]]]
_logger = logging.getLogger("lineage")


class Series(NamedTuple):
    """One curve by columns. The values are float32, and not rounded to their shortest decimal."""

    steps: list[int]
    values: list[float]
    times: list[float]

    def cut_after(self, step: int) -> None:
        """Drops the points at the end whose step is above this one."""
        while self.steps and self.steps[-1] > step:
            for column in self:
                column.pop()


def encode_point(time: float, step: int, values: Mapping[str, object]) -> bytes:
    """Returns a record to append, or nothing. NaN and infinity go to a field that MindInsight ignores."""
    event = CurveEvent(wall_time=time, step=step)
    for tag, value in values.items():
        if isinstance(value, (int, float)) and fits_float32(value):
            event.summary.value.add(tag=to_wire(tag), scalar_value=float(value))
        elif isinstance(value, float) and not math.isfinite(value):
            event.not_finite.add(tag=to_wire(tag), scalar_value=value)
    return frame(event.SerializeToString()) if event.summary.value or event.not_finite else b""


def curve_files(run: Run, names: Collection[str]) -> list[str]:
    """Returns the names of the files that hold this run's curves, oldest first.

    They are those with its id, and those that another writer began since the training before it ended.
    """
    last = max((seconds_in(name) or 0 for name in run.files), default=0)
    is_followed = any(is_lineage_name(name) and (seconds_in(name) or 0) > last for name in names)
    since = int(run.earlier[-1].updated or 0) if run.earlier else 0
    until = run.updated if is_followed and run.updated else math.inf

    def belongs_to_run(name: str) -> bool:
        writer = run_id_in(name)
        return writer == run.id if writer else since <= (seconds_in(name) or 0) <= until

    return in_order(name for name in names if is_curves_name(name) and belongs_to_run(name))


@overload
def read_curves(run: Run | StrPath, *, times: Literal[False] = False) -> Curves: ...
@overload
def read_curves(run: Run | StrPath, *, times: Literal[True]) -> TimedCurves: ...
def read_curves(run: Run | StrPath, *, times: bool = False) -> Curves | TimedCurves:
    """Reads the curves of a local run or its folder: `loss`, `learning_rate`, each metric and each scalar.

    Returns (step, value) pairs by the curve's name, or with `times` (step, value, Unix seconds).
    Curves named `system.*` are the job's resources, and their steps are seconds since the run started.
    """
    series = read_series(run if isinstance(run, Run) else read_run(run)).items()
    if times:
        return {
            tag: list(zip(curve.steps, map(shortest_float32, curve.values), curve.times))
            for tag, curve in series
        }
    return {tag: list(zip(curve.steps, map(shortest_float32, curve.values))) for tag, curve in series}


def is_system_curve(tag: str) -> bool:
    """Tells whether a curve is of the job's resources, whose steps are seconds since the run started."""
    return tag.startswith("system.")


def read_series(
    run: Run, *, not_finite: bool = False, on_damage: Callable[[str], None] | None = None
) -> dict[str, Series]:
    """Reads a run's curves by columns. Of two curves of one name, ours wins over another writer's.

    Our curves have their NaN and infinite points only with `not_finite`. Damage is logged, or else passed to
    `on_damage`, which also hears of an empty file that a run has left behind.
    """
    ours: dict[str, Series] = {}
    others: dict[str, Series] = {}
    for name in curve_files(run, os.listdir(run.folder)):
        path = os.path.join(run.folder, name)
        if os.path.isfile(path) and os.path.getsize(path):
            try:
                read_curve_file(path, ours if run_id_in(name) else others, not_finite=not_finite)
            except (OSError, DamageError, DecodeError) as error:
                if on_damage:
                    on_damage(f"{name}: {error}; kept the points before it")
                else:
                    _logger.warning("%s: %s; kept the points before it", path, error)
        elif on_damage and run_id_in(name) and run.status is not Status.RUNNING:
            on_damage(f"{name}: the file is empty")
    if "loss/auto" in others:  # SummaryCollector's name for it.
        others.setdefault("loss", others["loss/auto"])
    return {tag: curve for tag, curve in {**others, **ours}.items() if curve.steps}


def read_curve_file(path: str, curves: dict[str, Series], *, not_finite: bool = False) -> None:
    """Adds to `curves`. In our files a step's last value counts, and a restart drops later steps."""
    is_ours = run_id_in(os.path.basename(path)) is not None
    by_tag: dict[bytes, Series] = {}
    # Mapped, because another writer's file may hold gigabytes of images between its scalars.
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for body in bodies(content):
            event = CurveEvent.FromString(body)
            step, wall_time = event.step, event.wall_time
            if is_ours and event.version:
                for name in itertools.filterfalse(is_system_curve, curves):
                    curves[name].cut_after(step)
            values = event.summary.value
            for value in (*values, *event.not_finite) if not_finite and event.not_finite else values:
                if value.HasField("scalar_value"):
                    if (tag := value.tag) not in by_tag:
                        by_tag[tag] = curves.setdefault(from_wire(tag), Series([], [], []))
                    curve = by_tag[tag]
                    if is_ours and curve.steps and curve.steps[-1] == step:
                        curve.cut_after(step - 1)
                    curve.steps.append(step)
                    curve.values.append(value.scalar_value)
                    curve.times.append(wall_time)


def encode_restart(time: float, step: int) -> bytes:
    """Returns the first record of a resumed attempt's file, which makes readers drop later steps."""
    return frame(CurveEvent(wall_time=time, step=step, version=b"MindSpore.Event:1").SerializeToString())


def append_records(path: Path, records: bytes) -> None:
    """Appends all the records or none. Raises `OSError` if the disk is full."""
    make_folders(path.parent)
    with open(path, "ab", buffering=0) as file:
        start = file.tell()
        if not start:
            follow_first_umask(path)
        if file.write(records) != len(records):
            file.truncate(start)  # Half a record would hide all later ones, once the disk has room again.
            raise OSError("the disk is full")
