"""A run as the bytes of one lineage file.

Each record holds one of MindInsight's events and, in a field that it ignores, the same part of the run as
`<part>:<JSON>`. So the whole records of a torn file still make sense.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from lineage.errors import LineageError
from lineage.run import Checkpoint, Run, Stage, Values
from lineage.summary import events
from lineage.summary.identity_cache import cached_by_identity
from lineage.summary.records import MAX_RECORD_BYTES, frame
from lineage.summary.schema import LineageEvent
from lineage.summary.typed_json import MAX_STAGES_DEEP, depth_of, dump, stored_fields

FORMAT = 1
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
    shared = {"layers": training and training.layers, "code": run.code, "environment": run.environment}
    yield from (_extension_part(value, name) for name, value in shared.items() if value)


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
    # MindInsight would list a step's metrics as a model's, or put them in place of a training's.
    return _part(LineageEvent() if run.is_step else events.evaluation_event(run), b"evaluations", entries)


def _paths_in(value: Any, location: tuple[str | int, ...]) -> Iterator[tuple[str | int, ...]]:
    for key, member in enumerate(value) if isinstance(value, list) else value.items():
        if isinstance(member, (dict, list)):
            yield from _paths_in(member, (*location, key))
        elif isinstance(member, PurePath):
            yield (*location, key)


@cached_by_identity
def _pipeline_part(pipeline: Stage) -> bytes:
    if depth_of(pipeline) > MAX_STAGES_DEEP:
        raise LineageError(f"the pipeline is nested past the limit of {MAX_STAGES_DEEP} stages")
    return _part(events.graph_event(pipeline), b"pipeline", pipeline)


@cached_by_identity
def _user_part(values: Values) -> bytes:
    paths = list(_paths_in(values, ()))
    return _part(
        events.user_event(values),
        b"user",
        {"values": values, "paths": paths} if paths else {"values": values},
    )


@cached_by_identity
def _extension_part(value: object, name: str) -> bytes:
    """A part for which MindInsight has no event."""
    return _part(LineageEvent(), name.encode(), value)
