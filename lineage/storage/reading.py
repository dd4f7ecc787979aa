"""Reading a file that its writer may change meanwhile, without passing on a mix of two versions."""

from __future__ import annotations

import threading
import zlib
from pathlib import Path

from lineage.disk import stamp_of
from lineage.storage.backend import ChangedError


class StableReader:
    """The bytes that a file had at the start. It stays whole if its name is removed or replaced."""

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
        content = self._read(start, length)
        self._sums[start, length] = zlib.crc32(content)
        return content

    def check(self) -> None:
        """Raises unless the file still holds all parts that were read. A log that only grew does."""
        is_touched = stamp_of(self._file.fileno()) != self._stamp
        if is_touched and any(zlib.crc32(self._read(*part)) != crc for part, crc in self._sums.items()):
            raise ChangedError

    def _read(self, start: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            content = b""
            while len(content) < length and (more := self._file.read(length - len(content))):
                content += more
        if len(content) < length:
            raise ChangedError
        return content
