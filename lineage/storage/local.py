"""Listing and reading a disk's files, which a running job may change meanwhile."""

from __future__ import annotations

import os
import stat
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path

from lineage.disk import is_marker, make_folders, stamp_of, temporary_name
from lineage.storage.backend import Advance, ChangedError, Entry, StorageError, Wanted, disk_fault
from lineage.storage.placing import new_file, temporary_place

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
        make_folders(Path(url))
        with temporary_place(Path(url, temporary_name())) as path:
            path.write_bytes(b"")

    def abort_uploads(self, url: str) -> None:
        pass

    def explain(self, error: Exception) -> StorageError:
        return disk_fault(error) if isinstance(error, OSError) else StorageError(str(error))


class StableReader:
    """Reads a file that its writer may change meanwhile, without passing on a mix of two versions.

    It gives the bytes that the file had at the start, also if its name is removed or replaced.
    """

    def __init__(self, path: Path) -> None:
        # Without a buffer, which would answer a second reading with the bytes of the first.
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115 - closed on leaving the block
        self._stamp = stamp_of(self._file.fileno())
        self.size = self._stamp.size if self._stamp else 0
        self._sums: dict[tuple[int, int], int] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> StableReader:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def part(self, start: int, length: int) -> bytes:
        length = min(length, self.size - start)
        content = self._read_exactly(start, length)
        self._sums[start, length] = zlib.crc32(content)
        return content

    def check(self) -> None:
        """Raises unless the file still holds all parts that were read. A log that only grew does."""
        is_touched = stamp_of(self._file.fileno()) != self._stamp
        if is_touched and any(
            zlib.crc32(self._read_exactly(*part)) != crc for part, crc in self._sums.items()
        ):
            raise ChangedError

    def _read_exactly(self, start: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            content = b""
            while len(content) < length and (more := self._file.read(length - len(content))):
                content += more
        if len(content) < length:
            raise ChangedError
        return content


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
