"""A run as the bytes of one lineage file.

Each record holds one of MindInsight's events and, in a field that it ignores, the same part of the run as
`<part>:<JSON>`. So the whole records of a torn file still make sense.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any, TypeVar

from lineage.errors import LineageError
from lineage.run import Checkpoint, Code, Environment, Layer, Run, Stage, Values
from lineage.summary import events
from lineage.summary.records import MAX_RECORD_BYTES, frame
from lineage.summary.schema import LineageEvent
from lineage.summary.typed_json import MAX_STAGES_DEEP, depth_of, dump, stored_fields

FORMAT = 1
_T = TypeVar("_T")
IN_OTHER_RECORDS = ("training", "evaluations", "user", "code", "environment")


def encode_run(
    run: Run, *, joins: str | None = None, checkpoints: tuple[Checkpoint, ...] = (), min_size: int = 0
) -> bytes:
    """The same run gives the same bytes. Its values must be plain, as `lineage.values` makes them.

    `joins` is the id of the training, in another file, that a run without a training belongs to, and
    `checkpoints` are more of that training's.
    """
    parts = list(_parts(run, checkpoints))
    header: dict[str, Any] = {"format": FORMAT, "records": 1 + len(parts)}
    if joins:
        header["joins"] = joins
    header.update(stored_fields(run, without=IN_OTHER_RECORDS))
    first = _part(LineageEvent(version=b"MindSpore.Event:1"), b"run", header)
    # Serialised messages merge when they are joined, which lets the parts be cached without their time.
    time = LineageEvent(wall_time=run.updated or 0.0).SerializeToString()
    rest = b"".join([frame(time + part) for part in parts])
    head = frame(time + first)
    if len(head) + len(rest) < min_size:
        padding = LineageEvent(padding=b" " * (min_size - len(head) - len(rest)))
        head = frame(time + first + padding.SerializeToString())
    if len(head) + len(rest) > MAX_RECORD_BYTES:
        raise LineageError(f"the run takes over {MAX_RECORD_BYTES >> 20} MiB: record fewer or smaller values")
    return head + rest


def _parts(run: Run, checkpoints: tuple[Checkpoint, ...]) -> Iterator[bytes]:
    if training := run.training:
        fields = stored_fields(training, without=("dataset", "layers"))
        fields["dataset"] = stored_fields(training.dataset, without=("pipeline",))
        yield _part(events.train_event(training), b"training", fields)
    if checkpoints:
        yield _part(LineageEvent(), b"checkpoints", checkpoints)
    if run.evaluations:
        yield _evaluations_part(run)
    if run.user:
        yield _user_part(run.user)
    if training and training.dataset.pipeline:
        yield _pipeline_part(training.dataset.pipeline)
    if training and training.layers:
        yield _layers_part(training.layers)
    if run.code:
        yield _code_part(run.code)
    if run.environment:
        yield _environment_part(run.environment)


def _part(event: Any, name: bytes, value: Any) -> bytes:
    event.extension = b"%b:%b" % (name, dump(value))
    body: bytes = event.SerializeToString()
    return body


def _evaluations_part(run: Run) -> bytes:
    """A history mostly repeats one dataset, so an entry names its own only where that changes."""
    entries, previous = [], None
    for evaluation in run.evaluations:
        entries.append(stored_fields(evaluation, without=("dataset",)))
        if evaluation.dataset is not previous and (
            previous is None or dump(evaluation.dataset) != dump(previous)
        ):
            entries[-1]["dataset"] = evaluation.dataset
        previous = evaluation.dataset
    return _part(events.evaluation_event(run), b"evaluations", entries)


def _paths_in(value: Any, location: tuple[str | int, ...]) -> Iterator[tuple[str | int, ...]]:
    for key, member in enumerate(value) if isinstance(value, list) else value.items():
        if isinstance(member, (dict, list)):
            yield from _paths_in(member, (*location, key))
        elif isinstance(member, PurePath):
            yield (*location, key)


def _once_per_object(encode: Callable[[_T], bytes]) -> Callable[[_T], bytes]:
    """Snapshots of one training, and the runs of one sweep, repeat the very same objects."""
    known: dict[int, tuple[_T, bytes]] = {}

    @functools.wraps(encode)
    def cached(value: _T) -> bytes:
        entry = known.get(id(value))
        if entry is None:
            if len(known) >= 512:
                known.clear()
            entry = known[id(value)] = value, encode(value)  # Holding the value keeps its id from reuse.
        return entry[1]

    return cached


@_once_per_object
def _pipeline_part(pipeline: Stage) -> bytes:
    if depth_of(pipeline) > MAX_STAGES_DEEP:
        raise LineageError(f"the pipeline is nested past the limit of {MAX_STAGES_DEEP} stages")
    return _part(events.graph_event(pipeline), b"pipeline", pipeline)


@_once_per_object
def _user_part(values: Values) -> bytes:
    paths = list(_paths_in(values, ()))
    return _part(
        events.user_event(values),
        b"user",
        {"values": values, "paths": paths} if paths else {"values": values},
    )


@_once_per_object
def _layers_part(layers: tuple[Layer, ...]) -> bytes:
    return _part(LineageEvent(), b"layers", layers)


@_once_per_object
def _code_part(code: Code) -> bytes:
    return _part(LineageEvent(), b"code", code)


@_once_per_object
def _environment_part(environment: Environment) -> bytes:
    return _part(LineageEvent(), b"environment", environment)
