"""Finding the folders that hold runs."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from lineage.disk import is_temporary
from lineage.errors import LineageError
from lineage.summary.names import is_lineage_name, is_rank_name

Stamp = tuple[Any, ...]
_Place = tuple[str, str]  # A folder's name below the base, and its path.
_ENDINGS = ("_lineage", ".json")  # A quick first test, for most names below a base are data or checkpoints.
_DIGITS = re.compile(r"[0-9]+")
_logger = logging.getLogger("lineage")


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


def is_run_file(name: str) -> bool:
    return is_lineage_name(name) or is_rank_name(name)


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
