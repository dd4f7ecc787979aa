"""The folders in the user's cache that hold mirrors of buckets, and the limit on their size.

Each has `files/`, a `lock`, and a file `size` whose time says when the mirror was last used.
"""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from pathlib import Path

from lineage.disk import cache_folder, replace_file
from lineage.storage.local import walk
from lineage.storage.urls import identity
from lineage.variables import MIRROR_BYTES

_IN_USE_SECONDS = 600
_FORGOTTEN_SECONDS = 30 * 24 * 3600
_BLOCK_BYTES = 4096
_spare: list[Path] = []
"""The temporary folder that stands in for a cache which cannot be written."""


def home_of(url: str) -> tuple[Path, str]:
    """Returns the mirror that a bucket's folder belongs in, and its name there, such as 'runs/a/'.

    That is the folder's own mirror, or else that of the nearest folder above which has one.
    """
    place = above = identity(url)
    below = ""
    while not _has_mirror(above):
        above, _, last = above.rpartition("/")
        if above == "s3:/" or not is_plain(last):
            return _writable_mirror_path(place), ""
        below = f"{last}/{below}"
    return _writable_mirror_path(above), below


def is_plain(name: str) -> bool:
    """Returns whether a key can be a path below a folder."""
    parts = name.replace(os.sep, "/").split("/")
    return {"", ".", ".."}.isdisjoint(parts) and not os.path.splitdrive(name)[0]


def on_disk_size(size: int) -> int:
    return (size // _BLOCK_BYTES + 1) * _BLOCK_BYTES


def size_of(home: Path) -> int:
    try:
        return int((home / "size").read_bytes())
    except (OSError, ValueError):
        return sum(on_disk_size(entry.size) for entry in walk(str(home / "files")))


def note_use(home: Path, size: int) -> None:
    """Stores a mirror's size, which also marks it as used now."""
    replace_file(home / "size", b"%d" % size)


def prune() -> None:
    """Removes the mirrors that were used longest ago, but none that a command may still be reading."""
    limit, total = MIRROR_BYTES.read(), 0
    with contextlib.suppress(OSError):
        for home in sorted(_mirrors_folder().iterdir(), key=_last_use_time, reverse=True):
            total += size_of(home)
            age = time.time() - _last_use_time(home)
            if age > _FORGOTTEN_SECONDS or (total > limit and age > _IN_USE_SECONDS):
                shutil.rmtree(home, ignore_errors=True)


def _has_mirror(place: str) -> bool:
    home = _mirror_path(place)
    return any(os.path.exists(root / home.name / "size") for root in (home.parent, *_spare))


def _last_use_time(home: Path) -> float:
    return (home / "size" if (home / "size").exists() else home).stat().st_mtime


def _mirrors_folder() -> Path:
    return cache_folder() / "buckets"


def _mirror_path(place: str) -> Path:
    return _mirrors_folder() / hashlib.sha256(os.fsencode(place)).hexdigest()[:32]


def _writable_mirror_path(place: str) -> Path:
    """Makes and returns a mirror's folder: a temporary one if the cache cannot be written."""
    home = _mirror_path(place)
    with contextlib.suppress(OSError):
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not os.access(home, os.W_OK):
        if not _spare:
            _spare.append(Path(tempfile.mkdtemp(prefix="mindlineage-")))
            atexit.register(shutil.rmtree, _spare[0], ignore_errors=True)
        home = _spare[0] / home.name
        home.mkdir(exist_ok=True)
    return home
