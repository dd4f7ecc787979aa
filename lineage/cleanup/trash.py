"""The trash of a folder of runs: `.lineage-trash/<entry>/`, with one entry for each run that was removed.

An entry has a list of the run's files, written first, and the files under their numbers in it. So no reader,
MindInsight included, takes them for a run.
"""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from lineage.disk import TRASH_NAME, make_folders, put_in_place, replace_file
from lineage.errors import LineageError
from lineage.run import Run
from lineage.summary.names import is_record_name
from lineage.summary.reader import assemble, read_file
from lineage.summary.records import DamageError
from lineage.summary.typed_json import dump, load

_LIST_NAME = "files.json"


@dataclass(frozen=True)
class Contents:
    folder: str
    """Relative to the folder that holds the trash, so that the two can move together."""
    run: str
    """What `key_of` gives for it."""
    names: list[str]
    """In the order of their removal. The run is seen until its last file has gone."""
    batch: int
    """When the command began, in nanoseconds."""


@dataclass(frozen=True)
class Entry:
    path: Path
    contents: Contents

    @property
    def folder(self) -> Path:
        return Path(os.path.normpath(self.path.parents[1] / self.contents.folder))

    def fill(self) -> None:
        make_folders(self.path)
        replace_file(self.path / _LIST_NAME, dump(self.contents))
        for number, name in enumerate(self.contents.names):
            put_in_place(self.folder / name, self.path / str(number))

    def held(self) -> dict[str, Path]:
        """Returns the place of each file that the entry has, by its name in the run's folder."""
        places = {name: self.path / str(number) for number, name in enumerate(self.contents.names)}
        return {name: place for name, place in places.items() if os.path.lexists(place)}

    def run(self) -> Optional[Run]:
        held = self.held()
        return assemble(str(self.folder), self.contents.folder, held, lambda name: read_file(str(held[name])))

    def check_room(self) -> None:
        """Raises if bringing the files back would replace another."""
        for name, place in self.held().items():
            if os.path.lexists(self.folder / name) and not _is_one_file(self.folder / name, place):
                raise LineageError(f"another {self.folder / name} is in the way: move it, and undo again")

    def empty(self) -> None:
        """Brings the files back."""
        make_folders(self.folder)
        for name, place in reversed(self.held().items()):
            target = self.folder / name
            if target.exists() and target.stat().st_size >= place.stat().st_size:
                place.unlink()
            else:
                put_in_place(place, target)
        (self.path / _LIST_NAME).unlink()
        for folder in (self.path, self.path.parent):
            with contextlib.suppress(OSError):
                folder.rmdir()


def new_entry(base: str, contents: Contents) -> Entry:
    return Entry(Path(base, TRASH_NAME, f"{contents.batch}-{os.urandom(4).hex()}"), contents)


def entries_in(base: str) -> list[Entry]:
    """Returns them oldest first. One without a whole list holds no file yet."""
    entries = []
    for path in sorted(Path(base, TRASH_NAME).glob(f"*/{_LIST_NAME}")):
        with contextlib.suppress(FileNotFoundError, DamageError):
            contents = load(Contents, path.read_bytes())
            if all(is_record_name(name) and os.path.basename(name) == name for name in contents.names):
                entries.append(Entry(path.parent, contents))
    return entries


def _is_one_file(first: Path, second: Path) -> bool:
    """Tells whether one file is the start of the other, as when a move by copying was killed."""
    shorter, longer = sorted((first.read_bytes(), second.read_bytes()), key=len)
    return longer.startswith(shorter)
