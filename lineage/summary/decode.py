"""The bytes of one lineage file, ours or another writer's, as a run."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from lineage.run import Code, Environment, Evaluation, Run, Stage, Training
from lineage.summary.encode import FORMAT
from lineage.summary.events import read_event
from lineage.summary.records import DamageError, bodies
from lineage.summary.schema import ExtensionOnly, LineageEvent
from lineage.summary.typed_json import amended, build, check_values, parse

_SHARED = {b"pipeline": Stage, b"code": Code, b"environment": Environment}
_MAX_CACHED_BYTES = 1 << 16


@dataclass(frozen=True)
class Decoded:
    run: Run | None
    """What the whole records hold. None if there are none."""
    ours: bool = False
    joins: str | None = None
    damage: str | None = None


def decode_run(content: bytes) -> Decoded:
    """Never raises: reading stops at the first damage, and keeps what came before."""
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
    return Decoded(_assemble(parts) if count else None, "run" in parts, parts.get("joins"), damage)


def _read_record(body: bytes, parts: dict[str, Any], number: int) -> None:
    try:
        extension = b"" if "newer" in parts else ExtensionOnly.FromString(body).extension
        name, _, text = extension.partition(b":")
        if name == b"run" and number == 1:
            _read_header(parse(text), parts)
        elif extension and "run" in parts:
            _read_part(name, text, parts)
        else:
            read_event(LineageEvent.FromString(body), parts)
    except (DecodeError, RecursionError):
        raise DamageError(f"record {number} is no lineage event, or is nested past the limit") from None
    except DamageError as error:
        raise DamageError(f"record {number} cannot be used: {error}") from None


def _read_header(header: Any, parts: dict[str, Any]) -> None:
    if type(header) is not dict or type(header.get("format")) is not int:
        raise DamageError("it names no format version")
    if header["format"] > FORMAT:
        parts["newer"] = (
            f"format {header['format']} is newer than this version reads, "
            "so only what MindInsight shows was read; upgrade mindlineage"
        )
        return
    records, joins = header.get("records"), header.get("joins")
    if type(records) is not int or not isinstance(joins, (str, type(None))):
        raise DamageError("its header is malformed")
    parts.update(run=build(Run, header), records=records, joins=joins)


def _read_part(name: bytes, text: bytes, parts: dict[str, Any]) -> None:
    """A part of an unknown name is a later version's addition."""
    if name == b"training":
        parts["training"] = build(Training, parse(text))
    elif name == b"evaluations":
        parts["evaluations"] = _evaluations(parse(text))
    elif name == b"user":
        parts["user"] = _user_values(parse(text))
    elif name in _SHARED:
        read = _shared_part if len(text) < _MAX_CACHED_BYTES else _shared_part.__wrapped__
        parts[name.decode()] = read(name, text)


@functools.lru_cache(maxsize=512)
def _shared_part(name: bytes, text: bytes) -> Any:
    return build(_SHARED[name], parse(text))


def _evaluations(entries: Any) -> list[Evaluation]:
    if type(entries) is not list:
        raise DamageError("its evaluations are no list")
    evaluations: list[Evaluation] = []
    for entry in entries:
        evaluation = build(Evaluation, entry)
        if evaluations and "dataset" not in entry:
            evaluation = amended(evaluation, dataset=evaluations[-1].dataset)
        evaluations.append(evaluation)
    return evaluations


def _user_values(part: Any) -> dict[str, Any]:
    try:
        values: dict[str, Any] = check_values(part["values"])
        for *parents, last in part.get("paths", ()):
            holder = functools.reduce(lambda value, key: value[key], parents, values)
            holder[last] = Path(holder[last])
    except (LookupError, TypeError, ValueError):
        raise DamageError("its user values are malformed") from None
    return values


def _assemble(parts: dict[str, Any]) -> Run:
    training = parts.get("training")
    if "pipeline" in parts:
        training = training or Training()
        training = amended(training, dataset=amended(training.dataset, pipeline=parts["pipeline"]))
    run: Run = amended(
        parts.get("run") or Run(updated=parts.get("updated")),
        training=training,
        evaluations=tuple(parts.get("evaluations", ())),
        user=parts.get("user", {}),
        code=parts.get("code"),
        environment=parts.get("environment"),
    )
    return run
