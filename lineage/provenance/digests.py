"""Content digests of files and folders, in bounded memory."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import heapq
import itertools
import os
import re
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, NamedTuple

from lineage.disk import StrPath, cache_folder, is_marker, make_folders, replace_file
from lineage.process.threads import in_parallel
from lineage.summary.names import is_record_name

_CHUNK_BYTES = 1 << 20
_CLOCK_GRAIN_SECONDS = 2
_NAMES_AT_ONCE = 50_000
_FILES_AT_ONCE = 256
_MAX_THREADS = 8
_TOOLS_FILE = re.compile(
    r"\.git(ignore|attributes|keep|modules)?|\.(hg|svn|bzr|dvc|cache)"  # Version control and downloaders.
    r"|__pycache__|\.ipynb_checkpoints|\.idea|\.vscode|\..+\.sw[op]"  # Python and editors.
    r"|\.DS_Store|\._.+|__MACOSX|Thumbs\.db|desktop\.ini|\.Trash(-[0-9]+|es)?|\.nfs[0-9a-f]+|lost\+found"
)
hashed_bytes = [0]
"""What this process has hashed so far, roughly, to show progress by."""


class Survey(NamedTuple):
    """What the files of a folder, or one file, look like from outside."""

    files: int
    size: int
    first_change: float
    last_change: float
    """Of the files and of the folders, whose time tells of a deleted file."""
    stamp: str
    """A hash of the files' names, sizes, inodes and times."""


def stream_digest(file: BinaryIO) -> str:
    """Returns what `sha256sum` prints, after `sha256:`."""
    digest = hashlib.sha256()
    while chunk := file.read(_CHUNK_BYTES):
        digest.update(chunk)
        hashed_bytes[0] += len(chunk)
    return f"sha256:{digest.hexdigest()}"


def file_digest(path: StrPath) -> str:
    """Returns a file's SHA-256, after `sha256:`. Raises OSError."""
    with open(path, "rb") as file:
        return stream_digest(file)


def folder_digest(files: Iterable[tuple[str, str]]) -> str:
    """Returns a folder's digest from each file's relative name and digest, in the order of `folder_files`."""
    digest = hashlib.sha256()
    for name, content in files:
        digest.update(b"%b\0%b\n" % (os.fsencode(name), content.encode()))
    return f"sha256:{digest.hexdigest()}"


def data_digest(path: StrPath, *, cached: bool = False) -> str:
    """Returns a file's digest, or a folder's over all its bytes and relative names. Raises OSError.

    `cached` trusts an earlier result while every file's name, size, inode and times are unchanged.
    The main thread has a folder's large files hashed on all cores. Any other may run beside a training.
    """
    root, parallel = os.path.abspath(path), threading.current_thread() is threading.main_thread()
    if cached:
        return surveyed_digest(root, survey(root), parallel=parallel)
    return _uncached_digest(root, parallel)


def surveyed_digest(root: str, before: Survey, *, parallel: bool = True) -> str:
    """Returns the digest of what `before` describes, from the cache if it can. Raises OSError."""
    entry = cache_folder() / "digests" / hashlib.sha256(os.fsencode(root)).hexdigest()
    with contextlib.suppress(OSError, ValueError):
        known_stamp, known_digest = entry.read_text().split()
        if known_stamp == before.stamp and len(known_digest) == len("sha256:") + 64:
            return known_digest
    # A further change within the same tick of the file system's clock would leave the stamp as it is.
    is_settled = time.time() - before.last_change > _CLOCK_GRAIN_SECONDS
    digest = _uncached_digest(root, parallel)
    if survey(root).stamp != before.stamp:
        raise OSError(errno.EBUSY, "the data changed while it was read", root)
    if is_settled:
        with contextlib.suppress(OSError):
            make_folders(entry.parent)
            replace_file(entry, f"{before.stamp} {digest}".encode())
    return digest


def has_digest(path: StrPath, digest: str) -> bool:
    """Returns whether a file or folder, read again in full, is what was recorded. Raises OSError."""
    if data_digest(path) == digest:
        return True
    # The folder digests of older runs also count what tools keep among the data.
    root = os.path.abspath(path)
    with contextlib.suppress(OSError):
        names = (part for name, _, _ in folder_files(root, _is_users_file) for part in name.split("/"))
        return not all(map(is_data, names)) and _uncached_digest(root, True, _is_users_file) == digest
    return False


def survey(root: str) -> Survey:
    """Looks at each file that the digest counts, and reads none. Raises OSError."""
    stamp, files, size, first, last = hashlib.sha256(), 0, 0, float("inf"), 0.0
    for name, _, status in _walk(root, is_data):
        last = max(last, status.st_ctime if stat.S_ISREG(status.st_mode) else status.st_mtime)
        if stat.S_ISREG(status.st_mode):
            facts = name, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
            stamp.update(ascii(facts).encode())
            files, size, first = files + 1, size + status.st_size, min(first, status.st_ctime)
    return Survey(files, size, first, last, stamp.hexdigest())


def _is_users_file(name: str) -> bool:
    """Returns False for the names of our own records and markers."""
    return not (is_marker(name) or is_record_name(name))


def is_data(name: str) -> bool:
    """Returns whether a folder's digest counts a file or folder of this name."""
    return _is_users_file(name) and not _TOOLS_FILE.fullmatch(name)


def folder_files(
    root: str, counts: Callable[[str], bool] = is_data
) -> Iterator[tuple[str, str, os.stat_result]]:
    """Yields each file's relative name, path and status, in a fixed order. A lone file has no name."""
    return (each for each in _walk(root, counts) if stat.S_ISREG(each[2].st_mode))


def _uncached_digest(root: str, parallel: bool, counts: Callable[[str], bool] = is_data) -> str:
    if os.path.isfile(root):
        return file_digest(root)
    return folder_digest(_hash_files(folder_files(root, counts), (os.cpu_count() or 1) if parallel else 1))


def _hash_files(files: Iterator[tuple[str, str, os.stat_result]], threads: int) -> Iterator[tuple[str, str]]:
    """Yields names and digests in order. Only large files go to threads: small ones fight for the GIL."""
    while batch := list(itertools.islice(files, _FILES_AT_ONCE)):
        large = [path for _, path, status in batch if threads > 1 and status.st_size >= _CHUNK_BYTES]
        ready = dict(zip(large, in_parallel(file_digest, large, threads=min(threads, _MAX_THREADS))))
        yield from ((name, ready.get(path) or file_digest(path)) for name, path, _ in batch)


def _walk(
    path: str, counts: Callable[[str], bool], name: str = "", parents: tuple[tuple[int, int], ...] = ()
) -> Iterator[tuple[str, str, os.stat_result]]:
    """Yields files and folders. Links are followed, as loaders follow them, but not in a circle."""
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
        yield name, path, status
        inside, below = os.path.join(path, ""), f"{name}/".lstrip("/")
        for child in filter(counts, _sorted_names(path)):
            yield from _walk(inside + child, counts, below + child, (*parents, identity))
    elif not name:
        raise OSError(errno.EINVAL, "neither a file nor a folder", path)


def _sorted_names(folder: str) -> Iterator[str]:
    """Merges sorted batches, each kept as one string, since a list of a million names takes 80 MB."""
    batches = []
    with os.scandir(folder) as entries:
        while names := sorted(each.name for each in itertools.islice(entries, _NAMES_AT_ONCE)):
            batches.append("/".join(names))
    return heapq.merge(*((found[0] for found in re.finditer("[^/]+", batch)) for batch in batches))
