"""Folders on a disk."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from lineage.disk import is_marker
from lineage.storage.backend import Advance, Entry, StorageError, Wanted, disk_fault
from lineage.storage.placing import make_folder, new_file, temporary_in, temporary_place
from lineage.storage.reading import StableReader

_PART_BYTES = 8 << 20


class LocalStorage:
    is_remote = False

    def stat(self, url: str) -> Entry | None:
        status = _stat_if_exists(url)
        return _entry_from_stat("", status) if status and stat.S_ISREG(status.st_mode) else None

    def files(self, url: str, wanted: Wanted) -> list[Entry] | None:
        if not os.path.isdir(url):
            return None
        return list(walk(url, wanted))

    def download(self, url: str, entry: Entry, path: Path, advance: Advance) -> None:
        copy_whole(Path(url), path, advance)

    def upload(self, path: Path, url: str, advance: Advance) -> None:
        with new_file(Path(url)) as partial:
            copy_whole(path, partial, advance)

    def probe(self, url: str) -> None:
        make_folder(Path(url))
        with temporary_place(temporary_in(Path(url))) as path:
            path.write_bytes(b"")

    def abort_uploads(self, url: str) -> None:
        pass

    def explain(self, error: Exception) -> StorageError:
        return disk_fault(error) if isinstance(error, OSError) else StorageError(str(error))


def copy_whole(source: Path, target: Path, advance: Advance) -> None:
    """Raises ChangedError if the copy may be a mix of two versions."""
    with StableReader(source) as reading, open(target, "wb") as file:
        for start in range(0, reading.size, _PART_BYTES):
            advance(file.write(reading.part(start, _PART_BYTES)))
        reading.check()


def walk(
    path: str, wanted: Wanted = lambda name: True, name: str = "", parents: tuple[tuple[int, int], ...] = ()
) -> Iterator[Entry]:
    """Yields the regular files, without our markers. Links are followed, but not in a circle."""
    status = _stat_if_exists(path)
    if status is None:
        return
    identity = status.st_dev, status.st_ino
    if stat.S_ISREG(status.st_mode) and wanted(name):
        yield _entry_from_stat(name, status)
    elif stat.S_ISDIR(status.st_mode) and identity not in parents:
        try:
            with os.scandir(path) as listing:
                children = sorted((each.name, each.is_file(follow_symlinks=False)) for each in listing)
        except FileNotFoundError:
            return
        except PermissionError:
            if os.path.basename(path) != "lost+found":  # A volume has it at its top, for root alone.
                raise
            return
        for child, is_file in children:
            below = f"{name}/{child}".lstrip("/")
            # Asked before the `stat`, since a results folder is looked at every few seconds.
            if not is_marker(child) and (not is_file or wanted(below)):
                yield from walk(os.path.join(path, child), wanted, below, (*parents, identity))


def _stat_if_exists(path: str) -> os.stat_result | None:
    """Returns None for a broken link, and for a file that a running training has just removed."""
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        if os.path.islink(path):
            return None
        raise


def _entry_from_stat(name: str, status: os.stat_result) -> Entry:
    version = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return Entry(name, status.st_size, version, status.st_mtime)
