"""Which folders MindInsight 2.3.1 finds below a base, in which order, and what can go wrong there."""

from __future__ import annotations

import contextlib
import datetime
import os
import re
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["chokes", "damaged", "dropped", "misread", "hidden"]
MAX_FOLDERS = 999
_SECONDS = re.compile(r"summary\.(\d+)")


@dataclass(frozen=True)
class Finding:
    """One thing that `check` reports.

    chokes: it breaks MindInsight for other runs too.
    damaged: the file cannot be read whole, by any reader.
    dropped: MindInsight reads the folder, and shows no row for it.
    misread: MindInsight shows a row, but not all of it or not the right one.
    hidden: MindInsight never gets to the folder.
    """

    kind: Kind
    run: str
    """The folder, relative to the base."""
    file: str | None
    """Its name in that folder, where one file is at fault."""
    cause: str


@dataclass
class Discovery:
    times: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each folder that it found: the seconds in its latest file's name, and that file's time."""
    chokes: list[Finding] = field(default_factory=list)
    """Any of these keeps every run from loading."""

    def in_loading_order(self) -> list[str]:
        """Returns the folders' names as MindInsight loads them, newest first."""
        return sorted(self.times, key=lambda name: (-int(self.times[name][1]), "" if name == "." else name))


def discover(base: str) -> Discovery:
    """Returns the folders that MindInsight would find, and the file names that would stop it."""
    found = Discovery()
    for entry in real_entries(base):
        is_folder = entry.is_dir()
        for file in real_entries(entry.path) if is_folder else [entry]:
            if len(found.times) == MAX_FOLDERS:
                return found
            if file.is_file() and not file.name.endswith("_explain"):
                _date_folder_by_file(file, entry.name if is_folder else ".", found)
    return found


def _date_folder_by_file(file: os.DirEntry[str], name: str, found: Discovery) -> None:
    try:
        seconds = seconds_in_name(file.name)
    except (ValueError, OSError):
        cause = "the number in its name is no time in seconds (milliseconds?), so no run loads"
        found.chokes.append(Finding("chokes", name, file.name, cause))
        return
    is_graph = file.name.endswith(".pb") and not re.fullmatch(r"memory_usage_\d+\.pb", file.name)
    if seconds is None and not is_graph:
        return
    created = file.stat().st_ctime if seconds is None else seconds
    if name not in found.times or found.times[name][0] < created:
        found.times[name] = created, file.stat().st_mtime


def seconds_in_name(name: str) -> int | None:
    """Returns a name's time, or None if MindInsight skips it. Raises ValueError or OSError as it does."""
    if number := _SECONDS.search(name):
        with contextlib.suppress(OverflowError):
            datetime.datetime.fromtimestamp(int(number[1])).astimezone()
            return int(number[1])
    return None


def real_entries(folder: str) -> list[os.DirEntry[str]]:
    """Returns a folder's entries without the links, oldest first."""
    dated = []
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                if not entry.is_symlink():
                    dated.append((entry.stat().st_mtime, entry))
    return [entry for _, entry in sorted(dated, key=lambda pair: pair[0])]
