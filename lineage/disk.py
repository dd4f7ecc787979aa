"""Where we keep caches, and how we replace a file."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Union

StrPath = Union[str, "os.PathLike[str]"]
_CANNOT_RENAME = {errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EPERM, errno.EXDEV, errno.EINVAL}
MARKER_PREFIX = ".lineage-staged-"
_C2NET_MARKERS = frozenset({".code_cache_file", ".dataset_cache_file", ".pretrainmodel_cache_file"})


def cache_folder() -> Path:
    """The user's cache, which may be deleted at any time. It need not exist, or be writable."""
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
    return name in _C2NET_MARKERS or name.startswith(MARKER_PREFIX) or is_temporary(name)


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[str]:
    """A temporary path to write, which takes the place of `path` if the block ends well.

    So a reader, or a SIGKILL, finds the old content or the new, and never a part.
    """
    temporary = os.path.join(os.path.dirname(path), temporary_name())
    try:
        yield temporary
        put_in_place(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def put_in_place(temporary: StrPath, path: StrPath) -> None:
    """Renames a file. Where a mount cannot, as some of object stores, it is copied, which is not atomic."""
    try:
        os.replace(temporary, path)
    except OSError as error:
        if error.errno not in _CANNOT_RENAME:
            raise
        shutil.copyfile(temporary, path)
        os.unlink(temporary)


def replace_file(path: StrPath, content: bytes) -> None:
    with replacing(path) as temporary, open(temporary, "xb") as file:
        file.write(content)
