"""Folders on a disk."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from lineage.disk import is_marker
from lineage.storage.backend import Advance, Entry, StorageError, Wanted, disk_fault
from lineage.storage.placing import new_file


class LocalStorage:
    def stat(self, url: str) -> Entry | None:
        status = _status(url)
        return _entry("", status) if status and stat.S_ISREG(status.st_mode) else None

    def files(self, url: str, wanted: Wanted) -> list[Entry] | None:
        if not os.path.isdir(url):
            return None
        return [entry for entry in walk(url) if wanted(entry.name)]

    def download(self, url: str, entry: Entry, path: Path, advance: Advance) -> None:
        shutil.copyfile(url, path)
        advance(entry.size)

    def upload(self, path: Path, url: str, advance: Advance) -> None:
        with new_file(Path(url)) as partial:
            shutil.copyfile(path, partial)
            advance(partial.stat().st_size)

    def explain(self, error: Exception) -> StorageError:
        return disk_fault(error) if isinstance(error, OSError) else StorageError(str(error))


def walk(path: str, name: str = "", parents: tuple[tuple[int, int], ...] = ()) -> Iterator[Entry]:
    """Regular files, without bookkeeping. Links are followed, but not in a circle."""
    status = _status(path)
    if status is None:
        return
    identity = status.st_dev, status.st_ino
    if stat.S_ISREG(status.st_mode):
        yield _entry(name, status)
    elif stat.S_ISDIR(status.st_mode) and identity not in parents:
        try:
            children = sorted(child for child in os.listdir(path) if not is_marker(child))
        except FileNotFoundError:
            return
        for child in children:
            yield from walk(os.path.join(path, child), f"{name}/{child}".lstrip("/"), (*parents, identity))


def _status(path: str) -> os.stat_result | None:
    """None for a link that leads nowhere, and for a file that a running training has just removed."""
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        if os.path.islink(path):
            return None
        raise


def _entry(name: str, status: os.stat_result) -> Entry:
    version = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return Entry(name, status.st_size, version, status.st_mtime)
