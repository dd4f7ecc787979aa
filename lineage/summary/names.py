"""The one list of the files that a run has, and the order in which MindInsight applies them."""

from __future__ import annotations

import re
from collections.abc import Iterable

_SECONDS = re.compile(r"summary\.([0-9]+)")
_RANK = re.compile(r"rank_[0-9]+\.json")
_RUN_ID = re.compile(r"summary\.[0-9]+\.0\.-(\w+)\.")
_SIDE_FILE = re.compile(r"lineage-(code-\w+\.zip|console-\w+\.txt|removed-\w+\.json)")
_UPLOADS = re.compile(r"lineage-uploads-\w+\.json")
ANNOTATION = re.compile(r"annotation-([0-9]{19})-[0-9a-f]{12}\.json")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9-]")


def lineage_name(seconds: float, run_id: str, host: str | None) -> str:
    return f"{_event_file_stem(seconds, run_id, host)}_lineage"


def curves_name(seconds: float, run_id: str, host: str | None) -> str:
    return f"{_event_file_stem(seconds, run_id, host)}_MS"


def rank_name(rank: int) -> str:
    return f"rank_{rank}.json"


def uploads_name(tag: str) -> str:
    return f"lineage-uploads-{tag}.json"


def annotation_name_at(nanoseconds: int, tag: str) -> str:
    return f"annotation-{nanoseconds:019}-{tag}.json"


def snapshot_name(run_id: str) -> str:
    return f"lineage-code-{run_id}.zip"


def console_name(run_id: str) -> str:
    return f"lineage-console-{run_id}.txt"


def _event_file_stem(seconds: float, run_id: str, host: str | None) -> str:
    # A SummaryCollector puts the host where we put "-", which no host starts with and which sorts first.
    host = _NOT_IN_A_NAME.sub("-", host or "host")[:63]
    return f"events.out.events.summary.{int(seconds)}.0.-{run_id}.{host}"


def is_lineage_name(name: str) -> bool:
    return name.endswith("_lineage") and _SECONDS.search(name) is not None


def is_curves_name(name: str) -> bool:
    return name.endswith("_MS") and _SECONDS.search(name) is not None


def is_rank_name(name: str) -> bool:
    return _RANK.fullmatch(name) is not None


def is_uploads_name(name: str) -> bool:
    return _UPLOADS.fullmatch(name) is not None


def is_annotation_name(name: str) -> bool:
    return ANNOTATION.fullmatch(name) is not None


def is_run_file(name: str) -> bool:
    """Tells whether a `Run` is read from this file."""
    return is_lineage_name(name) or is_rank_name(name) or is_uploads_name(name) or is_annotation_name(name)


def is_side_file(name: str) -> bool:
    """Tells whether it is a run's code, console text or list of removed files, read only on demand."""
    return _SIDE_FILE.fullmatch(name) is not None


def is_record_name(name: str) -> bool:
    """Tells whether a file is any part of a run's record, and not the user's own."""
    return is_run_file(name) or is_curves_name(name) or is_side_file(name)


def seconds_in(name: str) -> int | None:
    """Returns the Unix time in an event file's name, or None."""
    found = _SECONDS.search(name)
    return int(found[1]) if found else None


def run_id_in(name: str) -> str | None:
    """Returns the run id in an event file's name, or None for another writer's file."""
    found = _RUN_ID.search(name)
    return found[1] if found else None


def in_order(names: Iterable[str]) -> list[str]:
    """Sorts event files oldest first. Of two of one second, the name that sorts first comes last."""
    return sorted(sorted(names, reverse=True), key=lambda name: seconds_in(name) or 0)
