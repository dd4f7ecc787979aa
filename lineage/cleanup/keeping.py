"""Which checkpoints must stay. Any doubt keeps a file, and one reason is enough."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lineage.cleanup.best import best_checkpoints, has_unmatched_scores, last_checkpoints, saved_with
from lineage.errors import LineageError
from lineage.provenance.digests import folder_files
from lineage.provenance.snapshot import read_snapshots
from lineage.query.graph.files import NO_TRAINING, codes_of, files_of, folders_above, reads_of
from lineage.query.graph.parents import Family
from lineage.query.graph.relocation import local_places
from lineage.query.table.scanning import USUAL_BASE
from lineage.run import Checkpoint, Code, Run, Status
from lineage.values import flatten

MAY_BE_LIVE = (Status.RUNNING, Status.SILENT)
_PATTERN = re.compile(r"/[^/]*[*?{%].*")  # `out/net-*.ckpt` stands for its folder.


@dataclass(frozen=True)
class StoredCheckpoint:
    """A checkpoint that is on the disk."""

    run: str
    path: str
    size: int
    kept: str | None
    """Why it stays. None if it can go, or has gone."""


class Candidate(NamedTuple):
    run: Run
    checkpoint: Checkpoint
    place: str
    """Where it is now, if the project has moved."""
    files: dict[str, os.stat_result]
    """The real path of its file, or of each member of its folder that is there."""
    kept: str | None = None


def judged_checkpoints(runs: list[Run], own: set[int], links: Iterable[str]) -> list[Candidate]:
    """Returns the checkpoints on the disk of the runs whose `id()` is in `own`, each with why it stays.

    `runs` are the latest of each folder, and `links` the paths of symbolic links.
    """
    targets = set(map(os.path.realpath, links))
    family, needed, candidates = Family(runs), _Needed(), []
    for latest in runs:
        for run in (*latest.earlier, latest):
            stored = _checkpoints_on_disk(run)
            reasons = _own_reasons(run, stored, family) if id(latest) in own else {}
            general = _reason_to_keep_all(run, latest) if id(latest) in own else f"{run.name} recorded it too"
            linked = dict.fromkeys(_linked_places(stored, targets), "a symbolic link leads to it")
            for each in stored:
                reason = general or reasons.get(each.place) or linked.get(each.place)
                for path in each.files if reason else ():
                    needed.add(path, f"{run.name} needs the same file")
                candidates += [each._replace(kept=reason)] if id(latest) in own else []
            needed.add_uses(run, stored)
    return [each._replace(kept=each.kept or needed.reason_for(each)) for each in candidates]


def _checkpoints_on_disk(run: Run) -> list[Candidate]:
    latest = {each.path: each for each in files_of(run.training or NO_TRAINING)}
    saved = [each for each in files_of(run.training or NO_TRAINING) if latest[each.path] is each]
    places = local_places(run, (), lambda path, place: _size_agrees(place, latest[path])) if saved else {}
    found = []
    for each in (each for each in saved if not each.rotated):
        place = places.get(each.path, each.path)
        if files := dict(_stat_checkpoint_files(each, place)):
            found.append(Candidate(run, each, place, files))
    return found


def _size_agrees(place: str, checkpoint: Checkpoint) -> bool:
    return os.path.isdir(place) or os.path.getsize(place) == checkpoint.size


def _stat_checkpoint_files(checkpoint: Checkpoint, place: str) -> Iterator[tuple[str, os.stat_result]]:
    paths = [os.path.join(place, name) for name in checkpoint.members] or [place]
    if not checkpoint.members and os.path.isdir(place):
        with contextlib.suppress(OSError):
            paths = [path for _, path, _ in folder_files(place)]
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            yield os.path.realpath(path), os.stat(path)


def _linked_places(stored: list[Candidate], targets: set[str]) -> Iterator[str]:
    """Yields the checkpoints that a link leads to. One to a folder that holds them all singles out none."""
    ways = [{way for path in each.files for way in (path, *folders_above(path))} for each in stored]
    chosen = targets.difference(set.intersection(*ways)) if ways else targets
    return (each.place for each, its_ways in zip(stored, ways) if its_ways & chosen)


def _reason_to_keep_all(run: Run, latest: Run) -> str | None:
    if run.status in MAY_BE_LIVE:
        return f"the run is {run.status}"
    if run.tags or latest.tags:  # The folder's name stands for all of its runs.
        return "the run is tagged"
    if has_unmatched_scores(run):
        return "it may be the best: the run's scores name no checkpoint"
    return "the run's record is damaged" if latest.warnings else None


def _own_reasons(run: Run, stored: list[Candidate], family: Family) -> dict[str, str]:
    """Returns a reason for each place that the run itself needs, or that it has no right to."""
    # A file that has been replaced or cut short must not pass for the last or best, and let the real one go.
    whole = [each.checkpoint for each in stored if _looks_unchanged(each)]
    saved, reasons = [each.checkpoint for each in stored], {}
    for choices in (saved, whole):
        reasons.update({each.path: f"best by {name}" for each, name in best_checkpoints(run, choices)})
        reasons.update({each.path: "last" for each in last_checkpoints(run, choices)})
    used = {each.path for each in family.used_files(run)}
    used.update(each.checkpoint for each in run.evaluations if each.code and each.checkpoint)
    used.update(each.path for each in saved_with([each for each in saved if each.path in used], saved))
    original = _original_of(run) if stored else None

    def reason_for(each: Candidate) -> str | None:
        if each.checkpoint.path in used:
            return "something was made from it"
        if original and each.place == each.checkpoint.path:
            return f"it belongs to {original}, of which this run is a copy"
        return _why_unsafe_to_delete(each)

    found = {each.place: reasons.get(each.checkpoint.path) or reason_for(each) for each in stored}
    return {place: reason for place, reason in found.items() if reason}


def _looks_unchanged(each: Candidate) -> bool:
    if each.checkpoint.members:
        return len(each.files) == len(each.checkpoint.members)
    changed = max(status.st_mtime for status in each.files.values())
    size = sum(status.st_size for status in each.files.values())
    return each.checkpoint.size in (None, size) and changed <= (each.run.updated or changed) + 1


def _why_unsafe_to_delete(each: Candidate) -> str | None:
    if not each.checkpoint.digest:
        return "no digest was recorded"
    real = os.path.realpath(each.place)
    if os.path.islink(each.place) or not all(Path(path).is_relative_to(real) for path in each.files):
        return "it is a symbolic link"
    if any(status.st_nlink > 1 or not stat.S_ISREG(status.st_mode) for status in each.files.values()):
        return "it has another hard link"
    return None


def _original_of(run: Run) -> str | None:
    """Returns the folder in which the run was recorded, if that is another one and still has the record."""
    name, working = os.path.basename(os.path.realpath(run.folder)), run.code and run.code.working_folder
    folders = [os.path.join(working, USUAL_BASE, name)] if working else []
    with contextlib.suppress(LineageError, OSError):
        folders += [each.run_folder for each in read_snapshots(run, slice(-1, None)) if each.run_folder]
    holding = (e for e in folders if any(os.path.exists(os.path.join(e, file)) for file in run.files))
    return next((each for each in holding if not os.path.samefile(each, run.folder)), None)


class _Needed:
    """The paths and contents that any run needs, each with the reason."""

    def __init__(self) -> None:
        self._files: dict[str, str] = {}
        self._trees: dict[str, str] = {}
        self._digests: dict[str, str] = {}
        self._live: list[Run] = []

    def add(self, path: str, reason: str, *, whole: bool = True) -> None:
        """With `whole`, all that lies below a folder is needed too."""
        with contextlib.suppress(OSError, ValueError):
            (self._trees if whole else self._files).setdefault(os.path.realpath(path), reason)

    def add_uses(self, run: Run, stored: list[Candidate]) -> None:
        for read in reads_of(run):
            reason = f"{run.name} read it"
            self.add(read.path, reason, whole=not read.members)
            for name, _ in read.members:
                self.add(os.path.join(read.path, name), reason)
            self._digests.setdefault(read.digest or "", reason)
        own = {(each.checkpoint.path, each.checkpoint.digest) for each in stored}
        for artifact in run.artifacts:
            if (artifact.path, artifact.digest) not in own:
                self.add(artifact.path, f"it is part of an artifact of {run.name}")
        if run.status in MAY_BE_LIVE:
            self._live.append(run)
            for path in _paths_named_by(run):
                self.add(path, f"{run.name}, which is {run.status}, names it")

    def reason_for(self, each: Candidate) -> str | None:
        real = os.path.realpath(each.place)
        reasons = [self._digests.get(each.checkpoint.digest or "")]
        reasons += [self._files.get(path) for path in (real, *each.files)]
        reasons += [self._trees.get(above) for path in each.files for above in (path, *folders_above(path))]
        changed = max(status.st_mtime for status in each.files.values())
        # A seeded training that is started again writes the same bytes to the same names.
        if changed > (each.run.updated or 0):
            writers = [run for run in self._live if (run.started or 0) - 1 <= changed]
            reasons += [f"{run.name}, which is {run.status}, may have written it" for run in writers]
        return next(filter(None, reasons), None)


def _paths_named_by(run: Run) -> Iterator[str]:
    """Yields the paths in its command and hyperparameters, which it may not have opened yet."""
    words = [str(value) for value in flatten(run.user).values()]
    for code in codes_of(run) or [Code()]:
        folder = code.working_folder or code.folder or ""
        for word in (*words, *code.command, *code.launcher):
            for name in filter(None, (word, word.partition("=")[2])):
                path = os.path.abspath(os.path.join(folder, _PATTERN.sub("", name)))
                if path not in (folder, *folders_above(folder)):  # Any word may be `.` or `/`.
                    yield path
