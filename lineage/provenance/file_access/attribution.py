"""Which reads and writes in the log belong to a run, where several runs share a command or a process."""

from __future__ import annotations

import bisect
import hashlib
import itertools
import operator
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from lineage.disk import Stamp, stamp_of
from lineage.provenance.file_access.folding import outermost
from lineage.provenance.file_access.hook import CLOCK_GRAIN_SECONDS
from lineage.provenance.file_access.log import Access, FileLog, ProcessFiles, Span
from lineage.provenance.file_access.subsets import SAMPLE_SIZE, path_hash

_began = operator.attrgetter("began")
_MODEL_SUFFIXES = (".ckpt", ".safetensors", ".mindir", ".pt", ".pth")


@dataclass
class Attribution:
    reads: dict[str, Access] = field(default_factory=dict)
    """The first of each path, without the files that the run itself had written."""
    writes: dict[str, Access] = field(default_factory=dict)
    overwritten: set[str] = field(default_factory=set)
    """Those of the writes that a later run wrote again."""
    unseen: list[str] = field(default_factory=list)
    appended: set[str] = field(default_factory=set)
    """Those of the reads that are only the old content of a file that was added to."""
    closed: dict[str, Stamp] = field(default_factory=dict)
    """The stamps that outputs had when they were closed, if no unwatched program can have changed them."""
    samples: list[tuple[str, tuple[int, ...]]] = field(default_factory=list)
    """Folders, each with the lowest hashes of the paths that were read in it."""

    def subset_of(self, folder: str) -> str | None:
        """Returns what tells the files that were read below a folder from another choice of them."""
        inside = folder + os.sep
        hashes = {
            path_hash(path) for path, each in self.reads.items() if each.stamp and path.startswith(inside)
        }
        hashes.update(*(each for path, each in self.samples if (path + os.sep).startswith(inside)))
        return hashlib.sha256(str(sorted(hashes)[:SAMPLE_SIZE]).encode()).hexdigest()[:12] if hashes else None


def attributed(log: FileLog, key: str | None) -> Attribution:
    """Returns the part of the run whose spans have `key`, or with None that of the whole command."""
    found = Attribution()
    with log.refresh().lock:
        processes = [(_OwningRuns(log, pid, key), files) for pid, files in log.processes.items()]
        writes = [(each, runs.at(each.time)) for runs, files in processes for each in files.writes.values()]
        reads = [
            (each, runs.at(each.time))
            for runs, files in processes
            for each in files.reads.values()
            if runs.passes_on_read(each.time)
        ]
        found.samples = [
            (folder, tuple(lowest))
            for runs, files in processes
            for (folder, _), (time, lowest) in files.samples.items()
            if runs.passes_on_read(time)
        ]
        related = [files for runs, files in processes if runs.is_related]
        found.unseen = list(dict.fromkeys(_blind_spots(log, related)))
        marks = [mark for each in log.processes.values() for mark in each.unseen]
        found.appended = {path for kind, path in marks if kind == "appended"}
        if not any(reason.startswith(("programs", "libraries")) for reason in found.unseen):
            found.closed = dict(log.closed)
    # Of a file that another program was given and that has changed, nothing shows that it was read.
    named = {path for kind, path in marks if kind == "named to program"}
    reads = [
        pair for pair in reads if pair[0].path not in named or stamp_of(pair[0].path) in (None, pair[0].stamp)
    ]
    by_path: dict[str, list[tuple[Access, set[str | None]]]] = {}
    for write, writers in sorted(writes, key=lambda pair: pair[0].time):
        by_path.setdefault(write.path, []).append((write, writers))
        if key in writers:
            found.writes.setdefault(write.path, write)
            found.overwritten.discard(write.path)
        elif write.path in found.writes:
            found.overwritten.add(write.path)
    folders = {write.path for write, _ in writes if write.is_folder}
    for read, readers in sorted(reads, key=lambda pair: pair[0].time):
        near = by_path.get(outermost(read.path, folders) or read.path, [])
        if read.is_folder:
            near = near + [pair for pair in writes if pair[0].path.startswith(read.path + os.sep)]
        if not any(
            (key in writers or not writers.isdisjoint(readers)) and _read_saw_write(read, write)
            for write, writers in near
        ):
            found.reads.setdefault(read.path, read)
    if own := next((span for span in log.spans if span.key == key), None):
        last_write = max((write.time for write, writers in writes if key in writers), default=0)
        _drop_reads_for_next_run(log, own, found, last_write)
        _drop_other_runs_models(log, own, found)
        earlier = _read_in_earlier_blocks(log, own)
        if withheld := [path for path in earlier if not (outermost(path, found.reads) or path in by_path)]:
            found.unseen.append(f"what an earlier block read may still have been in memory: {withheld[-1]}")
    return found


def _read_in_earlier_blocks(log: FileLog, own: Span) -> list[str]:
    """Returns what the run's own process had read in other `Recorder` blocks by the time that it began."""
    with log.lock:
        owners = _OwningRuns(log, own.pid, own.key)
        reads = log.processes.get(own.pid, ProcessFiles()).reads.values()
        return [each.path for each in reads if each.time < own.began and not owners.passes_on_read(each.time)]


