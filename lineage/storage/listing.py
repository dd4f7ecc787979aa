"""Which back end serves a URL, and what is there."""

from __future__ import annotations

import enum
import importlib.util

from lineage.disk import is_marker
from lineage.errors import LineageError, MissingExtraError
from lineage.storage.backend import Entry, Storage, Wanted, attempt, one_line
from lineage.storage.local import LocalStorage
from lineage.storage.moxing import MoxingStorage, platform_moxing
from lineage.storage.urls import confined, is_bucket_url, location


def storage_for(url: str) -> Storage:
    """Returns the back end for a path or URL. Raises MissingExtraError if no bucket client is installed."""
    if not is_bucket_url(url):
        return LocalStorage()
    # Inside a platform job, moxing is the only client known to have credentials.
    if moxing := platform_moxing():
        return MoxingStorage(moxing)
    if importlib.util.find_spec("boto3") is None:
        cure = MissingExtraError.of("boto3", "s3")
        raise MissingExtraError(f"{url}: no back end can reach it, as there is no moxing here and {cure}")
    from lineage.storage.s3 import s3_storage_for

    return s3_storage_for(url)


class Expected(enum.Enum):
    FILE = "file"
    FOLDER = "folder"
    EITHER = "file or folder"


def list_files(url: str, wanted: Wanted = lambda name: True) -> list[Entry]:
    """Returns the wanted files at any depth of a folder. Raises LineageError if there is no such folder."""
    url = location(url)
    entries = files_if_any(url, wanted)
    if entries is None:
        raise _not_found_error(url, Expected.FOLDER)
    return entries


def survey(url: str, expected: Expected) -> list[Entry]:
    """Returns a source's files, and raises if it has none. A single file is one entry without a name."""
    file = stat_file(url) if expected is not Expected.FOLDER else None
    if file and file.size:
        return [file]
    # An empty object may only mark the folder of its name.
    entries = files_if_any(url, lambda name: not any(map(is_marker, name.split("/"))))
    if entries is not None and expected is Expected.FILE:
        raise LineageError(f"{url} is a folder, where a file is due: give the URL of one file")
    if entries:
        return entries
    if entries is not None:
        raise empty(url)
    if file:
        return [file]
    raise _not_found_error(url, expected)


def local_names(url: str, entries: list[Entry]) -> dict[str, Entry]:
    """Returns each entry by the name that it gets on a disk, which is stricter than a bucket."""
    named: dict[str, Entry] = {}
    for entry in entries:
        name = confined(entry.name, url)
        if not name or name in named:
            raise LineageError(one_line(f"{url}: {entry.name!r} would replace another file; rename it"))
        named[name] = entry
    folders = {name[:index] for name in named for index, char in enumerate(name) if char == "/"}
    for name in folders & named.keys():
        if named.pop(name).size:
            raise LineageError(one_line(f"{url}: {name!r} is both a file and a folder; rename one of them"))
    return named


def empty(url: str) -> LineageError:
    """Returns the error for a source that holds nothing."""
    return LineageError(f"{url} is empty: check the URL, and that the upload to it has finished")


def stat_file(url: str) -> Entry | None:
    """Returns the file at the URL, or None."""
    storage = storage_for(url)
    return attempt(storage, f"read {url}", lambda: storage.stat(url))


def files_if_any(url: str, wanted: Wanted) -> list[Entry] | None:
    """Returns the wanted files at any depth, or None if there is no folder at the URL."""
    storage = storage_for(url)
    return attempt(storage, f"list {url}", lambda: storage.files(url, wanted))


def _not_found_error(url: str, expected: Expected) -> LineageError:
    """Returns the error for a URL that lacks what was expected."""
    if expected is Expected.FOLDER and stat_file(url):
        return LineageError(f"{url} is a file, where a folder is due: give the folder that holds it")
    return LineageError(f"{url} does not exist: check its spelling")
