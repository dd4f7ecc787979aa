"""Keeping both files where two jobs send results under one name."""

from __future__ import annotations

import contextlib
import filecmp
import logging
import posixpath
import tempfile
from pathlib import Path

from lineage.errors import LineageError
from lineage.staging.run_names import own_folder
from lineage.storage.backend import Entry, unless_refused
from lineage.storage.copying import copy_file
from lineage.storage.listing import files_if_any, stat_file
from lineage.storage.urls import is_bucket_url, join

_MOST_NAMES_ASKED_SINGLY = 32
_sent_to: dict[str, str] = {}
"""Where this process has sent single files, by the URL that it was asked for."""


def stored_entry(url: str) -> Entry | None:
    """Returns None if there is no such file, or the job may write and not read."""
    with unless_refused():
        return stat_file(url)
    return None


def possibly_taken(url: str, names: list[str]) -> set[str]:
    """Returns the names that may be in use below the URL. For many, a listing rules out the others."""
    if len(names) <= _MOST_NAMES_ASKED_SINGLY or not is_bucket_url(url):
        return set(names)
    # Only their common folder, since the URL may hold the results of many jobs.
    folder = posixpath.commonpath(names)
    below = {name.removeprefix(folder).lstrip("/"): name for name in names}
    with unless_refused():
        return {below[entry.name] for entry in files_if_any(join(url, folder), below.__contains__) or ()}
    return set(names)


def has_content(url: str, path: Path) -> bool:
    """Returns whether the file at the URL has the local file's bytes, by downloading it."""
    with contextlib.suppress(OSError, LineageError), tempfile.TemporaryDirectory() as folder:
        copy_file(url, copy := Path(folder, "copy"))
        return filecmp.cmp(copy, path, shallow=False)
    return False


def warn_of_clash(names: str, url: str) -> None:
    logging.getLogger("lineage").warning(
        "another job or node has already put %s at %s, so this job's go to %s; to keep them together, "
        "save under job.output / run_name(), in a folder for each rank",
        names,
        url,
        join(url, f"{own_folder()}/"),
    )


def upload_one(path: Path, url: str) -> None:
    """Uploads a file, beside its URL if that holds other bytes which this process did not send."""
    target = _sent_to.get(url, url)
    if url not in _sent_to and (there := stored_entry(url)):
        if there.size == path.stat().st_size and has_content(url, path):
            return
        folder, _, name = url.rpartition("/")
        warn_of_clash(name, folder)
        target = f"{folder}/{own_folder()}/{name}"
    copy_file(path, target)
    _sent_to[url] = target
