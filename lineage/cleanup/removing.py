"""Moving the records of runs to the trash, and back. Checkpoints and other files of the user's stay."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lineage.cleanup.neighbours import listings_in, local_folder, roots_around, runs_in
from lineage.cleanup.trash import Contents, Entry, entries_in, new_entry
from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.query.graph.parents import Family
from lineage.query.table.scanning import USUAL_BASE, default_base, load_run
from lineage.run import Run, Status
from lineage.summary.annotations import key_of
from lineage.summary.names import in_order, is_curves_name, is_lineage_name, is_record_name, run_id_in
from lineage.values import listed

_LOOKALIKE = re.compile(r"lineage-[a-z]+-(?![0-9a-f]+[._])")  # Ours go on with hexadecimal digits.


@dataclass(frozen=True)
class MovedRun:
    """A run whose record went to the trash, or came back."""

    folder: str
    id: str
    files: tuple[str, ...]
    trash: str
    left: tuple[str, ...]
    """What else its folder holds, such as checkpoints and other runs' records."""


def remove_runs(
    runs: Iterable[Run | StrPath], base: StrPath | None = None, *, force: bool = False
) -> list[MovedRun]:
    """Moves the records of runs to the trash in `base`, and returns what was moved.

    `base` defaults to `runs` for a run in there, and else to the folder that holds the run. Raises
    LineageError, before anything is moved, for a run that is live. Without `force` it also does for one that
    has descendants, or that has long been silent.
    """
    chosen = {}
    for given in [runs] if isinstance(runs, (str, os.PathLike, Run)) else runs:
        run = given if isinstance(given, Run) else load_run(given)
        chosen[local_folder(run.folder), key_of(run)] = run.name
    bases = {folder: local_folder(base) if base else _default_trash_base(folder) for folder, _ in chosen}
    latest = runs_in(listings_in(roots_around({*bases, *bases.values()})))
    found = {_identity(each): each for run in latest for each in (*run.earlier, run)}
    family = Family(latest)
    for key, name in chosen.items():
        if key not in found:
            raise LineageError(f"{key[0]} no longer holds {name}; read the run again")
        children = [link.child for link in family.children(found[key]) if _identity(link.child) not in chosen]
        _refuse_if_live_or_parent(name, found[key], children, force)
    batch, entries = time.time_ns(), []
    for number, (folder, run_key) in enumerate(chosen):
        removed = list(chosen)[: number + 1]
        is_last = all(each in removed for each in found if each[0] == folder)
        names = _record_files(found[folder, run_key], folder, is_last)
        contents = Contents(os.path.relpath(folder, bases[folder]), run_key, names, batch)
        entries.append(entry := new_entry(bases[folder], contents))
        entry.fill()
        if folder != os.getcwd():
            with contextlib.suppress(OSError):
                os.rmdir(folder)
    return [_as_moved_run(entry, entry.contents.names) for entry in entries]


def undo_removal(runs: Iterable[StrPath] = (), base: StrPath | None = None) -> list[MovedRun]:
    """Brings runs back from the trash, and returns them. Without `runs`, those that were removed last.

    Raises LineageError, before anything is moved, if a run is not in the trash or another file is in its way.
    """
    given = [os.fspath(each) for each in ([runs] if isinstance(runs, (str, os.PathLike)) else runs)]
    places = [os.getcwd(), default_base(), *(str(p) for each in given for p in Path(each).resolve().parents)]
    bases = [local_folder(base)] if base else list(dict.fromkeys(map(os.path.realpath, places)))
    entries = [entry for each in bases for entry in entries_in(each)]
    chosen = [entry for each in given for entry in _last_removed(_entries_named(each, entries))]
    if not given and not (chosen := _last_removed(entries)):
        raise LineageError(f"the trash of {base or default_base()} is empty; name another folder with --dir")
    # A removal that was killed and then repeated has left two entries.
    keys = {(entry.folder, entry.contents.run) for entry in chosen}
    chosen = [entry for entry in reversed(entries) if (entry.folder, entry.contents.run) in keys]
    for entry in chosen:
        entry.check_room()
    names = [list(entry.held()) for entry in chosen]
    for entry in chosen:
        entry.check_room()
        entry.empty()
    return list(map(_as_moved_run, chosen, names))


def _identity(run: Run) -> tuple[str, str]:
    """Returns the run's real folder, and its key among the runs of that folder."""
    return os.path.realpath(run.folder), key_of(run)


def _default_trash_base(folder: str) -> str:
    usual = Path(USUAL_BASE).resolve()
    return str(usual if usual in Path(folder).parents else Path(folder).parent)


def _refuse_if_live_or_parent(name: str, run: Run, children: list[Run], force: bool) -> None:
    if run.status is Status.RUNNING:
        raise LineageError(f"{name} is running, so nothing was removed: stop it first")
    if run.status is Status.SILENT and not force:
        raise LineageError(f"{name} is silent, and may still be running on {run.host}: if not, give --force")
    if children and not force:
        names = listed(dict.fromkeys(each.name for each in children))
        raise LineageError(
            f"{name} has descendants ({names}), so nothing was removed: name them too, or give --force"
        )


def _record_files(run: Run, folder: str, is_last: bool) -> list[str]:
    """Returns the files of its record, the training's own last. A folder's last run takes the shared ones."""
    ids = {run.id, *map(run_id_in, run.files)} - {None}

    def is_its(name: str) -> bool:
        has_id = run_id_in(name) in ids or any(f"-{each}{end}" in name for each in ids for end in "._")
        is_shared = is_last and not (is_curves_name(name) or run_id_in(name) or _LOOKALIKE.match(name))
        return name in run.files or has_id or is_shared or (is_last and is_lineage_name(name))

    names = [name for name in os.listdir(folder) if is_record_name(name) and is_its(name)]
    names = [name for name in names if os.path.isfile(os.path.join(folder, name))]
    return sorted(in_order(names), key=lambda name: (name in run.files[:1], is_lineage_name(name)))


def _entries_named(given: str, entries: list[Entry]) -> list[Entry]:
    for place, start in ((given, ""), given.rpartition("@")[::2]):
        for folder in (place, os.path.join(USUAL_BASE, place)) if place else ():
            here = [entry for entry in entries if entry.folder == Path(folder).resolve()]
            if found := [entry for entry in here if entry.contents.run.startswith(start)]:
                return found
    held = ", ".join(list(dict.fromkeys(entry.contents.folder for entry in entries))[-5:])
    raise LineageError(f"{given} is not in the trash, which holds {held or 'nothing'}")


def _last_removed(entries: list[Entry]) -> list[Entry]:
    batch = max((entry.contents.batch for entry in entries), default=None)
    return [entry for entry in entries if entry.contents.batch == batch]


def _as_moved_run(entry: Entry, names: list[str]) -> MovedRun:
    left = sorted(set(os.listdir(entry.folder)) - set(names)) if entry.folder.is_dir() else []
    return MovedRun(str(entry.folder), entry.contents.run, tuple(names), str(entry.path.parent), tuple(left))
