"""Bringing results back from their URL, for a job that is started again on another node."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from lineage.staging.unfinished import is_model_name
from lineage.storage.backend import StorageError
from lineage.storage.copying import copy_entries
from lineage.storage.listing import files_if_any, stat_file
from lineage.storage.urls import confined, join


def download_results(url: str, folder: Path, name: str) -> tuple[list[str], list[str]]:
    """Returns the names of all files at `name`, and of those that were downloaded."""
    name = confined(name, url)
    try:
        if file := stat_file(join(url, name)) if is_model_name(name) else None:
            entries = [replace(file, name=name)]
        else:
            below = files_if_any(join(url, name), lambda each: True) or []
            entries = [replace(entry, name=f"{name}/{entry.name}".lstrip("/")) for entry in below]
    except StorageError as error:
        if error.transient:
            raise
        return [], []  # A job may have the right to write and not to read.
    wanted = entries if file else [entry for entry in entries if not is_model_name(entry.name)]
    wanted = [entry for entry in wanted if not os.path.lexists(folder / entry.name)]
    if wanted:
        copy_entries(url, wanted, folder)
    return [entry.name for entry in entries], [entry.name for entry in wanted]
