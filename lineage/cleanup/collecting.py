"""Deleting the checkpoints that nothing needs.

A file goes only after its bytes were read, the runs were read again, and its removal was recorded.
"""

from __future__ import annotations

import contextlib
import logging
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from lineage.cleanup.keeping import MAY_BE_LIVE, Candidate, StoredCheckpoint, judged_checkpoints
from lineage.cleanup.neighbours import listings_in, local_folder, roots_around, runs_in
from lineage.cleanup.trash import entries_in
from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.digests import data_digest
from lineage.query.graph.files import NO_TRAINING, files_of, folders_above, unknown_reads
from lineage.query.table.scanning import default_base, scan
from lineage.run import Run
from lineage.summary.removals import Removal, removed_files, write_removals
from lineage.values import listed

_EAGER_SECONDS = 10
_Key = tuple[str, "str | None", str]


@dataclass(frozen=True)
class Collection:
    """What the checkpoints of some runs take on the disk, and which of them can go."""

    deleted: bool
    """Whether those that are not kept have been deleted."""
    checkpoints: tuple[StoredCheckpoint, ...]
    size: int
    """Of them all, in bytes. A file that several runs recorded counts once."""
    freed: int
    """The part of `size` that can go, or has gone."""
    unknown: Mapping[str, tuple[str, ...]]
    """The runs that may have read a checkpoint without our knowing, each with the reasons."""
    errors: tuple[str, ...] = ()


def collect_checkpoints(base: StrPath | None = None, *, delete: bool = False) -> Collection:
    """Returns which checkpoints of the runs below a local folder can go, and with `delete` deletes them.

    It keeps each run's last and best, those that anything was made from, all of a live or tagged run, and
    any whose digest no longer agrees. Raises LineageError if the folder holds no run.
    """
    survey = _Survey(local_folder(default_base() if base is None else base))
    unknown = {name: reasons for name, run in survey.named_runs() if (reasons := _why_reads_are_unknown(run))}
    if unknown:
        message = "the reads of %s are not fully known (%s), so a checkpoint that looks unused may not be"
        logging.getLogger("lineage").warning(message, listed(unknown, 1), next(iter(unknown.values()))[0])
    planned = dict(survey.candidates)
    kept = {key: each.kept or _difference(each, cached=not delete) for key, each in planned.items()}
    # Of several runs' records of one file, all must let it go.
    sharers: dict[str, list[_Key]] = {}
    for key, each in planned.items():
        for path in each.files:
            sharers.setdefault(path, []).append(key)
    errors, gone = [], set[str]()
    for key, each in planned.items():
        if delete and not kept[key] and not gone.issuperset(each.files):
            records = [planned[other] for other in {k for path in each.files for k in sharers[path]}]
            try:
                kept[key] = _delete_checkpoint(each, records, survey)
            except OSError as error:
                kept[key] = f"it cannot be deleted: {error.strerror}"
                errors.append(f"{error.filename or each.place}: {error.strerror}")
            gone.update(() if kept[key] else each.files)
    sizes = {path: status.st_size for each in planned.values() for path, status in each.files.items()}
    free = {path for key, each in planned.items() if not kept[key] for path in each.files}
    checkpoints = tuple(
        StoredCheckpoint(
            survey.name_of(each.run), each.place, sum(map(sizes.__getitem__, each.files)), kept[key]
        )
        for key, each in planned.items()
    )
    freed = sum(sizes[path] for path in free)
    return Collection(delete, checkpoints, sum(sizes.values()), freed, unknown, tuple(errors))


def _why_reads_are_unknown(run: Run) -> tuple[str, ...]:
    return unknown_reads(run) or (f"it is {run.status}",) * (run.status in MAY_BE_LIVE)


def _candidate_key(each: Candidate) -> _Key:
    return os.path.realpath(each.run.folder), each.run.id, each.place


def _difference(each: Candidate, *, cached: bool) -> str | None:
    """Returns why the bytes on the disk cannot be taken for those that the run wrote, or None."""
    checkpoint = each.checkpoint
    digests = {os.path.join(each.place, name): digest for name, digest in checkpoint.members.items()}
    if digests and (checkpoint.path, checkpoint.digest) in removed_files(each.run):  # A kill cut that short.
        digests = {path: digest for path, digest in digests.items() if os.path.lexists(path)}
    try:
        for path, digest in (digests or {each.place: checkpoint.digest or ""}).items():
            if data_digest(path, cached=cached) != digest:
                return "it has changed since the run wrote it"
    except OSError as error:
        return f"it cannot be read: {error.strerror}"
    return None


