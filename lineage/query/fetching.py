"""Keeping a local copy of some of a bucket folder's files."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from lineage.disk import cache_folder, replace_file
from lineage.errors import LineageError
from lineage.staging.copying import copy_entries
from lineage.staging.listing import list_files
from lineage.staging.storage import Entry
from lineage.staging.urls import identity, join
from lineage.summary.names import is_curves_name
from lineage.summary.records import MAX_RECORD_BYTES

_logger = logging.getLogger("lineage")


def fetch(url: str, wanted: Callable[[str], bool], purpose: str) -> str:
    """A folder with just the wanted files. Those that an earlier call for this purpose got are reused."""
    home = _home(url, purpose)
    files, ledger = home / "files", home / "fetched.json"
    with FileLock(home / "lock"):
        entries = {entry.name: entry for entry in list_files(url, wanted) if _can_be_held(url, entry)}
        try:
            known = dict(json.loads(ledger.read_bytes()))
        except (OSError, ValueError, TypeError):
            known = {}
        held = {path.relative_to(files).as_posix(): path for path in files.rglob("*") if path.is_file()}
        current = {
            name: known[name]
            for name in held.keys() & entries.keys()
            if known.get(name) == _versions(entries[name], held[name])
        }
        for entry in _copied(url, [entry for name, entry in entries.items() if name not in current], files):
            current[entry.name] = _versions(entry, files / entry.name)
        # Only now, so that another process that is reading the copy never finds a run without its file.
        for name in held.keys() - current.keys():
            held[name].unlink()
        if current != known:
            replace_file(ledger, json.dumps(current).encode())
    return str(files)


def _home(url: str, purpose: str) -> Path:
    name = hashlib.sha256(os.fsencode(f"{purpose} {identity(url)}")).hexdigest()[:32]
    home = cache_folder() / "buckets" / name
    with contextlib.suppress(OSError):
        (home / "files").mkdir(parents=True, exist_ok=True, mode=0o700)
    if not os.access(home / "files", os.W_OK):
        home = Path(tempfile.mkdtemp(prefix="mindlineage-"))
        atexit.register(shutil.rmtree, home, ignore_errors=True)
        (home / "files").mkdir()
    return home


def _can_be_held(url: str, entry: Entry) -> bool:
    if entry.size > MAX_RECORD_BYTES and not is_curves_name(entry.name):
        fault = f"it has {entry.size} bytes, over the limit of {MAX_RECORD_BYTES}"
    elif not {"", ".", ".."}.isdisjoint(entry.name.split("/")):
        fault = "no folder can have that name; rename it"
    else:
        return True
    _logger.warning("%s: %s", join(url, entry.name), fault)
    return False


def _versions(entry: Entry, copy: Path) -> str:
    status = copy.stat()
    return f"{entry.size} {entry.version} {entry.modified} {status.st_size} {status.st_mtime_ns}"


def _copied(url: str, entries: list[Entry], folder: Path) -> list[Entry]:
    """Halving finds the files that cannot be had, such as one that a live run has just replaced."""
    if not entries:
        return []
    try:
        copy_entries(url, entries, folder)
    except LineageError as error:
        list_files(url, lambda name: False)  # Raises if the fault is the server's.
        if len(entries) == 1:
            _logger.warning("%s", error)
            return []
        middle = len(entries) // 2
        return _copied(url, entries[:middle], folder) + _copied(url, entries[middle:], folder)
    return entries
