"""The dataclasses of a run to JSON and back, checked against their annotations.

Fields at their default are left out, and unknown keys are ignored, so that later versions may add fields.
"""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import Any, TypeVar

import msgspec

from lineage.run import Layer, Stage
from lineage.summary.records import DamageError
from lineage.values import MAX_DEPTH

MAX_STAGES_DEEP = 100
_Entry = TypeVar("_Entry")


def stored_fields(value: Any, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """Returns the fields of a dataclass that are compared and differ from their defaults."""
    return {
        name: member
        for name, default in _field_defaults(value.__class__, without)
        if (member := getattr(value, name)) is not default and (default is None or member != default)
    }


@functools.cache
def _field_defaults(kind: Any, without: tuple[str, ...]) -> list[tuple[str, Any]]:
    """Returns the name and the default of each stored field of a dataclass."""
    return [
        (each.name, each.default if each.default_factory is dataclasses.MISSING else each.default_factory())
        for each in dataclasses.fields(kind)
        if each.compare and each.name not in without
    ]


def _path_or_dataclass_to_json(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else stored_fields(value)


_encode = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), check_circular=False, default=_path_or_dataclass_to_json
).encode


def dump(value: Any) -> bytes:
    """Encodes a value, with any dataclasses and paths in it, as compact JSON."""
    return _encode(value).encode("utf-8", "replace")


def load(kind: Any, text: bytes) -> Any:
    """Decodes JSON as `kind`. Raises `DamageError` for bad JSON, or a value of the wrong type.

    Read a dataclass from here by its attributes: `vars` lacks the fields that are at their default.
    """
    try:
        try:
            return _cached_json_decoder(kind)(text)
        except msgspec.DecodeError:
            # msgspec refuses bare NaN and halves of surrogate pairs. `dump` replaces the halves.
            return msgspec.convert(json.loads(dump(json.loads(text.decode()))), kind)
    except RecursionError:
        raise DamageError("its JSON is nested past the limit") from None
    except msgspec.ValidationError as error:
        raise DamageError(f"it holds a wrong value ({error})".replace("`", "")) from None
    except (ValueError, OverflowError) as error:
        raise DamageError(f"it holds invalid JSON ({error})") from None


def parse(text: bytes) -> Any:
    """Decodes JSON of any shape. Raises `DamageError` for bad JSON."""
    return load(Any, text)


@functools.cache
def _cached_json_decoder(kind: Any) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(kind).decode


def dump_entries(entries: Iterable[Any]) -> bytes:
    """Encodes a side file: a list of dataclasses, under a key that marks the file as ours."""
    return dump({"mindlineage": list(entries)})


def load_entries(kind: type[_Entry], content: bytes) -> list[_Entry]:
    """Decodes a side file whose entries are of that dataclass. Raises `DamageError`."""
    entries: list[_Entry] = load(_side_file_struct(kind), content).mindlineage  # type: ignore[arg-type]
    return entries


@functools.cache
def _side_file_struct(kind: Any) -> Any:
    return msgspec.defstruct("SideFile", [("mindlineage", list[kind])])


def check_values(values: Any, depth: int = 1) -> Any:
    """Returns the dict. Raises `DamageError` if it is none, or is nested deeper than our writers nest."""
    if depth > MAX_DEPTH:
        raise DamageError(f"it holds a value nested past the limit of {MAX_DEPTH}")
    if depth == 1 and type(values) is not dict:
        raise DamageError(f"it holds a {type(values).__name__} where a dict belongs")
    for value in values if type(values) is list else values.values():
        if type(value) is dict or type(value) is list:
            check_values(value, depth + 1)
    return values


def check_pipeline(pipeline: Stage | None) -> None:
    """Raises `DamageError` if the stages or their parameters are nested too deeply."""
    if pipeline:
        if depth_of(pipeline) > MAX_STAGES_DEEP:
            raise DamageError(f"its pipeline is nested past the limit of {MAX_STAGES_DEEP} stages")
        for stage in pipeline.walk():
            for holder in (stage, stage.sampler or stage, *stage.operations):
                check_values(holder.params)


def check_layers(layers: tuple[Layer, ...], depth: int = 1) -> None:
    """Raises `DamageError` if the layers or their arguments are nested too deeply."""
    if depth > MAX_STAGES_DEEP:
        raise DamageError(f"its layers are nested past the limit of {MAX_STAGES_DEEP}")
    for layer in layers:
        check_values(layer.settings)
        if layer.children:
            check_layers(layer.children, depth + 1)


def depth_of(root: Any) -> int:
    """Counts the levels of a tree whose nodes have `children`."""
    depth, level = 0, [root]
    while level:
        depth, level = depth + 1, [child for each in level for child in each.children]
    return depth
