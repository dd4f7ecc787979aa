"""Content digests of files and folders, in bounded memory."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from typing import BinaryIO

from lineage.disk import StrPath, cache_folder, is_marker, is_temporary, replace_file
from lineage.summary.names import is_curves_name, is_lineage_name

_CHUNK_BYTES = 1 << 20
_CLOCK_GRAIN_SECONDS = 2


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


def _digest(root: str) -> str:
    digest = hashlib.sha256()
    for name, path, _ in _files(root):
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
    path: str, name: str = "", parents: tuple[tuple[int, int], ...] = ()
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
        for child in sorted(filter(_is_data, os.listdir(path))):
            yield from _files(os.path.join(path, child), f"{name}/{child}".lstrip("/"), (*parents, identity))
    elif not name:
        raise OSError(errno.EINVAL, "neither a file nor a folder", path)


def _is_data(name: str) -> bool:
    return not (is_marker(name) or is_temporary(name) or is_lineage_name(name) or is_curves_name(name))
