"""The files of programs that we cannot see into: those that the command names or the user declares."""

from __future__ import annotations

import contextlib
import os
import select
import stat
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lineage.disk import Stamp, stamp_of
from lineage.provenance.file_access.exclusions import is_excluded_folder
from lineage.provenance.file_access.folding import outermost, shared_folders
from lineage.provenance.file_access.hook import CLOCK_GRAIN_SECONDS, FileHook
from lineage.provenance.file_access.programs import (
    edited_paths,
    is_python,
    named_paths,
    unpacks_here,
    unwatched_programs,
)
from lineage.recording.request import Request

if TYPE_CHECKING:
    from lineage.provenance.file_access.log import FileLog

_SCRIPTS = (".sh", ".bash", ".zsh", ".py", ".pl", ".rb", ".awk", ".sed", ".r", ".jl", ".js", ".lua")
_HASHED_BYTES = 64 << 20
_WALK_SECONDS = 10


class NamedPaths:
    """Make it just before the command starts, and call `report` once that has ended."""

    def __init__(
        self, hook: FileHook, command: Sequence[str], request: Request, variables: dict[str, str]
    ) -> None:
        self._request = request
        self.programs = unwatched_programs(command, variables)
        self.is_python = is_python(command[0], variables)
        self._edited = set(map(os.path.abspath, edited_paths(command)))
        self._beside = set(os.listdir()) if unpacks_here(command) else None
        self._piped = _pipe_state()
        words = [*command[:1], *named_paths(command)] if os.sep in command[0] else named_paths(command)
        paths = (os.path.abspath(word) for word in words if word and word[0] != "-" and "\0" not in word)
        named = [path for path in dict.fromkeys(paths) if not is_excluded_folder(os.path.dirname(path))]
        scripts = [path for path in named if _is_script_of_command(path, command)]
        for path in scripts if self.programs else ():
            hook.take_text(path, "script")
        shared = shared_folders([os.curdir, request.base])
        self._named = [path for path in named if path not in scripts and path not in shared]
        self._stdin, self._stdout = ([each] if each else [] for each in (request.stdin, request.stdout))
        watched = (*request.inputs, *request.outputs, *self._stdin, *self._stdout, *self._named)
        self._before = {path: stamp_of(path) for path in watched}
        if self.programs or request.inputs:
            self._hash_small_files(hook)
        self._began = time.time() - CLOCK_GRAIN_SECONDS
        self._hook = FileHook(hook.channel, late=lambda: self._began)

    def report(self, log: FileLog, *, is_step: bool) -> list[str]:
        """Logs each path as read or as written. Returns the declared outputs that were not written."""
        request = self._request
        with log.refresh().lock:
            reads = {each.path for process in log.processes.values() for each in process.reads.values()}
            writes = {each.path for process in log.processes.values() for each in process.writes.values()}
        for path in (*request.inputs, *self._stdin):
            self._log_as_read(path)
        if _pipe_state() != self._piped:
            log.hook.send("unseen", "it read from a pipe")
        if self.is_python and not (self.programs or log.notes_of("python")):  # It is older than 3.8.
            self.programs = ["python"]
            log.hook.send("programs", *self.programs)
        missing = []
        for path in (*request.outputs, *(self._stdout if is_step else ())):
            if not (self._log_changes(path, writes) or path in self._stdout):
                missing.append(path)
        for path in self._named if self.programs else ():
            self._log_named_path(path, reads, writes)
        for name in set(os.listdir()) - self._beside if self._beside is not None else ():
            self._log_changes(os.path.abspath(name), writes)
        return missing

    def _log_named_path(self, path: str, reads: set[str], writes: set[str]) -> None:
        """Logs a path that is a word of the command as written, as read, or as both."""
        request, is_changed = self._request, self._log_changes(path, writes)
        if path in request.outputs or (request.strace and path not in reads):
            return
        # What Python was seen to read in a folder is more exact than the folder.
        is_covered = any(each.startswith(path + os.sep) for each in reads)
        before, now = self._before[path], stamp_of(path)
        was_edited = before and (path in self._edited or request.strace)
        if (before and not now) or was_edited or not (is_changed or is_covered):
            self._log_as_read(path)

    def _hash_small_files(self, hook: FileHook) -> None:
        """Hashes the named files before the command can edit or remove them."""
        from lineage.provenance.digests import file_digest  # Most commands start without waiting for it.

        room = _HASHED_BYTES
        for path, stamp in self._before.items():
            if stamp and stamp.size <= room and path not in self._stdout:
                room -= stamp.size
                with contextlib.suppress(OSError):
                    hook.send("digest", path, tuple(stamp), file_digest(path))

    def _log_as_read(self, path: str) -> None:
        if stamp := self._before[path]:
            self._hook.send("read", path, tuple(stamp), None)
        elif os.path.isdir(path):
            self._hook.send("read folder", path, self._began, None)

    def _log_changes(self, path: str, logged: set[str]) -> bool:
        """Returns whether the command wrote the file, a file in the folder, or one with this stem."""
        found = False
        for each in self._changed_files(path, self._before.get(path)):
            found = True
            if not outermost(each, logged):
                self._hook.opened(each, os.O_WRONLY | os.O_CREAT)
        return found

    def _changed_files(self, path: str, before: Stamp | None) -> Iterator[str]:
        """Yields what the command wrote: the file, the files in the folder, or those named like it."""
        from lineage.provenance.digests import folder_files

        folder, name = os.path.split(path)
        with contextlib.suppress(OSError):
            if stamp := stamp_of(path):
                yield from [path] if stamp != before else []
            elif os.path.isdir(path):
                deadline = time.monotonic() + _WALK_SECONDS
                for _, each, status in folder_files(path):
                    if self._was_written_by_command(status):
                        deadline = time.monotonic() + _WALK_SECONDS
                        yield each
                    elif time.monotonic() > deadline:
                        return
            else:
                # A converter adds an ending to its output's name, and `gzip` swaps one name for another.
                unpacked = os.path.splitext(name)[0] if before else None
                for entry in list(os.scandir(folder)):
                    is_alike = entry.name.startswith((f"{name}.", f"{name}_")) or entry.name == unpacked
                    if is_alike and entry.is_file() and self._was_written_by_command(entry.stat()):
                        yield entry.path

    def _was_written_by_command(self, status: os.stat_result) -> bool:
        """Returns whether a file changed since the start, and is not the log that takes our stderr."""
        return status.st_ctime >= self._began and not os.path.samestat(status, os.fstat(2))


def _is_script_of_command(path: str, command: Sequence[str]) -> bool:
    if not os.path.isfile(path):
        return False
    if path.lower().endswith(_SCRIPTS):
        return True
    if path == os.path.abspath(command[0]):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return b"\0" not in file.read(1000)
    return command[0].endswith("sh") and path in map(os.path.abspath, command[1:2])


def _pipe_state() -> tuple[object, ...]:
    """Returns what changes if the command reads from our stdin, where that is a pipe."""
    with contextlib.suppress(ImportError, OSError):
        import fcntl
        import termios

        if stat.S_ISFIFO(os.fstat(0).st_mode):
            return fcntl.ioctl(0, termios.FIONREAD, bytes(4)), select.select([0], [], [], 0)[0]
    return ()


def redirection_of(stream: int) -> str | None:
    """Returns the file of `< FILE` for 0, or of `> FILE` for 1. A log that takes stderr too is none."""
    with contextlib.suppress(OSError):
        status, path = os.fstat(stream), os.readlink(f"/proc/self/fd/{stream}")
        is_log = stream and (status.st_size or os.path.sameopenfile(1, 2))
        if stat.S_ISREG(status.st_mode) and status.st_nlink and not is_log:
            return path
    return None
