"""Finding the folders that hold runs, and reading many runs or one, from a folder or a bucket."""

from __future__ import annotations

import contextlib
import gc
import itertools
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar
from zlib import crc32

from lineage.disk import TRASH_NAME, StrPath, is_temporary
from lineage.errors import LineageError
from lineage.process.forks import map_on_cores
from lineage.run import Run
from lineage.storage.mirror import Mirror, mirror_of
from lineage.storage.urls import is_bucket_url
from lineage.summary.annotations import key_of
from lineage.summary.names import is_annotation_name, is_run_file
from lineage.summary.reader import read_folder

Stamp = tuple[Any, ...]
_NameAndPath = tuple[str, str]  # A folder's name below the base, and its path.
_RUN_FILE_SUFFIXES = ("_lineage", ".json")  # A quick first test: most files are data or checkpoints.
_DIGITS = re.compile(r"[0-9]+")
_logger = logging.getLogger("lineage")
_Result = TypeVar("_Result")
PART_SIZE = 1024
USUAL_BASE = "runs"
_WITH_ID = re.compile(r"(.+)@(#?\w+)", re.DOTALL)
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
    def key(self) -> int:
        """A hash of the name and the stamp that, unlike the hash of a str, is the same in each process."""
        stamp = self.stamp
        if len(stamp) == 5:
            return hash((crc32(f"{self.name}/{stamp[0]}".encode("utf-8", "surrogatepass")), stamp[1:]))
        files = (Listing(self.name, "", stamp[start : start + 5]) for start in range(0, len(stamp), 5))
        return hash(tuple(each.key for each in files))

    @property
    def changed(self) -> float:
        return float(max(self.stamp[4::5]) / 1e9)


def scan(base: str) -> Iterator[Listing]:
    """Yields the folders that hold runs, at any depth and in no order."""
    return itertools.chain.from_iterable(scan_in_parts(base, list, map))


def scan_in_parts(
    base: str, visit: Callable[[list[Listing]], _Result], spread: Callable[..., Iterable[Any]] = map_on_cores
) -> Iterator[_Result]:
    """Yields what `visit` returns for each part of the tree. In a large tree it runs in forked processes.

    Links are followed last, so a folder comes once and by its real name.
    """
    try:
        os.scandir(base).close()
    except OSError as error:
        raise LineageError(f"{base}: {error.strerror}; give a folder that holds runs") from error
    walk, folders, listings = _FolderWalk(), [(".", base)], []
    while 0 < len(folders) < PART_SIZE:  # Level by level, until there are enough folders to share out.
        level, folders = folders, []
        listings += walk.listings(level, folders)
    folders.sort(key=itemgetter(0))  # Neighbours share their code and pipeline, which are then decoded once.

    def visit_part(start: int) -> tuple[_Result, _FolderWalk]:
        own, part = _FolderWalk(), folders[start : start + PART_SIZE]
        return visit(own.listings(part, part)), own

    for result, own in spread(visit_part, range(0, len(folders), PART_SIZE)):
        walk.links += own.links
        walk.warnings += own.warnings
        yield result
    yield visit(listings + walk.linked_listings(base))
    for warning in walk.warnings:
        _logger.warning("%s", warning)


@dataclass
class _FolderWalk:
    links: list[_NameAndPath] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    walked: set[str] = field(default_factory=set)
    """The real paths of the trees that are done, once links are being followed."""

    def listings(self, pending: list[_NameAndPath], deeper: list[_NameAndPath]) -> list[Listing]:
        """Empties `pending`. Subfolders go to `deeper`, so they are walked too if that is the same list."""
        found = []
        while pending:
            name, folder = pending.pop()
            if self.walked and _real_prefix(folder) in self.walked:
                continue
            stamp: Stamp = ()
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        child = entry.name
                        if child.endswith(_RUN_FILE_SUFFIXES) and is_run_file(child):
                            stamp += _file_stamp(entry)
                        elif (
                            _is_folder(entry)
                            and child not in (".git", TRASH_NAME)
                            and not is_temporary(child)
                        ):
                            place = child if name == "." else f"{name}/{child}", entry.path
                            (self.links if entry.is_symlink() else deeper).append(place)
            except FileNotFoundError:
                continue
            except OSError as error:
                self.warnings.append(f"{folder}: cannot be listed: {error.strerror}")
            if stamp:
                found.append(Listing(name, folder, stamp))
        return found

    def linked_listings(self, base: str) -> list[Listing]:
        """Walks the linked folders that lead neither above the base nor into a tree that was walked."""
        found, real_base = [], _real_prefix(base)
        self.walked.add(real_base)
        while self.links:
            self.links, links = [], sorted(self.links)
            for link in links:
                real, pending = _real_prefix(link[1]), [link]
                if not real_base.startswith(real) and self.walked.isdisjoint(_path_prefixes(real)):
                    found += self.listings(pending, pending)
                    self.walked.add(real)
        return found


def _real_prefix(folder: str) -> str:
    """Returns the folder's real path, with a separator at its end."""
    return os.path.join(os.path.realpath(folder), "")


def _file_stamp(entry: os.DirEntry[str]) -> Stamp:
    """Returns a file's name, size, inode and times, which tell whether it has changed."""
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


def _path_prefixes(folder: str) -> Iterator[str]:
    return (folder[: found.end()] for found in re.finditer(re.escape(os.sep), folder))


