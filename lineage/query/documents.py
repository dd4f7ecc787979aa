"""The JSON of `ls`, `show` and `trace`. Its keys are public, and stay.

Every parser accepts it: NaN and the infinities are the strings that JavaScript would print.
"""

from __future__ import annotations

import dataclasses
import enum
import json
import math
import re
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from lineage.query.fields import LISTED_KEYS
from lineage.query.rows import row_of
from lineage.run import Run

if TYPE_CHECKING:
    from lineage.query.ancestry import Link
    from lineage.query.trace import Match, Trace

Document = dict[str, Any]


def run_document(run: Run) -> Document:
    """What `ls` says of a run, and then the whole record."""
    row = {**row_of(run), "metrics": run.metrics, "user": run.user}
    record = {key: value for key, value in vars(run).items() if key not in ("name", "process")}
    listed = {key: row.get(key) for key in LISTED_KEYS}
    return {**listed, **dict(sorted(record.items())), "earlier": list(map(run_document, run.earlier))}


def trace_document(trace: Trace) -> Document:
    return {
        "checkpoint": trace.checkpoint,
        "digest": trace.digest,
        "writers": list(map(_match, trace.writers)),
        "relatives": list(map(_match, trace.relatives)),
        "ancestors": [_link(link, link.parent, child=link.child.name) for link in trace.ancestors],
        "descendants": [
            _link(link, link.child, parent=link.parent and link.parent.name) for link in trace.descendants
        ],
    }


def _match(match: Match) -> Document:
    evidence = {key: getattr(match, key) for key in ("by", "matched", "total")}
    return {**_member(match.run), "checkpoints": [each.path for each in match.checkpoints], **evidence}


def _link(link: Link, member: Run | None, **other_end: object) -> Document:
    evidence = {
        key: getattr(link, key) for key in ("matched", "total", "trained", "named", "tied", "certain")
    }
    return {
        **_member(member),
        **other_end,
        "checkpoints": [each.path for each in link.checkpoints],
        **evidence,
    }


def _member(run: Run | None) -> Document:
    run = run or Run()
    return {
        "run": run.name or None,
        "id": run.id,
        "status": run.status,
        "started": run.started,
        "metrics": run.metrics,
        "data": run.training.dataset.sources if run.training else (),
        "code": run.code,
    }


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
