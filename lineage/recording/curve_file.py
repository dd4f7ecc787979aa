"""A run's `_MS` file. It is appended to, because a torn one loses only its tail."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path

from lineage.summary.curves import encode_point


class CurveFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._last_steps: dict[str, int] = {}

    def add(self, step: int, values: Mapping[str, object]) -> None:
        """A tag keeps its first value for a step."""
        fresh = {tag: value for tag, value in values.items() if self._last_steps.get(tag) != step}
        record = encode_point(time.time(), step, fresh)
        if not record:
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with open(self._path, "ab", buffering=0) as file:
            start = file.tell()
            if file.write(record) != len(record):
                file.truncate(start)  # Half a record would hide all later ones, once the disk has room again.
                raise OSError("the disk is full")
        self._last_steps.update((tag, step) for tag, value in fresh.items() if value is not None)
