"""Content digests of files and folders, in bounded memory."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO

from lineage.disk import StrPath, cache_folder, is_marker, is_temporary, replace_file
from lineage.summary.names import is_record_name

_CHUNK_BYTES = 1 << 20
_CLOCK_GRAIN_SECONDS = 2
_TOOLS_FILE = re.compile(
    r"\.git(ignore|attributes|keep|modules)?|\.(hg|svn|bzr|dvc|cache)"  # Version control and downloaders.
    r"|__pycache__|\.ipynb_checkpoints|\.idea|\.vscode|\..+\.sw[op]"  # Python and editors.
    r"|\.DS_Store|\._.+|__MACOSX|Thumbs\.db|desktop\.ini|\.Trash(-[0-9]+|es)?|\.nfs[0-9a-f]+|lost\+found"
)


def stream_digest(file: BinaryIO) -> str:
    """What `sha256sum` prints, after `sha256:`."""
    digest = hashlib.sha256()
    while chunk := file.read(_CHUNK_BYTES):
        digest.update(chunk)
    return f"sha256:{digest.hexdigest()}"


def file_digest(path: StrPath) -> str:
    with open(path, "rb") as file:
        return stream_digest(file)


def data_digest(path: StrPath, *, cached: bool = False) -> str:
    """A file's digest, or a folder's over all its bytes and relative names. Raises OSError.

    `cached` trusts an earlier result while every file's name, size, inode and times are unchanged.
    """
    root = os.path.abspath(path)
    if not cached:
        return _digest(root)
    stamp, settled = _stamp(root)
    entry = cache_folder() / "digests" / hashlib.sha256(os.fsencode(root)).hexdigest()
    with contextlib.suppress(OSError, ValueError):
        known_stamp, known_digest = entry.read_text().split()
        if known_stamp == stamp and len(known_digest) == len("sha256:") + 64:
            return known_digest
    digest = _digest(root)
    if _stamp(root)[0] != stamp:
        raise OSError(errno.EBUSY, "the data changed while it was read", root)
    if settled:
        with contextlib.suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            replace_file(entry, f"{stamp} {digest}".encode())
    return digest


def size_and_digest(path: StrPath, *, cached: bool = False) -> tuple[int, str]:
    """Of a file, or of the files in a folder that `data_digest` counts. Raises OSError."""
    digest = data_digest(path, cached=cached)
    return sum(status.st_size for _, _, status in _files(os.path.abspath(path))), digest


def has_digest(path: StrPath, digest: str) -> bool:
    """Whether a file or folder, read again in full, is what was recorded. Raises OSError."""
    if data_digest(path) == digest:
        return True
    # The folder digests of older runs also count what tools keep among the data.
    root = os.path.abspath(path)
    with contextlib.suppress(OSError):
        holds_such = any(
            not _is_data(part) for name, _, _ in _files(root, _is_users) for part in name.split("/")
        )
        return holds_such and _digest(root, _is_users) == digest
    return False


def _is_users(name: str) -> bool:
    return not (is_marker(name) or is_temporary(name) or is_record_name(name))


def _is_data(name: str) -> bool:
    return _is_users(name) and not _TOOLS_FILE.fullmatch(name)


def _digest(root: str, counts: Callable[[str], bool] = _is_data) -> str:
    digest = hashlib.sha256()
    for name, path, _ in _files(root, counts):
        if not name:
            return file_digest(path)
        digest.update(b"%b\0%b\n" % (os.fsencode(name), file_digest(path).encode()))
    return f"sha256:{digest.hexdigest()}"


def _stamp(root: str) -> tuple[str, bool]:
    """A hash of the files' names, sizes and times, and whether a further change would alter it."""
    digest, newest = hashlib.sha256(), 0.0
    for name, _, status in _files(root):
        facts = name, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        digest.update(ascii(facts).encode())
        newest = max(newest, status.st_ctime)
    return digest.hexdigest(), time.time() - newest > _CLOCK_GRAIN_SECONDS


def _files(
    path: str,
    counts: Callable[[str], bool] = _is_data,
    name: str = "",
    parents: tuple[tuple[int, int], ...] = (),
) -> Iterator[tuple[str, str, os.stat_result]]:
    """Regular files in a fixed order. Links are followed, as loaders follow them, but not in a circle."""
    try:
        status = os.stat(path)
    except OSError:
        if name and os.path.islink(path):
            return
        raise
    identity = status.st_dev, status.st_ino
    if stat.S_ISREG(status.st_mode):
        yield name, path, status
    elif stat.S_ISDIR(status.st_mode) and identity not in parents:
        for child in sorted(filter(counts, os.listdir(path))):
            below = f"{name}/{child}".lstrip("/")
            yield from _files(os.path.join(path, child), counts, below, (*parents, identity))
    elif not name:
        raise OSError(errno.EINVAL, "neither a file nor a folder", path)
