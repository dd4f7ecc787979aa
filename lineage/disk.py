"""Where we keep caches, and how we make and replace files."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Union

StrPath = Union[str, "os.PathLike[str]"]
_CANNOT_RENAME = {errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EPERM, errno.EXDEV, errno.EINVAL}
MARKER_PREFIX = ".lineage-staged-"
TRASH_NAME = ".lineage-trash"
_MARKERS = frozenset({TRASH_NAME, ".code_cache_file", ".dataset_cache_file", ".pretrainmodel_cache_file"})

# MindSpore sets the process's umask to 077 for good when it first makes a folder.
_FIRST_UMASK = os.umask(0o077)
os.umask(_FIRST_UMASK)


class Stamp(NamedTuple):
    """What changes when a file is written again or replaced."""

    inode: int
    size: int
    mtime_ns: int


def stamp_of(file: StrPath | int) -> Stamp | None:
    """Returns the stamp of a regular file, by path or descriptor, or None if there is no such file."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def follow_first_umask(path: StrPath) -> None:
    """Gives a file or folder that we have just made the mode that the first umask allows."""
    with contextlib.suppress(OSError):  # Some mounts have no modes.
        mode = os.stat(path).st_mode
        missing = (0o077 if stat.S_ISDIR(mode) else 0o066) & ~_FIRST_UMASK
        if missing and not mode & 0o077:
            os.chmod(path, stat.S_IMODE(mode) | missing)


def make_folders(path: StrPath, *, exist_ok: bool = True) -> None:
    """Works as `os.makedirs`, under the umask that the process began with."""
    folder = Path(path)
    if not os.path.exists(folder.parent) and folder.parent != folder:
        make_folders(folder.parent)
    try:
        folder.mkdir()
    except OSError:
        if not (exist_ok and folder.is_dir()):
            raise
    else:
        follow_first_umask(folder)


def cache_folder() -> Path:
    """Returns the user's cache, which may be deleted at any time. It need not exist, or be writable."""
    chosen = os.environ.get("LINEAGE_CACHE_DIR")
    if chosen:
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "mindlineage").absolute()


def temporary_name() -> str:
    # It must not hold the target's name: MindInsight would take it for a summary file.
    return f".lineage-{os.urandom(6).hex()}.tmp"


def is_temporary(name: str) -> bool:
    """Whether a name is one that we use for a file or folder while we write it."""
    return name.startswith(".lineage-") and name.endswith(".tmp")


def is_marker(name: str) -> bool:
    """Whether a file or folder name is bookkeeping, ours or c2net's, and so no part of the data."""
    return name in _MARKERS or name.startswith(MARKER_PREFIX) or is_temporary(name)


@contextlib.contextmanager
def replacing(path: StrPath, *, spare: StrPath | None = None) -> Iterator[str]:
    """Yields a temporary path to write, which takes the place of `path` if the block ends well.

    So a reader, or a SIGKILL, finds the old content or the new, and never a part.
    """
    temporary = os.path.join(os.path.dirname(path), temporary_name())
    try:
        yield temporary
        follow_first_umask(temporary)
        put_in_place(temporary, path, spare=spare)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def put_in_place(temporary: StrPath, path: StrPath, *, spare: StrPath | None = None) -> None:
    """Renames a file. Where a mount cannot, as some of object stores, it is copied, which a kill can tear.

    For that time a whole copy lies at `spare`, where readers must look too.
    """
    try:
        os.replace(temporary, path)
    except OSError as error:
        if error.errno not in _CANNOT_RENAME:
            raise
        # A spare that is still there may be the only whole copy.
        needs_spare = spare and os.path.exists(path) and not os.path.exists(spare)
        for target in (spare, path) if spare and needs_spare else (path,):
            shutil.copyfile(temporary, target)
            follow_first_umask(target)
        if spare:
            Path(spare).unlink(missing_ok=True)
        os.unlink(temporary)


def replace_file(path: StrPath, content: bytes, *, spare: StrPath | None = None) -> None:
    with replacing(path, spare=spare) as temporary, open(temporary, "xb") as file:
        file.write(content)
