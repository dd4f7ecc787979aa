"""JSON that every parser accepts: NaN and the infinities are the strings that JavaScript would print."""

from __future__ import annotations

import dataclasses
import enum
import json
import math
import re
from pathlib import PurePath
from typing import Any


def strict(value: Any) -> Any:
    """Plain values, from paths, enumerations and dataclasses too."""
    kind = type(value)
    if kind is float:
        return value if math.isfinite(value) else json.dumps(value)
    if kind is dict:
        return {key: strict(member) for key, member in value.items()}
    if kind is list or kind is tuple:
        return [strict(member) for member in value]
    if value is None or kind is str or kind is int or kind is bool:
        return value
    if isinstance(value, (PurePath, enum.Enum)):
        return str(value)
    return {field.name: strict(getattr(value, field.name)) for field in dataclasses.fields(value)}


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
# What `json` leaves as it is, though a terminal would obey it or UTF-8 cannot hold it.
_ACTIVE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def dumps(value: Any, *, indent: int | None = None) -> str:
    try:
        text = json.dumps(strict(value), ensure_ascii=False, indent=indent) if indent else _encode(value)
    except (ValueError, TypeError):
        text = _encode(strict(value))
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
