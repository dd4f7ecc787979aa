"""Decoding one lineage file, ours or another writer's, into a run."""

from __future__ import annotations

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple, Optional

import msgspec
from google.protobuf.message import DecodeError

from lineage.run import (
    Checkpoint,
    Code,
    Dataset,
    Environment,
    Evaluation,
    Layer,
    Run,
    Stage,
    Status,
    Training,
)
from lineage.summary.encode import FORMAT, IN_OTHER_RECORDS
from lineage.summary.events import read_event
from lineage.summary.records import DamageError, bodies
from lineage.summary.schema import ExtensionOnly, LineageEvent
from lineage.summary.typed_json import check_layers, check_pipeline, check_values, load, parse

_SHARED = {b"pipeline": Stage, b"layers": tuple[Layer, ...], b"code": Code, b"environment": Environment}
_USUAL_START = b'{"format":%d,' % FORMAT
_EVALUATIONS = list[Evaluation]
_MAX_CACHED_BYTES = 1 << 16
_STATUSES = {status.value: status for status in Status}
_RUN_DEFAULTS = vars(Run())

# What the `run` part holds. The status is text, so that one of a later version reads as unknown.
_Header: Any = msgspec.defstruct(
    "_Header",
    [
        ("format", int, 0),
        ("records", int, 0),
        ("joins", Optional[str], None),
        ("status", str, ""),
        *(
            (field.name, field.type, _RUN_DEFAULTS[field.name])
            for field in dataclasses.fields(Run)
            if field.compare and field.name not in ("status", *IN_OTHER_RECORDS)
        ),
    ],
)


class Decoded(NamedTuple):
    run: Run | None
    """What the whole records hold. None if there are none."""
    ours: bool = False
    joins: str | None = None
    damage: str | None = None
    checkpoints: tuple[Checkpoint, ...] = ()
    """Checkpoints to add to the training whose id is `joins`."""


def decode_run(content: bytes, **unstored: Any) -> Decoded:
    """Decodes a file's bytes. It never raises: it stops at the first damage, and keeps what came before.

    `unstored` are fields that the reader fills in.
    """
    parts: dict[str, Any] = {}
    count, damage = 0, None
    try:
        for body in bodies(content):
            _read_record(body, parts, count + 1)
            count += 1
        if not count:
            damage = "the file is empty"
        elif count < parts.get("records", 0):
            raise DamageError(f"record {count + 1} of {parts['records']} is cut off at byte {len(content)}")
    except DamageError as error:
        damage = f"{error}; kept the {count} before it"
    damage = damage or parts.get("newer")
    run = _build_run(parts, unstored) if count else None
    return Decoded(run, "run" in parts, parts.get("joins"), damage, parts.get("checkpoints", ()))


def _read_record(body: bytes, parts: dict[str, Any], number: int) -> None:
    """Decodes one record into `parts`: our extension if it has one, or else MindInsight's event."""
    try:
        extension = b"" if "newer" in parts else ExtensionOnly.FromString(body).extension
        name, _, text = extension.partition(b":")
        if name == b"run" and number == 1:
            _read_header(text, parts)
        elif extension and "run" in parts:
            _read_part(name, text, parts)
        else:
            read_event(LineageEvent.FromString(body), parts)
    except (DecodeError, RecursionError):
        raise DamageError(f"record {number} is no lineage event, or is nested past the limit") from None
    except DamageError as error:
        raise DamageError(f"record {number} cannot be used: {error}") from None


def _read_header(text: bytes, parts: dict[str, Any]) -> None:
    """Decodes the first record's format version and fields of the run into `parts`."""
    version = FORMAT if text.startswith(_USUAL_START) else load(dict, text).get("format")
    if type(version) is not int:
        raise DamageError("it names no format version")
    if version > FORMAT:
        parts["newer"] = (
            f"format {version} is newer than this version reads, "
            "so only what MindInsight shows was read; upgrade mindlineage"
        )
        return
    header = msgspec.structs.asdict(load(_Header, text))
    del header["format"]
    parts.update(records=header.pop("records"), joins=header.pop("joins"))
    if not parts["records"]:
        raise DamageError("its header is malformed")
    header["status"] = _STATUSES.get(header["status"], Status.UNKNOWN)
    parts["run"] = header


def _read_part(name: bytes, text: bytes, parts: dict[str, Any]) -> None:
    """Decodes one `<part>:<JSON>` extension into `parts`. Unknown parts are a later version's."""
    if name == b"training":
        training = load(Training, text)
        check_values(training.optimizer_settings)
        check_pipeline(training.dataset.pipeline)
        parts["training"] = training
    elif name == b"evaluations":
        parts["evaluations"] = _decode_evaluations(text)
    elif name == b"checkpoints":
        parts["checkpoints"] = load(tuple[Checkpoint, ...], text)
    elif name == b"user":
        parts["user"] = _decode_user_values(parse(text))
    elif name in _SHARED:
        read = _decode_shared_part if len(text) < _MAX_CACHED_BYTES else _decode_shared_part.__wrapped__
        parts[name.decode()] = read(name, text)


@functools.lru_cache(maxsize=512)
def _decode_shared_part(name: bytes, text: bytes) -> Any:
    """Decodes a part that many runs have in common, so that they share one object."""
    part = load(_SHARED[name], text)
    if name == b"pipeline":
        check_pipeline(part)
    elif name == b"layers":
        check_layers(part)
    return part


def _decode_evaluations(text: bytes) -> list[Evaluation]:
    """Decodes the evaluations. One that is stored without a dataset has that of the one before."""
    evaluations: list[Evaluation] = load(_EVALUATIONS, text)
    for index, evaluation in enumerate(evaluations):
        check_values(evaluation.metrics)
        if evaluation.dataset is not Evaluation.dataset:
            check_pipeline(evaluation.dataset.pipeline)
        elif index:
            object.__setattr__(evaluation, "dataset", evaluations[index - 1].dataset)
    return evaluations


def _decode_user_values(part: Any) -> dict[str, Any]:
    try:
        values: dict[str, Any] = check_values(part["values"])
        for *parents, last in part.get("paths", ()):
            holder = functools.reduce(lambda value, key: value[key], parents, values)
            holder[last] = Path(holder[last])
    except (LookupError, TypeError, ValueError):
        raise DamageError("its user values are malformed") from None
    return values


def _build_run(parts: dict[str, Any], unstored: dict[str, Any]) -> Run:
    """Builds the frozen `Run` in place, since its constructors would take as long as decoding it."""
    training = parts.get("training")
    if "pipeline" in parts:
        training = training or Training()
        if training.dataset is Training.dataset:
            object.__setattr__(training, "dataset", Dataset())
        object.__setattr__(training.dataset, "pipeline", parts["pipeline"])
    if training and "layers" in parts:
        object.__setattr__(training, "layers", parts["layers"])
    run = object.__new__(Run)
    fields = vars(run)
    fields.update(_RUN_DEFAULTS)
    fields.update(
        parts.get("run") or {"updated": parts.get("updated")},
        training=training,
        evaluations=tuple(parts.get("evaluations", ())),
        user=parts.get("user", {}),
        code=parts.get("code"),
        environment=parts.get("environment"),
    )
    fields.update(unstored)
    return run
