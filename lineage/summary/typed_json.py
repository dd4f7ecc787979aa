"""The dataclasses of a run to JSON and back, checked against their annotations.

Fields at their default are left out, and unknown keys are ignored, so that later versions may add fields.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import json
import typing
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any, TypeVar

from lineage.run import Stage
from lineage.summary.records import DamageError
from lineage.values import MAX_DEPTH

T = TypeVar("T")
MAX_STAGES_DEEP = 100
_Check = Callable[[Any], Any]


def stored_fields(value: Any, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
    held = value.__dict__
    return {
        name: member
        for name, default in _defaults(value.__class__, without)
        if (member := held[name]) is not default and (default is None or member != default)
    }


@functools.cache
def _defaults(kind: Any, without: tuple[str, ...]) -> list[tuple[str, Any]]:
    return [
        (
            field.name,
            field.default if field.default_factory is dataclasses.MISSING else field.default_factory(),
        )
        for field in dataclasses.fields(kind)
        if field.compare and field.name not in without
    ]


def _jsonable(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else stored_fields(value)


_encode = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), check_circular=False, default=_jsonable
).encode
_scan = json.JSONDecoder().raw_decode
_set = object.__setattr__


def dump(value: Any) -> bytes:
    return _encode(value).encode("utf-8", "replace")


def parse(text: bytes) -> Any:
    """JSON whose strings are all valid Unicode."""
    try:
        string = text.decode().strip(" \t\r\n")
        value, end = _scan(string)  # Without the two regular expressions of `decode`.
        if end < len(string):
            raise ValueError(f"extra data at character {end}")
        may_hold_surrogates = b"\\" in text and (b"\\ud" in text or b"\\uD" in text)
        return json.loads(dump(value).decode()) if may_hold_surrogates else value
    except RecursionError:
        raise DamageError("its JSON is nested past the limit") from None
    except ValueError as error:
        raise DamageError(f"it holds invalid JSON ({error})") from None


def build(kind: type[T], fields: Any) -> T:
    """A dataclass from parsed JSON. Raises DamageError if a value is not of its field's type."""
    try:
        built: T = _builder(kind)(fields)  # type: ignore[arg-type]
    except RecursionError:
        raise DamageError("it is nested past the limit") from None
    except (ValueError, OverflowError) as error:
        raise DamageError(f"it holds a value out of range ({error})") from None
    return built


def amended(value: T, **changes: Any) -> T:
    """`dataclasses.replace` at a tenth of its cost, for the paths that every run takes."""
    made = object.__new__(type(value))
    _set(made, "__dict__", value.__dict__ | changes)
    return made


def check_values(values: Any, depth: int = 1) -> Any:
    """The same dict, if it is nested no deeper than our writers nest."""
    if depth > MAX_DEPTH:
        raise DamageError(f"it holds a value nested past the limit of {MAX_DEPTH}")
    for value in values if depth > 1 and type(values) is list else _expect(dict, values).values():
        if type(value) is dict or type(value) is list:
            check_values(value, depth + 1)
    return values


def depth_of(stage: Stage) -> int:
    depth, level = 0, [stage]
    while level:
        depth, level = depth + 1, [child for each in level for child in each.children]
    return depth


@functools.cache
def _builder(kind: Any) -> _Check:
    fields = dataclasses.fields(kind)
    required = {field.name for field in fields if field.default is field.default_factory}
    template = {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}
    factories = [field.name for field in fields if field.default_factory is dict]
    hints = typing.get_type_hints(kind)
    stored = {field.name: _without_none(hints[field.name]) for field in fields if field.compare}
    checks: dict[str, _Check] = {}

    # Filling __dict__ takes a fifth of the time of a frozen __init__, which shows over 100,000 runs.
    def build_one(given: Any) -> Any:
        made, held = object.__new__(kind), template.copy()
        _set(made, "__dict__", held)
        for name, value in (given if type(given) is dict else _expect(dict, given)).items():
            expected = stored.get(name)
            if type(value) is expected:
                held[name] = value
            elif expected is not None and value is not None:
                check = checks.get(name) or checks.setdefault(name, _check_for(expected))
                held[name] = check(value)
        for name in factories:
            held.setdefault(name, {})
        if required and not required <= held.keys():
            raise DamageError(f"its {kind.__name__} lacks {', '.join(sorted(required - held.keys()))}")
        if kind is Stage and depth_of(made) > MAX_STAGES_DEEP:
            raise DamageError(f"its pipeline is nested past the limit of {MAX_STAGES_DEEP} stages")
        return made

    return build_one


def _without_none(hint: Any) -> Any:
    return typing.get_args(hint)[0] if typing.get_origin(hint) is typing.Union else hint


def _check_for(hint: Any) -> _Check:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is tuple:
        # Python 3.9 and 3.10 leave a quoted name inside tuple[...] unresolved.
        item = Stage if arguments[0] == "Stage" else arguments[0]
        if item is str:
            return _texts
        check = _check_for(item)
        return lambda items: tuple(map(check, _expect(list, items)))
    if origin is Mapping:
        return check_values if arguments[1] is Any else _check_texts
    if dataclasses.is_dataclass(hint):
        return _builder(hint)  # type: ignore[arg-type]
    if issubclass(hint, enum.Enum):
        return lambda value: hint._value2member_map_.get(_expect(str, value), hint.UNKNOWN)
    if hint is float:
        return lambda value: float(_expect(int, value))
    return functools.partial(_expect, hint)


def _check_texts(texts: Any) -> Any:
    _texts(list(_expect(dict, texts).values()))
    return texts


def _texts(items: Any) -> tuple[str, ...]:
    try:
        "".join(items if type(items) is list else _expect(list, items))  # The quickest test of every type.
    except TypeError:
        raise DamageError("it holds something else where text belongs") from None
    return _shared(tuple(items))


@functools.lru_cache(maxsize=16)
def _shared(texts: tuple[str, ...]) -> tuple[str, ...]:
    """A run lists its last weights three times, and they are most of its memory."""
    return texts


def _expect(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise DamageError(f"it holds a {type(value).__name__} where a {kind.__name__} belongs")
    return value
