"""Finding the folders that hold runs, and reading many runs or one, from a folder or a bucket."""

from __future__ import annotations

import contextlib
import functools
import gc
import logging
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lineage.disk import StrPath, is_temporary
from lineage.errors import LineageError
from lineage.process.forks import map_on_cores, usable_cores
from lineage.run import Run
from lineage.storage.mirror import Mirror, mirror_of
from lineage.summary.names import is_run_file
from lineage.summary.reader import read_folder

Stamp = tuple[Any, ...]
_Place = tuple[str, str]  # A folder's name below the base, and its path.
_ENDINGS = ("_lineage", ".json")  # A quick first test, for most names below a base are data or checkpoints.
_DIGITS = re.compile(r"[0-9]+")
_logger = logging.getLogger("lineage")
_WORTH_SHARING = 20_000
_inherited: dict[str, Stamp] = {}  # Forked workers read it in place: pickling it would cost what they save.
_MANY_OBJECTS = 50_000


class Listing(NamedTuple):
    name: str
    """The folder's path below the base, or `.` for the base itself."""
    folder: str
    stamp: Stamp
    """For each file that makes the run: its name, size, inode, and times of modification and of change."""

    @property
    def files(self) -> list[str]:
        return list(self.stamp[::5])

    @property
    def changed(self) -> float:
        return float(max(self.stamp[4::5]) / 1e9)


def scan(base: str) -> Iterator[Listing]:
    """At any depth, in no order. Links are followed last, so a folder comes once and by its real name."""
    try:
        os.scandir(base).close()
    except OSError as error:
        raise LineageError(f"{base}: {error.strerror}; give a folder that holds runs") from error
    real_base = os.path.join(os.path.realpath(base), "")
    links: list[_Place] = []
    yield from _walk([(".", base)], links)
    walked = {real_base}
    while links:
        links, now = [], sorted(links)
        for name, path in now:
            real = os.path.join(os.path.realpath(path), "")
            if not real_base.startswith(real) and walked.isdisjoint(_ancestry(real)):
                yield from _walk([(name, path)], links, walked)
                walked.add(real)


def scan_share(base: str, share: int, shares: int, links: list[_Place]) -> Iterator[Listing]:
    """One of several parts of the walk, for processes forked from one. Links are only noted."""
    children: list[_Place] = []
    own = list(_walk([(".", base)], links, deeper=children))
    yield from own if share == 0 else ()
    yield from _walk([place for place in children if hash(place[0]) % shares == share], links)


def _walk(
    pending: list[_Place],
    links: list[_Place],
    walked: set[str] | None = None,
    deeper: list[_Place] | None = None,
) -> Iterator[Listing]:
    """Subfolders go to `deeper` if that is given, instead of being walked."""
    deeper = pending if deeper is None else deeper
    while pending:
        name, folder = pending.pop()
        if walked and os.path.join(os.path.realpath(folder), "") in walked:
            continue
        stamp: Stamp = ()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    child = entry.name
                    if child.endswith(_ENDINGS) and is_run_file(child):
                        stamp += _stamp(entry)
                    elif _is_folder(entry) and child != ".git" and not is_temporary(child):
                        found = child if name == "." else f"{name}/{child}", entry.path
                        (links if entry.is_symlink() else deeper).append(found)
        except FileNotFoundError:
            continue
        except OSError as error:
            _logger.warning("%s: cannot be listed: %s", folder, error.strerror)
        if stamp:
            yield Listing(name, folder, stamp)


def _stamp(entry: os.DirEntry[str]) -> Stamp:
    try:
        status = entry.stat()
    except OSError:
        return entry.name, -1, 0, 0, 2**63  # It never counts as settled, and the reader says what is wrong.
    return entry.name, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads to itself.
        return False


def _ancestry(folder: str) -> Iterator[str]:
    return (folder[: found.end()] for found in re.finditer(re.escape(os.sep), folder))


def natural_key(name: str) -> str:
    """Sorts `run_2` before `run_10`."""
    return f"{_DIGITS.sub(_with_length, name)}\0{name}"


def _with_length(number: re.Match[str]) -> str:
    digits = number[0].lstrip("0")
    return f"0{chr(48 + len(digits))}{digits}"


def changes(base: str, known: dict[str, Stamp]) -> tuple[list[Listing], set[str]]:
    """The folders to read, and the names in the index that no longer hold."""
    if len(known) >= _WORTH_SHARING and (cores := usable_cores()) > 1:
        _inherited.update(known)
        try:
            results = map_on_cores(functools.partial(_check_share, base, cores), range(cores))
        finally:
            _inherited.clear()
        shares = [each for each in results if each is not None]
        listings = [listing for changed, _ in shares for listing in changed]
        # A deleted run, like a link, is rare enough to be left to the walk below.
        if len(shares) == cores and sum(met for _, met in shares) == len(known):
            return listings, {listing.name for listing in listings if listing.name in known}
    outdated, listings = set(known), []
    for listing in scan(base):
        if known.get(listing.name) == listing.stamp:
            outdated.remove(listing.name)
        else:
            listings.append(listing)
    return listings, outdated


def _check_share(base: str, shares: int, share: int) -> tuple[list[Listing], int] | None:
    """What changed, and how many known folders were met. None if there are links to follow."""
    links: list[tuple[str, str]] = []
    changed, met = [], 0
    for listing in scan_share(base, share, shares, links):
        stamp = _inherited.get(listing.name)
        met += stamp is not None
        if stamp != listing.stamp:
            changed.append(listing)
    return None if links else (changed, met)


def read_runs(base: StrPath) -> list[Run]:
    """The latest training of each run folder at any depth below `base`, a folder or a bucket URL.

    They come in the order of their names. Damage is logged and listed in a run's `warnings`.
    """
    mirror = mirror_of(base)
    with collector_paused():
        listings = sorted(scan(mirror.folder), key=lambda listing: natural_key(listing.name))
        return [_reported(run) for listing in listings if (run := read_listed(listing, mirror))]


def load_run(folder: StrPath) -> Run:
    """Like `read_run`, but also from a bucket, and named as the caller spelled it."""
    mirror = mirror_of(folder, deep=False)
    try:
        run = read_folder(mirror.folder, os.fspath(folder).rstrip("/") or "/")
    except OSError as error:
        raise LineageError(f"{mirror.source}: {error.strerror}; give the folder of a run") from error
    if run is None:
        raise LineageError(f"{mirror.source} holds no lineage file; give one run, as `lineage ls` lists them")
    return _reported(mirror.at_source(run))


def read_listed(
    listing: Listing, mirror: Mirror, read: Callable[[str, str, list[str]], Run | None] = read_folder
) -> Run | None:
    """Quietly. None if the folder has been deleted since it was listed."""
    try:
        run = read(listing.folder, listing.name, listing.files)
    except FileNotFoundError:
        return None
    except OSError as error:
        warning = f"{listing.folder}: cannot be read: {error.strerror}"
        run = Run(name=listing.name, folder=listing.folder, warnings=(warning,))
    return run and mirror.at_source(run)


def _reported(run: Run) -> Run:
    for warning in run.warnings:
        _logger.warning("%s", warning)
    return run


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Runs hold no cycles, and searching a growing heap for some would slow a large read."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                # This makes them old at once, so that the next young collection need not visit them all.
                gc.freeze()
                gc.unfreeze()
            gc.enable()
