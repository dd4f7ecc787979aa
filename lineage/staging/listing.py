"""What is at a URL, or why it will not do as a source."""

from __future__ import annotations

import enum

from lineage.errors import LineageError
from lineage.staging.backends import storage_for
from lineage.staging.origins import is_marker
from lineage.staging.storage import Entry, Wanted, attempt, one_line
from lineage.staging.urls import confined, location


class Due(enum.Enum):
    FILE = "file"
    FOLDER = "folder"
    EITHER = "file or folder"


def list_files(url: str, wanted: Wanted = lambda name: True) -> list[Entry]:
    """The wanted files at any depth of a folder, which must exist."""
    url = location(url)
    entries = _files(url, wanted)
    if entries is None:
        raise _not_a_folder(url) if _stat(url) else _missing(url)
    return entries


def survey(url: str, due: Due) -> list[Entry]:
    """The files of a source: at least one. A source that is a file is one entry without a name."""
    file = _stat(url) if due is not Due.FOLDER else None
    if file and file.size:
        return [file]
    # An empty object may only mark the folder of its name.
    entries = _files(url, lambda name: not any(map(is_marker, name.split("/"))))
    if entries is not None and due is Due.FILE:
        raise LineageError(f"{url} is a folder, where a file is due: give the URL of one file")
    if entries:
        return entries
    if entries is not None:
        raise empty(url)
    if file:
        return [file]
    raise _not_a_folder(url) if due is Due.FOLDER and _stat(url) else _missing(url)


def landing_names(url: str, entries: list[Entry]) -> dict[str, Entry]:
    """Each entry by the name that it gets on a disk, which is stricter than a bucket."""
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
    return LineageError(f"{url} is empty: check the URL, and that the upload to it has finished")


def _stat(url: str) -> Entry | None:
    storage = storage_for(url)
    return attempt(storage, f"read {url}", lambda: storage.stat(url))


def _files(url: str, wanted: Wanted) -> list[Entry] | None:
    storage = storage_for(url)
    return attempt(storage, f"list {url}", lambda: storage.files(url, wanted))


def _missing(url: str) -> LineageError:
    return LineageError(f"{url} does not exist: check its spelling")


def _not_a_folder(url: str) -> LineageError:
    return LineageError(f"{url} is a file, where a folder is due: give the folder that holds it")
