"""Checkpoints on disk: what they are called, where they lie, and whether they are still being written."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from lineage.disk import Stamp, StrPath, stamp_of
from lineage.provenance.model_folders import folder_stamp

SUFFIXES = (".ckpt", ".safetensors")
_MAX_LISTED = 5000
_ASYNC_SAVER = "asyn_save_ckpt"  # MindSpore's name for the thread or process.


def version_of(path: StrPath) -> Stamp | None:
    """Returns what changes when a checkpoint is written again, or None if it is gone."""
    return stamp_of(path) or folder_stamp(path)


def async_savers() -> list[Any]:
    """Returns the threads and processes in which MindSpore is writing a checkpoint now."""
    children = sys.modules["multiprocessing"].active_children() if "multiprocessing" in sys.modules else []
    return [each for each in (*threading.enumerate(), *children) if each.name == _ASYNC_SAVER]


def checkpoint_files(folder: str, depth: int = 2) -> Iterator[str]:
    """Yields the checkpoints in a folder and close below it, except in another run's folder."""
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry, _ in zip(listing, range(_MAX_LISTED))]
    except OSError:
        return
    if depth < 2 and any(entry.name.endswith("_lineage") for entry in entries):
        return
    for entry in entries:
        if entry.name.endswith(SUFFIXES):
            yield entry.path
        elif depth and len(entries) < _MAX_LISTED and entry.is_dir(follow_symlinks=False):
            yield from checkpoint_files(entry.path, depth - 1)


def with_checkpoint_suffix(path: str) -> str:
    """Returns the existing file, since MindSpore adds a suffix to a name that lacks one."""
    return next(filter(os.path.isfile, (path + each for each in ("", *SUFFIXES))), path)
