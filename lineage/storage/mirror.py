"""A bucket's lineage files, copied into the cache so that everything else needs to know only folders."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from lineage.disk import StrPath, cache_folder, replace_file
from lineage.errors import LineageError
from lineage.process.locks import locked
from lineage.run import Run
from lineage.storage.backend import Entry
from lineage.storage.copying import copy_entries
from lineage.storage.listing import list_files
from lineage.storage.urls import identity, is_bucket_url, join, location
from lineage.summary.names import is_curves_name, is_run_file
from lineage.summary.records import MAX_RECORD_BYTES
from lineage.summary.typed_json import amended

_logger = logging.getLogger("lineage")


@dataclass(frozen=True)
class Mirror:
    source: str
    folder: str
    """Where the files of `source` are on this machine. A local folder is its own mirror."""

    def folder_of(self, name: str) -> str:
        return self.folder if name == "." else os.path.join(self.folder, name)

    def at_source(self, run: Run) -> Run:
        """The run with its folder, and the files in its warnings, named as the user knows them."""
        if self.source == self.folder:
            return run
        folder = self.source.rstrip("/") + run.folder.removeprefix(self.folder)
        return amended(
            run,
            folder=folder,
            warnings=tuple(warning.replace(run.folder, folder) for warning in run.warnings),
            earlier=tuple(map(self.at_source, run.earlier)),
        )


def mirror_of(source: StrPath, *, deep: bool = True) -> Mirror:
    """Up to date as of now. Without `deep`, only the folder's own files are fetched."""
    place = location(source)
    if not is_bucket_url(place):
        return Mirror(place, place)

    def wanted(name: str) -> bool:
        return (deep or "/" not in name) and is_run_file(name.rpartition("/")[2])

    return Mirror(place, fetch(join(place, ""), wanted, "runs" if deep else "run"))


def with_local_files(runs: Iterable[Run]) -> list[Run]:
    """The same runs, each with a `folder` on this machine that also holds its curves."""
    return [_with_curves(run) if is_bucket_url(run.folder) else run for run in runs]


def _with_curves(run: Run) -> Run:
    def wanted(name: str) -> bool:
        return "/" not in name and (is_run_file(name) or is_curves_name(name))

    folder = fetch(join(run.folder, ""), wanted, "curves")
    return amended(run, folder=folder, earlier=tuple(amended(each, folder=folder) for each in run.earlier))


def fetch(url: str, wanted: Callable[[str], bool], purpose: str) -> str:
    """A folder with just the wanted files. Those that an earlier call for this purpose got are reused."""
    home = _home(url, purpose)
    files, versions_file = home / "files", home / "fetched.json"
    with locked(home / "lock"):
        entries = {entry.name: entry for entry in list_files(url, wanted) if _can_be_held(url, entry)}
        try:
            known = dict(json.loads(versions_file.read_bytes()))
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
            replace_file(versions_file, json.dumps(current).encode())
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
