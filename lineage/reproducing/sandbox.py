"""A copy-on-write view of the whole machine, which the kernel enforces with a mount namespace and overlayfs.

A command in it finds every file at its usual path. Whatever it writes, deletes or re-dates at `/a/b` happens
at `<scratch>/files/a/b` instead, be it through Python, a shell, a native library or a link.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from lineage.errors import LineageError
from lineage.reproducing import entering

_OF_THE_KERNEL = ("/dev", "/proc", "/sys")
_SHARED_MEMORY = "/dev/shm"
_MAX_COPIED_BYTES = 4 << 20


class NoSandboxError(LineageError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"nothing was run, since this system cannot keep a second run from writing to your files "
            f"({cause}). That takes Linux 5.13 with user namespaces, and a --folder on a local disk. "
            "To go on without that protection, give --no-sandbox"
        )


def is_within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def hide(place: str) -> None:
    """Puts overlayfs's mark of a deleted file at a place below `files`."""
    try:
        os.mknod(place, stat.S_IFCHR, 0)
    except OSError as error:
        raise NoSandboxError(f"cannot prepare an overlay at {place}: {error.strerror}") from None


def is_hidden(place: str) -> bool:
    return os.path.lexists(place) and stat.S_ISCHR(os.lstat(place).st_mode)


class Sandbox:
    """For one command. Make it when `files` holds what the command is to find in place of the originals."""

    def __init__(self, folder: str) -> None:
        self._folder, self._files = folder, os.path.join(folder, "files")
        self._own = Path(folder, "sandbox")
        self._placeholders: list[str] = []
        self._stamps: dict[str, tuple[int, int]] = {}

    def command(self, words: Sequence[str], working_folder: str) -> list[str]:
        """Returns the command that runs `words` inside."""
        (self._own / "root").mkdir(parents=True, exist_ok=True)
        mounts = []
        for number, (kind, path) in enumerate(self._mounts()):
            if kind == "overlay":
                os.makedirs(self._files + path, exist_ok=True)
                os.makedirs(self._own / str(number), exist_ok=True)
            mounts.append((kind, path, str(self._own / str(number))))
        settings = {
            "root": str(self._own / "root"),
            "files": self._files,
            "working_folder": working_folder,
            "mounts": mounts,
            "refusal": str(self._own / "refusal.txt"),
        }
        (self._own / "mounts.json").write_text(json.dumps(settings))
        self._stamps = dict(self._change_stamps())
        return [sys.executable, "-I", "-S", entering.__file__, str(self._own / "mounts.json"), *words]

    def close(self) -> list[str]:
        """Returns the paths of existing files that the command changed or deleted in its view.

        Raises NoSandboxError if the command was never started.
        """
        with contextlib.suppress(FileNotFoundError):
            if cause := (self._own / "refusal.txt").read_text(errors="replace"):
                raise NoSandboxError(cause)
        stamps = dict(self._change_stamps())
        changed = {path for path, stamp in stamps.items() if self._stamps.get(path) != stamp}
        for path in reversed(self._placeholders):
            place = self._files + path
            if path not in changed:
                with contextlib.suppress(OSError):
                    (os.rmdir if stat.S_ISDIR(os.lstat(place).st_mode) else os.unlink)(place)
        deleted = set(self._placeholders) & self._stamps.keys() - stamps.keys()
        return sorted(filter(os.path.lexists, changed | deleted))

    def _change_stamps(self) -> Iterator[tuple[str, tuple[int, int]]]:
        """Yields all but the folders that only lead to other things, each with its inode and change time."""
        for folder, folders, names in os.walk(self._files):
            for place in (os.path.join(folder, name) for name in (*folders, *names)):
                with contextlib.suppress(OSError):
                    status = os.lstat(place)
                    if not stat.S_ISDIR(status.st_mode):
                        yield place[len(self._files) :], (status.st_ino, status.st_ctime_ns)
                    elif status.st_mode != os.stat(place[len(self._files) :]).st_mode:
                        yield place[len(self._files) :], (status.st_ino, status.st_mode)
                    elif os.getxattr(place, "user.overlay.opaque") == b"y":  # It was deleted and made again.
                        yield place[len(self._files) :], (status.st_ino, 0)

    def _mounts(self) -> Iterator[tuple[str, str]]:
        """Yields the kind and path of each mount that the sandbox needs."""
        with open("/proc/self/mountinfo", "rb") as file:
            escaped = [line.split(b" ")[4] for line in file]
        points = {os.fsdecode(re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), e)) for e in escaped}
        yield from self._mounts_in("/", {str(parent) for each in points for parent in Path(each).parents})
        if os.path.isdir(_SHARED_MEMORY) and not os.path.islink(_SHARED_MEMORY):
            yield "overlay", _SHARED_MEMORY
        yield "scratch", self._folder

    def _mounts_in(self, folder: str, above_mounts: set[str]) -> Iterator[tuple[str, str]]:
        """Yields the mounts for a folder, entry by entry, since an overlay cannot reach across mounts."""
        for path in (os.path.join(folder, name) for name in sorted(os.listdir(folder))):
            place = self._files + path
            if is_hidden(place):
                os.unlink(place)
            elif os.path.islink(place) or os.path.isfile(place):
                continue
            elif os.path.isdir(path) and not os.path.islink(path):
                if not os.path.isdir(place):
                    os.mkdir(place)
                    self._placeholders.append(path)
                if path in _OF_THE_KERNEL:
                    yield "kernel", path
                elif path in above_mounts and os.access(path, os.R_OK | os.X_OK):
                    yield from self._mounts_in(path, above_mounts)
                else:
                    yield "overlay", path
            elif not os.path.isdir(place):
                self._placeholders.append(path)
                if not _try_copy(path, place):
                    Path(place).touch()
                    yield "read-only", path


def _try_copy(path: str, place: str) -> bool:
    """Copies a link or a small file, which no overlay can cover where it lies beside a mount."""
    with contextlib.suppress(OSError):
        if os.path.islink(path) or (os.path.isfile(path) and os.path.getsize(path) <= _MAX_COPIED_BYTES):
            shutil.copy2(path, place, follow_symlinks=False)
            return True
    return False
