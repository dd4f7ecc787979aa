"""The JSON of `ls` and `show`. Its keys are public, and stay.

Every parser accepts it: NaN and the infinities are the strings that JavaScript would print.
"""

from __future__ import annotations

import json
import re
from dataclasses import fields
from typing import Any

from lineage.query.table.fields import LISTED_KEYS
from lineage.query.table.rows import row_of
from lineage.run import Run
from lineage.values import json_safe

Document = dict[str, Any]


def run_document(run: Run) -> Document:
    """Returns a run for JSON: the keys that `ls` lists, and then the whole record."""
    row = {**row_of(run), "metrics": run.metrics, "user": run.user}
    record = {
        each.name: getattr(run, each.name) for each in fields(run) if each.name not in ("name", "process")
    }
    listed = {key: row.get(key) for key in (*LISTED_KEYS, "kind", "device_hours", "peak_memory")}
    return {**listed, **dict(sorted(record.items())), "earlier": list(map(run_document, run.earlier))}


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode
# What `json` leaves as it is, though a terminal would obey it or UTF-8 cannot hold it.
_UNSAFE_CHARACTERS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def dumps(value: Any, *, indent: int | None = None) -> str:
    """Encodes a value as strict JSON that is safe to print in a terminal."""
    try:
        text = json.dumps(json_safe(value), ensure_ascii=False, indent=indent) if indent else _encode(value)
    except (ValueError, TypeError):
        text = _encode(json_safe(value))
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNSAFE_CHARACTERS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
