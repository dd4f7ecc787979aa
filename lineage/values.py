"""Turning whatever users hand us into the few types that a run holds."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import enum
import hashlib
import io
import json
import logging
import math
import numbers
import os
import re
import struct
import types
from collections.abc import Callable, Collection, Mapping, Set
from pathlib import Path, PurePath
from typing import Any

from lineage.errors import LineageError, mark_as_users
from lineage.settings_objects import is_list, is_nested_settings, is_record, items_of, members_of

MAX_DEPTH = 32
MAX_ITEMS = 1000
_MAX_NUMBERS = 8  # Such as an image's mean, or a few classes' weights.
_MAX_TEXT = 100_000
_MAX_INTEGER_BITS = 1000  # Still fits a double, and Python refuses to print much longer integers.
_FLOAT32 = struct.Struct("f")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def plain_mapping(values: object, what: str, *, paths: bool = False) -> dict[str, Any]:
    """Copy a dict or a config object into plain types, as `plain` does. Raise `LineageError` for all else."""
    members = members_of(values)
    if members is None:
        raise LineageError(
            f"{what} must be a dict, or an object that holds named values, not {type(values).__name__}"
        )
    if not members and not is_record(values) and getattr(values, "__dict__", None):
        message = "%s has no public attributes, so nothing of this %s is recorded; give a dict instead"
        logging.getLogger("lineage").warning(message, what, type(values).__name__)
    return _Copier(paths).mapping(members, (values,))


def plain(value: Any, *, paths: bool = False) -> Any:
    """Copy a value into plain types. What is too deep, too long or of no known kind becomes a description.

    `paths` is for hyperparameters: paths stay paths, and an array is described unless it is a few numbers.
    """
    return _Copier(paths).value(value, ())


class _Copier:
    def __init__(self, paths: bool) -> None:
        self._paths = paths
        self._objects_left = MAX_ITEMS  # Objects that refer to each other can be walked in countless ways.

    def value(self, value: Any, parents: tuple[Any, ...]) -> Any:
        if isinstance(value, enum.Enum):
            return value.name
        if value is None or isinstance(value, (bool, int, float, str)):
            return _plain_scalar(value)
        if isinstance(value, os.PathLike):
            text = _plain_scalar(os.fsdecode(value))
            return Path(text) if self._paths else text
        if len(parents) >= MAX_DEPTH - 1 or any(value is each for each in parents):
            return f"<{type(value).__name__} nested too deeply>"
        members = self._members_if_config(value, parents)
        parents = (*parents, value)
        if members is not None:
            return self.mapping(members, parents)
        if is_list(value):
            if len(value) > MAX_ITEMS:
                return f"<{type(value).__name__} of {len(value)} items>"
            items = [self.value(item, parents) for item in items_of(value)]
            return sorted(items, key=repr) if isinstance(value, Set) else items
        if hasattr(type(value), "shape") and hasattr(value, "dtype"):
            if self._is_too_large_to_copy(value):
                return _describe_array(value)
            return self.value(_array_to_list(value), parents)
        return _describe_other_type(value)

    def mapping(self, members: Mapping[Any, Any], parents: tuple[Any, ...]) -> dict[str, Any]:
        return {key: self.value(member, parents) for key, member in _with_text_keys(members).items()}

    def _is_too_large_to_copy(self, array: Any) -> bool:
        """Tell whether an array is recorded as a description, and not by its items."""
        # Reading a tensor that still waits for its initializer would draw from the user's random generator.
        if math.prod(array.shape) > MAX_ITEMS or getattr(array, "has_init", False):
            return True
        is_numeric = getattr(array.dtype, "kind", "f") in "biuf" and not hasattr(array, "index")
        are_few_numbers = is_numeric and math.prod(array.shape) <= _MAX_NUMBERS
        return self._paths and tuple(array.shape) != () and not are_few_numbers

    def _members_if_config(self, value: Any, parents: tuple[Any, ...]) -> Mapping[Any, Any] | None:
        if is_record(value):
            return members_of(value)
        if self._objects_left and is_nested_settings(value, parents):
            self._objects_left -= 1
            members = members_of(value)
            return members if members and len(members) <= MAX_ITEMS else None
        return None


def _plain_scalar(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        text = str.__str__(value)
        text = text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}<{len(text) - _MAX_TEXT} more>"
        return text.encode("utf-8", "replace").decode()
    if isinstance(value, float):
        return float(value)
    return int(value) if value.bit_length() <= _MAX_INTEGER_BITS else hex(value)


def _with_text_keys(members: Mapping[Any, Any]) -> dict[str, Any]:
    """Turn each key into text, and add its type's name where two would then be the same."""
    result: dict[str, Any] = {}
    for key, member in members.items():
        name = _plain_scalar(key if isinstance(key, str) else str(plain(key)))
        while name in result or (not isinstance(key, str) and name in members):
            name += f" ({type(key).__name__})"
        result[name] = member
    return result


