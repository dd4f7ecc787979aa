"""Curves: the scalars in a run's `_MS` files, which MindInsight plots."""

from __future__ import annotations

import logging
import math
import mmap
import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from google.protobuf.message import DecodeError

from lineage.disk import StrPath
from lineage.run import Run
from lineage.summary.graph import fits_float32
from lineage.summary.names import in_order, is_curves_name, is_lineage_name, run_id_in, seconds_in
from lineage.summary.reader import read_run
from lineage.summary.records import DamageError, bodies, frame
from lineage.summary.schema import CurveEvent, from_wire, to_wire
from lineage.values import shortest_float32

Curves = dict[str, list[tuple[int, float]]]
_logger = logging.getLogger("lineage")


def encode_point(time: float, step: int, values: Mapping[str, object]) -> bytes:
    """One record to append, or nothing. Only finite numbers can be plotted."""
    event = CurveEvent(wall_time=time, step=step)
    for tag, value in values.items():
        if isinstance(value, (int, float)) and fits_float32(value):
            event.summary.value.add(tag=to_wire(tag), scalar_value=float(value))
    return frame(event.SerializeToString()) if event.summary.value else b""


def curve_files(run: Run, names: Collection[str]) -> list[str]:
    """Which of a folder's files hold this training's curves, oldest first.

    They are those with its id, and those that another writer began since the training before it ended.
    """
    last = max((seconds_in(name) or 0 for name in run.files), default=0)
    is_followed = any(is_lineage_name(name) and (seconds_in(name) or 0) > last for name in names)
    since = int(run.earlier[-1].updated or 0) if run.earlier else 0
    until = run.updated if is_followed and run.updated else math.inf

    def is_its(name: str) -> bool:
        writer = run_id_in(name)
        return writer == run.id if writer else since <= (seconds_in(name) or 0) <= until

    return in_order(name for name in names if is_curves_name(name) and is_its(name))


def read_curves(run: Run | StrPath) -> Curves:
    """Of a local run or its folder: (step, value) pairs for `loss`, `learning_rate` and each metric."""
    run = run if isinstance(run, Run) else read_run(run)
    ours: Curves = {}
    others: Curves = {}
    for name in curve_files(run, os.listdir(run.folder)):
        path = os.path.join(run.folder, name)
        if os.path.isfile(path) and os.path.getsize(path):
            try:
                _read_file(path, ours if run_id_in(name) else others)
            except (OSError, DamageError, DecodeError) as error:
                _logger.warning("%s: %s; kept the points before it", path, error)
    return {**others, **ours}


def _read_file(path: str, curves: Curves) -> None:
    # Mapped, because another writer's file may hold gigabytes of images between its scalars.
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for body in bodies(content):
            event = CurveEvent.FromString(body)
            for value in event.summary.value:
                if value.HasField("scalar_value"):
                    point = event.step, shortest_float32(value.scalar_value)
                    curves.setdefault(from_wire(value.tag), []).append(point)


class CurveFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._last_steps: dict[str, int] = {}

    def add(self, step: int, values: Mapping[str, object]) -> None:
        """A tag keeps its first value for a step."""
        fresh = {tag: value for tag, value in values.items() if self._last_steps.get(tag) != step}
        record = encode_point(time.time(), step, fresh)
        if not record:
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with open(self._path, "ab", buffering=0) as file:
            start = file.tell()
            if file.write(record) != len(record):
                file.truncate(start)  # Half a record would hide all later ones, once the disk has room again.
                raise OSError("the disk is full")
        self._last_steps.update((tag, step) for tag, value in fresh.items() if value is not None)