def natural_key(name: str) -> str:
    """Sorts `run_2` before `run_10`."""
    return f"{_DIGITS.sub(_number_sortable_as_text, name)}\0{name}"


def _number_sortable_as_text(number: re.Match[str]) -> str:
    digits = number[0].lstrip("0")
    return f"0{chr(48 + len(digits))}{digits}"


def read_runs(base: StrPath) -> list[Run]:
    """Reads the latest run of each run folder at any depth below `base`, a folder or a bucket URL.

    They come in the order of their names. Damage is logged and listed in a run's `warnings`.
    Raises `LineageError` if `base` cannot be listed.
    """
    mirror = mirror_of(base)
    with collector_paused():
        listings = sorted(scan(mirror.folder), key=lambda listing: natural_key(listing.name))
        return [_log_warnings(run) for listing in listings if (run := read_listed(listing, mirror))]


def load_run(folder: StrPath) -> Run:
    """Reads the run in a folder or at a bucket URL, and names it as the caller spelled it.

    That is the folder's latest run. `FOLDER@ID` is the one whose id is, or starts with, ID. A folder that is
    not found is looked for in `runs`, so that the names which a bare `lineage ls` prints will do. Failing
    that, a tag names the one run there that holds it. Raises `LineageError` if no single run is meant.
    """
    given = os.fspath(folder).rstrip("/") or "/"
    try:
        return _log_warnings(_run_by_name(given))
    except LineageError as error:
        is_a_word = not (is_bucket_url(given) or os.path.isabs(given) or os.path.lexists(given))
        holders = _runs_with_tag(given) if is_a_word else []
        if len(holders) > 1:
            names = ", ".join(run.name for run in holders[:5]) + ", ..." * (len(holders) > 5)
            raise LineageError(f"{len(holders)} runs have the tag {given}: choose from {names}") from error
        if not holders:
            raise
    return _log_warnings(holders[0])


def names_a_run(word: str) -> bool:
    """Tells whether the word is a run's folder, URL or `FOLDER@ID`. Tags do not count."""
    try:
        return bool(word and _run_by_name(word))
    except LineageError:
        return False


def reload_run(run: Run) -> Run:
    """Reads the same run again, also if a later one has taken its folder."""
    latest = _latest_run(run.folder, run.name)
    for each in (latest, *latest.earlier):
        if key_of(each) == key_of(run):
            return each
    raise LineageError(f"{run.folder} no longer holds this run; read the folder again")


def _runs_with_tag(tag: str) -> list[Run]:
    base, found = default_base(), []
    for listing in scan(base):
        if any(map(is_annotation_name, listing.files)) and (run := read_listed(listing, Mirror(base, base))):
            for key, each in named_trainings(run).items():
                if tag in each.tags:
                    found.append(each if each is run else replace(each, name=f"{run.name}@{key}"))
    return sorted(found, key=lambda run: natural_key(run.name))


def _run_by_name(given: str) -> Run:
    """Reads the run at a folder, a URL or `FOLDER@ID`."""
    try:
        return _latest_run(given, given)
    except LineageError:
        found = _WITH_ID.fullmatch(given)
        if not found:
            raise
    place, wanted = found.groups()
    trainings = named_trainings(_latest_run(place, given))
    matches = [wanted] if wanted in trainings else [key for key in trainings if key.startswith(wanted)]
    if len(matches) != 1:
        count = "several trainings" if matches else "no training"
        choices = ", ".join(matches or trainings)
        raise LineageError(f"{place} holds {count} whose id starts with {wanted}; choose from {choices}")
    return trainings[matches[0]]


def _latest_run(place: str, name: str) -> Run:
    if not (is_bucket_url(place) or os.path.exists(place)) and os.path.isdir(os.path.join(USUAL_BASE, place)):
        place = os.path.join(USUAL_BASE, place)
    mirror = mirror_of(place, deep=False)
    try:
        run = read_folder(mirror.folder, name)
    except OSError as error:
        raise LineageError(f"{mirror.source}: {error.strerror}; give the folder of a run") from error
    if run is None:
        raise LineageError(f"{mirror.source} holds no lineage file; give one run, as `lineage ls` lists them")
    return mirror.at_source(run)


def named_trainings(run: Run) -> dict[str, Run]:
    """Returns a folder's runs, oldest first, by what follows the @: the id, or else `#1`, `#2`..."""
    return {each.id or f"#{number}": each for number, each in enumerate((*run.earlier, run), 1)}


def default_base() -> str:
    """Returns `runs` if there is such a folder, or else the current one."""
    return USUAL_BASE if os.path.isdir(USUAL_BASE) else os.curdir


def read_listed(
    listing: Listing, mirror: Mirror, read: Callable[[str, str, list[str]], Run | None] = read_folder
) -> Run | None:
    """Reads a run without logging its damage. Returns None if it was deleted after it was listed."""
    try:
        run = read(listing.folder, listing.name, listing.files)
    except FileNotFoundError:
        return None
    except OSError as error:
        warning = f"{listing.folder}: cannot be read: {error.strerror}"
        run = Run(name=listing.name, folder=listing.folder, warnings=(warning,))
    return run and mirror.at_source(run)


def _log_warnings(run: Run) -> Run:
    for warning in run.warnings:
        _logger.warning("%s", warning)
    return run


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses garbage collection: runs hold no cycles, and looking for some slows a large read."""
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
