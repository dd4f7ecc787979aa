"""Copies of files and folders, from anywhere to anywhere."""

from __future__ import annotations

import functools
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from lineage.disk import StrPath, make_folders, temporary_name
from lineage.errors import LineageError
from lineage.process.threads import in_parallel
from lineage.storage.backend import Entry, Storage, StorageError, attempt, on_disk
from lineage.storage.listing import Expected, local_names, storage_for, survey
from lineage.storage.placing import (
    move_into,
    new_file,
    require_space,
    temporary_place,
)
from lineage.storage.progress import Progress
from lineage.storage.urls import is_bucket_url, join, location, split


def copy_file(source: StrPath, destination: StrPath) -> None:
    """Copies one file between local paths and bucket URLs, to its full new name, or raises LineageError."""
    source, destination = location(source), location(destination)
    if destination.endswith("/") or (is_bucket_url(destination) and not split(destination)[1]):
        raise LineageError(f"{destination} is a folder, where a file is due: add the file's name")
    entries = survey(source, Expected.FILE)
    with on_disk(f"copy {source} to {destination}"):
        if is_bucket_url(destination):
            _upload_entries(source, {"": entries[0]}, destination)
        else:
            with new_file(Path(os.path.realpath(destination))) as partial:
                download(source, entries, partial)


def copy_folder(source: StrPath, destination: StrPath) -> None:
    """Copies what a folder holds into another, whose other files are kept. Raises LineageError on failure."""
    source, destination = location(source), location(destination)
    entries = survey(source, Expected.FOLDER)
    if is_bucket_url(destination):
        with on_disk(f"copy {source} to {destination}"):
            _upload_entries(source, local_names(source, entries), destination)
    else:
        copy_entries(source, entries, destination)


def copy_entries(url: str, entries: list[Entry], folder: StrPath) -> None:
    """Copies some files of a listing into a local folder: all of them, or none."""
    target = Path(os.path.realpath(folder))
    with on_disk(f"copy {url} to {folder}"):
        near = target if os.path.lexists(target) else target.parent
        make_folders(near)
        with temporary_place(near / temporary_name()) as partial:
            download(url, entries, partial)
            move_into(partial, target)


def download(url: str, entries: list[Entry], partial: Path) -> None:
    """Makes `partial` the file or folder that was listed. The caller clears up after a failure."""
    storage, total = storage_for(url), sum(entry.size for entry in entries)
    require_space(partial.parent, total)
    if is_one_file(entries):
        named = {"": entries[0]}
    else:
        named = local_names(url, entries)
        for folder in {"", *(name.rpartition("/")[0] for name in named)}:
            make_folders(partial / folder)
    with Progress(f"download {url}", total) as progress:
        in_parallel(
            lambda name: _download_entry(storage, url, named[name], partial / name, progress),
            list(named),
            stop=progress.stop,
        )


def is_one_file(entries: list[Entry]) -> bool:
    """Returns whether a listing is of a file, and not of a folder."""
    return len(entries) == 1 and not entries[0].name


def upload(
    storage: Storage, path: Path, url: str, progress: Progress, *, check: Callable[[], None] = lambda: None
) -> None:
    """Uploads a file, with retries. `check` is called before each try, and may raise what the try would."""

    def one_try() -> None:
        check()
        progress.track(functools.partial(storage.upload, path, url))

    attempt(storage, f"upload to {url}", one_try)


def check_writable(url: str) -> None:
    """Raises if the folder refuses files. A server that is only away may be back in time, so that warns."""
    storage = storage_for(url)
    try:
        attempt(storage, f"write to {url}", lambda: storage.probe(url), again=False)
    except StorageError as error:
        if not error.transient:
            raise
        logging.getLogger("lineage").warning("%s; results will not arrive unless this passes", error)


def _download_entry(storage: Storage, source: str, entry: Entry, path: Path, progress: Progress) -> None:
    url = _entry_url(source, entry.name)
    transfer = functools.partial(storage.download, url, entry, path)
    attempt(storage, f"download {url}", lambda: progress.track(transfer))


def _upload_entries(source: str, named: dict[str, Entry], destination: str) -> None:
    """Uploads a listing's files in parallel. Those of another bucket pass through a temporary file."""
    storage, relayed = storage_for(destination), is_bucket_url(source)
    total = sum(entry.size for entry in named.values()) * (2 if relayed else 1)

    def send(name: str) -> None:
        url = _entry_url(destination, name)
        if not relayed:
            upload(storage, Path(source, name), url, progress)
            return
        with temporary_place(Path(tempfile.gettempdir(), temporary_name())) as path:
            _download_entry(storage, source, named[name], path, progress)
            upload(storage, path, url, progress)

    with Progress(f"upload to {destination}", total) as progress:
        in_parallel(send, list(named), stop=progress.stop)


def _entry_url(url: str, name: str) -> str:
    return join(url, name) if name else url
