"""A bucket's lineage files, copied into the cache so that everything else needs to know only folders."""

from __future__ import annotations

import logging
import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.process.locks import locked
from lineage.run import Run
from lineage.storage.backend import Entry, GivenUpError, Wanted, on_disk, one_line
from lineage.storage.copying import copy_entries
from lineage.storage.listing import list_files
from lineage.storage.local import walk
from lineage.storage.mirror_cache import home_of, is_plain, note_use, on_disk_size, prune, size_of
from lineage.storage.urls import is_bucket_url, join, location
from lineage.storage.waiting import as_query
from lineage.summary.names import is_curves_name, is_run_file
from lineage.summary.records import MAX_RECORD_BYTES

_RUNS_LISTED_APART = 3
_logger = logging.getLogger("lineage")


@dataclass(frozen=True)
class Mirror:
    source: str
    folder: str
    """Where the files of `source` are on this machine. A local folder is its own mirror."""

    def folder_of(self, name: str) -> str:
        return self.folder if name == "." else os.path.join(self.folder, name)

    def at_source(self, run: Run) -> Run:
        """Returns the run with its folder, and the files in its warnings, named by their URLs."""
        if self.source == self.folder:
            return run
        folder = self.source.rstrip("/") + run.folder.removeprefix(self.folder)
        return replace(
            run,
            folder=folder,
            warnings=tuple(warning.replace(run.folder, folder) for warning in run.warnings),
            earlier=tuple(map(self.at_source, run.earlier)),
        )


def mirror_of(source: StrPath, *, deep: bool = True, wanted: Wanted = is_run_file) -> Mirror:
    """Returns the local copy of a folder, brought up to date. Without `deep`, only its own files are fetched.

    `wanted` may choose, by their names, more files than those that runs are read from.
    """
    place = location(source)
    if not is_bucket_url(place):
        return Mirror(place, place)
    return Mirror(place, _refresh(join(place, ""), None if deep else {""}, wanted))


def with_local_files(runs: Iterable[Run], wanted: Wanted = is_curves_name) -> list[Run]:
    """Returns the runs, each with a `folder` on this machine that also holds the wanted files.

    Runs that were read together cost one listing together.
    """
    runs = list(runs)
    groups: dict[Path, list[str]] = {}
    for url in {join(run.folder, "") for run in runs if is_bucket_url(run.folder)}:
        groups.setdefault(home_of(url)[0], []).append(url)
    local: dict[str, str] = {}
    for group in groups.values():
        # The folder above a few runs may hold millions of other objects.
        for urls in [group] if len(group) > _RUNS_LISTED_APART else [[url] for url in group]:
            local.update(_refresh_with_one_listing(urls, wanted))

    def moved(run: Run) -> Run:
        folder = local.get(join(run.folder, ""))
        return replace(run, folder=folder, earlier=tuple(map(moved, run.earlier))) if folder else run

    return list(map(moved, runs))


def _refresh_with_one_listing(urls: list[str], wanted: Wanted) -> dict[str, str]:
    """Updates the mirrors of several folders, and returns the local folder of each URL."""
    paths = {url: url.partition("://")[2] for url in urls}
    shared = os.path.commonprefix(list(paths.values())).rpartition("/")[0]  # noqa: RUF071
    below = {url: path[len(shared) :].strip("/") for url, path in paths.items()}
    folder = _refresh(f"{urls[0].partition('://')[0]}://{shared}/", set(below.values()), wanted)
    return {url: os.path.normpath(os.path.join(folder, name)) for url, name in below.items()}


def _refresh(url: str, folders: set[str] | None, wanted: Wanted) -> str:
    """Fetches what changed in some or all folders below `url`, and removes what the bucket no longer has."""
    home, below = home_of(url)
    files = home / "files" / below
    # The lock's holder may be waiting for a silent server, and each query would then wait for it in turn.
    lock = locked(home / "lock", on_wait=lambda: _check_server(url))
    with on_disk(f"keep a copy of {url} in {home}"), as_query(), lock:
        size = size_of(home)
        held = {entry.name: entry for entry in walk(str(files))}
        gone = set(held)

        def is_due(name: str) -> bool:
            gone.discard(name)
            folder, _, last = name.rpartition("/")
            return (folders is None or folder in folders) and (is_run_file(last) or wanted(last))

        stale = [entry for entry in list_files(url, is_due) if not _is_current(held.get(entry.name), entry)]
        files.mkdir(parents=True, exist_ok=True)
        note_use(home, size)
        gone.update(entry.name for entry in stale if entry.name in held)
        size -= sum(on_disk_size(held[name].size) for name in gone)
        for entry in _copy_available(url, [entry for entry in stale if _can_be_mirrored(url, entry)], files):
            os.utime(files / entry.name, ns=(_version_mtime(entry) * 1000,) * 2)
            gone.discard(entry.name)
            size += on_disk_size(entry.size)
        # Only now, so that another process that is reading the copy never finds a run without its file.
        for name in gone:
            (files / name).unlink(missing_ok=True)
        note_use(home, max(size, 0))
    if stale:
        prune()
    return str(files)


def _check_server(url: str) -> None:
    """Raises if the folder cannot be listed."""
    list_files(url, lambda name: False)


def _version_mtime(entry: Entry) -> int:
    """Returns a copy's time in microseconds: the object's second, and then a hash of its version."""
    return int(entry.modified) * 10**6 + zlib.crc32(entry.version.encode()) % 10**6


def _is_current(copy: Entry | None, entry: Entry) -> bool:
    """Returns whether the local copy is of this version of the object."""
    return bool(copy and copy.size == entry.size and round(copy.modified * 10**6) == _version_mtime(entry))


def _can_be_mirrored(url: str, entry: Entry) -> bool:
    """Returns False, with a warning, for a record that is too large or a key that no path can have."""
    if entry.size > MAX_RECORD_BYTES and is_run_file(entry.name.rpartition("/")[2]):
        fault = f"it has {entry.size} bytes, over the limit of {MAX_RECORD_BYTES}"
    elif not is_plain(entry.name):
        fault = "no folder can have that name; rename it"
    else:
        return True
    _logger.warning("%s: %s", one_line(join(url, entry.name)), fault)
    return False


def _copy_available(url: str, entries: list[Entry], folder: Path) -> list[Entry]:
    """Copies the files and returns those that came. Halving finds one that a live run has just replaced."""
    if not entries:
        return []
    try:
        copy_entries(url, entries, folder)
    except LineageError as error:
        if isinstance(error, GivenUpError) and error.silent:
            raise
        _check_server(url)
        if len(entries) == 1:
            _logger.warning("%s", error)
            return []
        middle = len(entries) // 2
        return _copy_available(url, entries[:middle], folder) + _copy_available(url, entries[middle:], folder)
    return entries
