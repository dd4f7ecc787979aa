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


def download_results(url: str, folder: Path, name: str) -> list[str]:
    """The names of the files that came."""
    name = confined(name, url)
    try:
        if is_model_name(name) and (file := stat_file(join(url, name))):
            entries = [replace(file, name=name)]
        else:
            below = files_if_any(join(url, name), lambda each: not is_model_name(each)) or []
            entries = [replace(entry, name=f"{name}/{entry.name}".lstrip("/")) for entry in below]
    except StorageError as error:
        if error.transient:
            raise
        return []  # A job may have the right to write and not to read.
    entries = [entry for entry in entries if not os.path.lexists(folder / entry.name)]
    if entries:
        copy_entries(url, entries, folder)
    return [entry.name for entry in entries]