def _drop_reads_for_next_run(log: FileLog, own: Span, found: Attribution, last_write: float) -> None:
    """Removes the reads after the run's last step, forward call, evaluation and write, if another follows."""
    idle, superseded = (
        [note.details[1] for note in log.notes_of(kind) if note.details[0] == own.key]
        for kind in ("idle", "superseded")
    )
    has_gone_on = sum(span.key == own.key for span in log.spans) > 1
    if idle and superseded and not (own.is_block or has_gone_on):
        last_use = max(last_write, *idle, *superseded)
        found.reads = {path: read for path, read in found.reads.items() if read.time <= last_use}


def _drop_other_runs_models(log: FileLog, own: Span, found: Attribution) -> None:
    """Removes from the reads each model that the process loaded for another of its trainings."""
    others = [span for span in log.spans if span.pid == own.pid and span.key != own.key]
    parents = {note.details for note in log.notes_of("parent")}
    for path, read in list(found.reads.items()):
        places = (path, os.path.dirname(path))
        starts = {run for run, parent in parents if parent in places}
        if own.key in starts or not (starts or path.endswith(_MODEL_SUFFIXES)):
            continue
        following = next((span for span in others if span.began > read.time), None)
        if following and following.ended <= own.began:
            del found.reads[path]
            found.unseen.append(f"a model that was loaded for an earlier training may have been used: {path}")
        elif following and read.time > own.began and following.key in starts:
            del found.reads[path]


def family_of(log: FileLog, pid: int) -> list[int]:
    """Returns a process, those that it was forked from, and its descendants, as far as they used files."""
    with log.refresh().lock:
        return [
            each
            for each in log.processes
            if each == pid or each in log.hook.forked_from or pid in log.ancestors.get(each, ())
        ]


class _OwningRuns:
    """The runs that one process works for: those of the nearest process above it that records, or all."""

    def __init__(self, log: FileLog, pid: int, key: str | None) -> None:
        self._key, self._pid, self._is_of_command = key, pid, log.hook.is_of_command
        recording = {span.pid for span in log.spans}
        line = (pid, *reversed(log.ancestors.get(pid, ())))
        self._recorder = next((each for each in line if each in recording), None)
        self._spans = sorted((each for each in log.spans if self._recorder in (None, each.pid)), key=_began)
        self._starts = list(map(_began, self._spans))
        self._latest_ends = list(itertools.accumulate((span.ended for span in self._spans), max))
        self._keys: set[str | None] = {span.key for span in self._spans}
        self._own = [span for span in log.spans if span.key == key]
        is_ancestor = any(pid in log.ancestors.get(span.pid, ()) for span in self._own)
        self.is_related = key is None or is_ancestor or key in self._keys

    def at(self, time: float) -> set[str | None]:
        """Returns the runs under way, or else the last one. What precedes all runs belongs to them all."""
        if self._key is None:
            return {None}
        if not (begun := bisect.bisect(self._starts, time)):
            return self._keys
        last = self._spans[begun - 1]
        gets_the_rest = self._is_of_command or not last.is_block
        return {span.key for span in self._spans_open_at(time)} or ({last.key} if gets_the_rest else set())

    def passes_on_read(self, time: float) -> bool:
        """Returns whether a read at this time counts for the run, as an earlier one outside a block does."""
        if not (self._key and self.is_related):
            return self.is_related
        if any(span.began <= time <= span.ended for span in self._own):
            return True
        last = self._own[-1]
        if time > last.ended:
            is_followed = self._recorder and self._starts[-1] > last.ended
            return not is_followed and self._key in self.at(time)
        return not any(
            span.is_block and span.pid == self._recorder == last.pid for span in self._spans_open_at(time)
        )

    def _spans_open_at(self, time: float) -> Iterator[Span]:
        """Yields the spans of the runs that were being recorded at that time."""
        first = bisect.bisect_left(self._latest_ends, time)
        return (span for span in self._spans[first : bisect.bisect(self._starts, time)] if time <= span.ended)


def _read_saw_write(read: Access, write: Access) -> bool:
    """Returns whether what was read is the result of that earlier write."""
    if write.time >= read.time:
        return False
    if read.is_folder or write.is_folder:
        return (read.changed or 0) >= write.time - CLOCK_GRAIN_SECONDS
    return not write.stamp or read.stamp != write.stamp


def _blind_spots(log: FileLog, processes: list[ProcessFiles]) -> Iterator[str]:
    """Yields each reason why these processes may have used files that the log lacks."""
    if log.is_damaged or log.hook.has_failed:
        yield "the log of file access could not be written"
    unseen = [each for process in processes for each in process.unseen]
    yield from (text for kind, text in unseen if kind == "unseen")
    if any(note.kind == "traced" for note in log.notes):
        return
    if programs := sorted({name for kind, name in unseen if kind == "programs"}):
        yield f"programs ran that were not watched: {', '.join(programs[:10])}"
    native = {name for kind, name in unseen if kind == "library"}
    if libraries := sorted(name for name in native if ("covered", name) not in unseen):
        yield f"libraries were loaded that open files in native code: {', '.join(libraries)}"
