"""An append-only file that the processes of one command share.

It has no name where /proc can stand in for one. So a job that is killed leaves nothing behind, and one that
empties its temporary folder loses nothing.
"""

from __future__ import annotations

import atexit
import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

MAX_BYTES = 1 << 30
_FLAGS = os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0)
_MARSHAL_VERSION = 4  # The processes may be different Pythons.


class Channel:
    """Joins the file at `address`, or makes a new one if that is gone. Raises OSError."""

    def __init__(self, address: str | None = None, limit: int = MAX_BYTES) -> None:
        self._limit = limit
        inode, *self._paths = (address or "0").split("|")
        self._inode = int(inode)
        self.is_joined = self._open_existing_file()
        if not self.is_joined:
            self._create_file()
        if os.path.isdir("/proc/self/fd"):
            self._paths.append(f"/proc/{os.getpid()}/fd/{self._descriptor}")

    @property
    def address(self) -> str:
        """For a child process. It leads to the file for as long as any of the child's ancestors lives."""
        return "|".join([str(self._inode), *self._paths])

    @property
    def holders(self) -> tuple[int, ...]:
        """The processes through which the address came to this one, the nearest last."""
        return tuple(int(path.split("/")[2]) for path in self._paths if path.startswith("/proc/"))

    @property
    def path(self) -> str:
        """Leads this process to the file."""
        own = f"/proc/self/fd/{self._descriptor}"
        return own if os.path.exists(own) else self._paths[0]

    def size(self) -> int:
        """Returns the file's size, and opens it again if need be. Raises OSError if it cannot be reached."""
        try:
            # A script may close all descriptors, and the number may then stand for a file of its own.
            if (status := os.fstat(self._descriptor)).st_ino == self._inode:
                return status.st_size
        except OSError:
            pass
        if not self._open_existing_file():
            raise OSError("the log of file access was closed")
        return self.size()

    def send(self, record: tuple[Any, ...]) -> None:
        """Appends a record of built-in values. One write keeps it apart from other processes' records."""
        if self.size() < self._limit:
            body = marshal.dumps(record, _MARSHAL_VERSION)
            os.write(self._descriptor, len(body).to_bytes(4, "little") + body)

    def records(self, offset: int) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Yields each whole record from `offset` on, after the offset of the next. Raises ValueError."""
        end = self.size()
        with open(self.path, "rb") as file:
            file.seek(offset)
            while offset + 4 <= end:
                length = int.from_bytes(file.read(4), "little")
                if (offset := offset + 4 + length) <= end:
                    yield offset, marshal.loads(file.read(length))

    def clear(self) -> None:
        self.size()
        os.ftruncate(self._descriptor, 0)

    def close(self) -> None:
        os.close(self._descriptor)

    def _open_existing_file(self) -> bool:
        for path in reversed(self._paths):
            try:
                # The process that the path names may be gone, and its id in use again.
                if os.stat(path).st_ino == self._inode:
                    self._descriptor = os.open(path, _FLAGS)
                    return True
            except OSError:
                continue
        return False

    def _create_file(self) -> None:
        folders = (os.environ.get("TMPDIR"), os.environ.get("TEMP"), "/tmp", "/dev/shm")
        folder = next((each for each in folders if each and os.access(each, os.W_OK)), os.curdir)
        path = os.path.abspath(os.path.join(folder, f".lineage-{os.urandom(6).hex()}.tmp"))
        self._descriptor = os.open(path, _FLAGS | os.O_CREAT | os.O_EXCL, 0o600)
        self._inode, self._paths = os.fstat(self._descriptor).st_ino, []
        if os.path.isdir("/proc/self/fd"):
            os.unlink(path)
        else:
            self._paths.append(path)
            atexit.register(self._remove_file_if_creator, os.getpid())

    def _remove_file_if_creator(self, creator: int) -> None:
        try:
            if os.getpid() == creator:
                self.close()
                os.unlink(self._paths[0])
        except OSError:
            return
