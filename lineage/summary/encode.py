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
    run: Run,
    *,
    joins: str | None = None,
    checkpoints: tuple[Checkpoint, ...] = (),
    min_size: int = 0,
    max_padding: int = MAX_RECORD_BYTES,
) -> bytes:
    """Encodes a run, always to the same bytes. Its values must be plain, as `lineage.values` makes them.

    A run without a training may belong to one in another file: `joins` is that training's id, and
    `checkpoints` are added to it. The file is padded to `min_size`, unless that takes over `max_padding`.
    """
    parts = list(_encode_parts(run, checkpoints))
    header: dict[str, Any] = {"format": FORMAT, "records": 1 + len(parts)}
    if joins:
        header["joins"] = joins
    header.update(stored_fields(run, without=IN_OTHER_RECORDS))
    first = _encode_part(LineageEvent(version=b"MindSpore.Event:1"), b"run", header)
    # Serialised messages merge when they are joined, which lets the parts be cached without their time.
    time = LineageEvent(wall_time=run.updated or 0.0).SerializeToString()
    rest = b"".join([frame(time + part) for part in parts])
    head = frame(time + first)
    if 0 < (missing := min_size - len(head) - len(rest)) <= max_padding:
        padding = LineageEvent(padding=b" " * missing)
        head = frame(time + first + padding.SerializeToString())
    if len(head) + len(rest) > MAX_RECORD_BYTES:
        raise LineageError(f"the run takes over {MAX_RECORD_BYTES >> 20} MiB: record fewer or smaller values")
    return head + rest


def _encode_parts(run: Run, checkpoints: tuple[Checkpoint, ...]) -> Iterator[bytes]:
    """Yields the body of each record after the header: training, evaluations, pipeline and so on."""
    if training := run.training:
        fields = stored_fields(training, without=("dataset", "layers"))
        fields["dataset"] = stored_fields(training.dataset, without=("pipeline",))
        yield _encode_part(events.train_event(training), b"training", fields)
    if checkpoints:
        yield _encode_part(LineageEvent(), b"checkpoints", checkpoints)
    if run.evaluations:
        yield _encode_evaluations(run)
    if run.user:
        yield _encode_user_values(run.user)
    if training and training.dataset.pipeline:
        yield _encode_pipeline(training.dataset.pipeline)
    shared = {"layers": training and training.layers, "code": run.code, "environment": run.environment}
    yield from (_encode_without_event(value, name) for name, value in shared.items() if value)


def _encode_part(event: Any, name: bytes, value: Any) -> bytes:
    """Serialises the event with `<name>:<JSON of value>` in its extension field."""
    event.extension = b"%b:%b" % (name, dump(value))
    body: bytes = event.SerializeToString()
    return body


def _encode_evaluations(run: Run) -> bytes:
    """Encodes the evaluations, each with its dataset only if that differs from the one before."""
    entries, previous = [], None
    for evaluation in run.evaluations:
        entries.append(stored_fields(evaluation, without=("dataset",)))
        dataset = evaluation.dataset
        if dataset is not previous and (previous is None or dump(dataset) != dump(previous)):
            entries[-1]["dataset"] = dataset
        previous = dataset
    # MindInsight would list a step's metrics as a model's, or put them in place of a training's.
    event = LineageEvent() if run.is_step else events.evaluation_event(run)
    return _encode_part(event, b"evaluations", entries)


def _path_locations(value: Any, location: tuple[str | int, ...]) -> Iterator[tuple[str | int, ...]]:
    """Yields the keys and indices that lead to each `Path` in a nested value."""
    for key, member in enumerate(value) if isinstance(value, list) else value.items():
        if isinstance(member, (dict, list)):
            yield from _path_locations(member, (*location, key))
        elif isinstance(member, PurePath):
            yield (*location, key)


@cached_by_identity
def _encode_pipeline(pipeline: Stage) -> bytes:
    if depth_of(pipeline) > MAX_STAGES_DEEP:
        raise LineageError(f"the pipeline is nested past the limit of {MAX_STAGES_DEEP} stages")
    return _encode_part(events.graph_event(pipeline), b"pipeline", pipeline)


@cached_by_identity
def _encode_user_values(values: Values) -> bytes:
    paths = list(_path_locations(values, ()))
    part = {"values": values, "paths": paths} if paths else {"values": values}
    return _encode_part(events.user_event(values), b"user", part)


@cached_by_identity
def _encode_without_event(value: object, name: str) -> bytes:
    """Encodes a part for which MindInsight has no event."""
    return _encode_part(LineageEvent(), name.encode(), value)