def _delete_checkpoint(each: Candidate, records: list[Candidate], survey: _Survey) -> str | None:
    """Returns the reason if the checkpoint must stay after all. `records` are all runs' of its files."""
    if reason := survey.reason_now(each):
        return reason
    for other in records:
        if other.checkpoint.digest == each.checkpoint.digest:
            removal = Removal(other.checkpoint.path, other.checkpoint.digest or "", other.run.id, time.time())
            write_removals(other.run.folder, [removal])
    if any(_change_stamp(os.lstat(path)) != _change_stamp(status) for path, status in each.files.items()):
        return "it changed while it was checked"
    real = os.path.realpath(each.place)
    for path in each.files:
        os.unlink(path)
        with contextlib.suppress(OSError):  # A checkpoint's folder goes once it is empty.
            for folder in folders_above(path):
                if Path(folder).is_relative_to(real):
                    os.rmdir(folder)
    return None


def _change_stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class _Survey:
    """The runs in and around a folder, kept up to date while files are deleted."""

    def __init__(self, base: str) -> None:
        self._base, self._roots = base, roots_around([base])
        self._own = {os.path.realpath(each.folder) for each in scan(base)}
        if not self._own:
            raise LineageError(f"{base} holds no lineage file; give a folder of runs")
        self._state: object = None
        self._runs: list[Run] = []
        self.candidates: dict[_Key, Candidate] = {}
        self._spent = self._next_look = 0.0
        self._reread_and_judge()

    def name_of(self, run: Run) -> str:
        folder = os.path.realpath(run.folder)
        name = os.path.relpath(folder, self._base)
        return os.path.basename(folder) if name == "." else name

    def named_runs(self) -> Iterator[tuple[str, Run]]:
        for run in self._runs:
            yield from ((f"{self.name_of(run)}@{each.id}", each) for each in run.earlier)
            yield self.name_of(run), run

    def reason_now(self, planned: Candidate) -> str | None:
        """Returns why a checkpoint must stay, now that runs may have started, resumed or been tagged."""
        # Among very many runs, looking takes at most half of the time.
        if self._spent < _EAGER_SECONDS or time.monotonic() >= self._next_look:
            self._reread_and_judge()
        now = self.candidates.get(_candidate_key(planned))
        return now.kept if now and now.checkpoint == planned.checkpoint else "its run changed meanwhile"

    def _reread_and_judge(self) -> None:
        began, listings = time.monotonic(), listings_in(self._roots)
        if (state := [(each.folder, each.stamp) for each in listings]) != self._state:
            self._state, self._runs = state, runs_in(listings)
            own = {id(run) for run in self._runs if os.path.realpath(run.folder) in self._own}
            # A run in the trash may come back.
            trashed = [entry.run() for base in {self._base, *self._roots} for entry in entries_in(base)]
            judged = judged_checkpoints([*self._runs, *filter(None, trashed)], own, self._links())
            damaged = next((self.name_of(run) for run in self._runs if run.warnings), None)
            doubt = damaged and f"{damaged} may have read it: that record is damaged; mend it, or `rm` it"
            self.candidates = {
                _candidate_key(each): each._replace(kept=each.kept or doubt) for each in judged
            }
        took = time.monotonic() - began
        self._spent, self._next_look = self._spent + took, time.monotonic() + took

    def _links(self) -> Iterator[str]:
        """Yields the symbolic links among the runs and near their checkpoints, such as `best.ckpt`."""
        near = {os.getcwd(), *(folder for folder, _, _ in os.walk(self._base))}
        for run in (each for latest in self._runs for each in (*latest.earlier, latest)):
            folders = {os.path.dirname(each.path) for each in files_of(run.training or NO_TRAINING)}
            near.update(folders, *map(folders_above, folders), [run.folder])
        for folder in near:
            with contextlib.suppress(OSError, ValueError), os.scandir(folder) as entries:
                yield from (entry.path for entry in entries if entry.is_symlink())
