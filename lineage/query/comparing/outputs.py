"""Recognising a run's own output paths among its user values and its command line."""

from __future__ import annotations

import os
import re
from typing import Any

from lineage.run import Run

_OUTPUT_KEY = re.compile(r"out|dir|folder|path|save|log|summary|url|run|exp", re.IGNORECASE)
_FLAG = re.compile(r"(-*[\w.-]+=)?(.*)", re.DOTALL)


def is_output(value: Any, key: str, run: Run) -> bool:
    """Whether the value names the run's folder or checkpoint, a folder above them, or a file inside."""
    if not isinstance(value, str):
        return False
    parts = _parts(value)
    # A bare word needs more proof: a run with `optimizer="adam"` may well be in a folder called adam.
    if not parts or ("/" not in value and not _OUTPUT_KEY.search(key)):
        return False
    homes = [_parts(run.folder if "://" in run.folder else os.path.abspath(run.folder))]
    if run.training and run.training.model_path:
        homes.append(_parts(run.training.model_path)[:-1])
    for home in homes:
        for start in range(len(home[:1]) if value.startswith("/") else len(home)):
            shared = min(len(parts), len(home) - start)
            if home[start : start + shared] == parts[:shared]:
                return True
    # The run may have been moved or uploaded since.
    return parts[-1:] == homes[0][-1:] and bool(re.search("out|save|summary|train_url", key, re.IGNORECASE))


def command_without_outputs(run: Run) -> list[str | None]:
    words = run.code.command if run.code else ()
    kept: list[str | None] = []
    for previous, word in zip(("", *words), words):
        found = _FLAG.fullmatch(word)
        assert found
        flag, value = found.groups()
        key = flag or (previous if previous.startswith("-") else "")
        kept.append(flag if is_output(value, key, run) else word)
    return kept


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".", "..")]