def _array_to_list(array: Any) -> Any:
    """Convert numpy values and tensors, which are recognised by their attributes so as to import nothing."""
    array = host_array(array)
    if not hasattr(array, "tolist"):
        return _describe_other_type(array)
    if getattr(array.dtype, "kind", "") in ("m", "M"):
        return array.astype(str).tolist()  # A time in nanoseconds would become a bare number.
    if getattr(array.dtype, "kind", "") == "f" and array.dtype.itemsize != 8:
        array = array.astype(str).astype(float)  # numpy prints the shortest decimal: 0.1, not 0.10000000149.
    return array.tolist()


def _describe_array(array: Any) -> str:
    """Return its type and shape, and a digest if it is small and on the host: a device would have to wait."""
    has_digest = type(array).__module__ == "numpy" and not array.dtype.hasobject and array.size <= MAX_ITEMS
    digest = f", sha256:{hashlib.sha256(array.tobytes()).hexdigest()[:12]}" if has_digest else ""
    return f"<{array.dtype} array of shape {tuple(array.shape)}{digest}>"


def _describe_other_type(value: Any) -> Any:
    if isinstance(value, numbers.Integral):
        return _plain_scalar(int(value))
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, (bytes, bytearray)):
        return _plain_scalar(value.decode("utf-8", "backslashreplace"))
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, (type, types.FunctionType, types.BuiltinFunctionType)):
        return value.__qualname__
    try:
        # The text of a data frame, a dataset or a user's own container shows its rows.
        if isinstance(value, io.IOBase) and hasattr(value, "name"):  # As `argparse.FileType` gives.
            return _plain_scalar(str(value.name))
        if hasattr(type(value), "shape"):
            return f"<{type(value).__name__} of shape {tuple(value.shape)}>"
        if hasattr(type(value), "__len__") and not isinstance(value, collections.UserString):
            return f"<{type(value).__name__}>"
        return _plain_scalar(_ADDRESS.sub("", str(value))[:1000])
    except Exception:  # noqa: BLE001 - a user's __str__, inside their training
        return f"<{type(value).__name__}>"


def mean_of(loss: Any) -> float:
    """Return the mean of a number, an array or a tensor, or of a tuple's first item."""
    while isinstance(loss, (tuple, list)):
        loss = loss[0]
    if not hasattr(loss, "dtype"):
        return float(loss)
    array = host_array(loss)
    mean = float(array.mean(dtype="float64"))
    return shortest_float32(mean) if array.dtype.itemsize < 8 else mean


def host_array(tensor: Any) -> Any:
    """Return a user's tensor as a numpy array. Anything else stays as it is."""
    if not hasattr(tensor, "asnumpy"):
        return tensor
    try:
        return (tensor.astype("float32") if "bfloat" in str(tensor.dtype).lower() else tensor).asnumpy()
    except Exception as error:
        # MindSpore runs operations asynchronously, and raises their error only once, at whoever waits first.
        mark_as_users(error)
        raise


def shortest_float32(value: float) -> float:
    """Return the shortest decimal that is the same float32, so that a stored 0.01 is 0.01 again."""
    if math.isfinite(value) and abs(value) < 3.4e38:
        stored = _FLOAT32.pack(value)
        for digits in range(6, 10):
            short = float(f"{value:.{digits}g}")
            if _FLOAT32.pack(short) == stored:
                return short
    return value


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn nested dicts into `a.b` keys. An empty dict stays a value.

    Where `{"a.b": 1, "a": {"b": 2}}` gives one name twice, the key that holds the dot is quoted.
    """
    if not any(isinstance(value, dict) for value in values.values()):
        return dict(values)
    leaves = list(_leaves_with_key_paths(values, ()))
    flat = {".".join(path): value for path, value in leaves}
    if len(flat) == len(leaves):
        return flat
    return {".".join(map(_quoted_if_dotted, path)): value for path, value in leaves}


def _quoted_if_dotted(key: str) -> str:
    return json.dumps(key, ensure_ascii=False) if "." in key or '"' in key else key


def _leaves_with_key_paths(values: Mapping[str, Any], path: tuple[str, ...]) -> Any:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _leaves_with_key_paths(value, (*path, key))
        else:
            yield (*path, key), value


def json_safe(value: Any, non_finite: Callable[[float], Any] = json.dumps) -> Any:
    """Return a run's value, also a path, an enumeration or a dataclass, as every JSON parser accepts it.

    JSON has no NaN or infinity. `non_finite` gives what stands for one: by default "NaN" or "Infinity".
    """
    kind = type(value)
    if value is None or kind is str or kind is int or kind is bool:
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else non_finite(value)
    if isinstance(value, dict):
        return {key: json_safe(member, non_finite) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return [json_safe(member, non_finite) for member in value]
    if isinstance(value, (PurePath, enum.Enum)):
        return str(value)
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {field.name: json_safe(getattr(value, field.name), non_finite) for field in fields}
    return value


def as_text(value: Any) -> str:
    """Return a plain value as one piece of text: itself if it is text or a path, and JSON otherwise."""
    if isinstance(value, (str, PurePath)):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=str)


def listed(names: Collection[str], most: int = 5) -> str:
    """Return the first names for a message, as in `a, b and 3 more`."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(list(names)[:most]) + more
