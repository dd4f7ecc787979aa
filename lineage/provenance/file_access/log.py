"""Reads the log of file access back, as far as it has been written."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lineage.disk import Stamp
from lineage.provenance import user_code
from lineage.provenance.file_access.channel import MAX_BYTES
from lineage.provenance.file_access.folding import outermost
from lineage.provenance.file_access.hook import FileHook
from lineage.provenance.file_access.subsets import keep_if_lowest
from lineage.redaction import remember_credentials
from lineage.redaction.known import remember

_MAX_PROCESSES = 512
_RECENT_RUNS = 32
_MAX_WRITES = 10_000
_MAX_TEXTS = 4000
_MAX_NOTES = 10_000


class Access(NamedTuple):
    """The first time that a process opened a file, or any file of a folder, to read or to write."""

    path: str
    time: float
    stamp: Stamp | None = None
    """Of a file, just before it was opened."""
    changed: float | None = None
    """When the file had last changed by then. Of a folder, the earliest such time."""
    is_folder: bool = False


class Text(NamedTuple):
    """A source or config file as it was when it was used, with its secrets."""

    kind: str
    size: int
    content: bytes | None
    note: str | None = None
    """Why there is no content, or why it is in doubt."""


class Note(NamedTuple):
    kind: str
    pid: int
    time: float
    details: tuple[Any, ...]


@dataclass
class ProcessFiles:
    reads: dict[tuple[Any, ...], Access] = field(default_factory=dict)
    writes: dict[tuple[Any, ...], Access] = field(default_factory=dict)
    samples: dict[tuple[Any, ...], tuple[float, list[int]]] = field(default_factory=dict)
    """By folder and era: when it began to read there, and the lowest hashes of the paths."""
    made: list[str] = field(default_factory=list)
    """The first folders that it made."""
    unseen: dict[tuple[str, str], None] = field(default_factory=dict)
    """What is known of its blind spots: each a kind of record, and a reason, a name or a path."""


@dataclass
class Span:
    """A time in which a process recorded a run."""

    key: str
    pid: int
    began: float
    is_block: bool
    """The user marked it with a `Recorder` block."""
    ended: float = float("inf")


class FileLog:
    """Call `refresh`, and read the attributes while you hold `lock`."""

    def __init__(self, hook: FileHook) -> None:
        self.hook = hook
        self.lock = threading.RLock()
        self.processes: dict[int, ProcessFiles] = {}
        self.ancestors: dict[int, tuple[int, ...]] = {}
        self.spans: list[Span] = []
        self.digests: dict[tuple[str, Stamp], str] = {}
        """Of files that were hashed before they could be changed."""
        self.being_written: dict[str, Access] = {}
        """The latest opening of each output, until it is `closed`. Its `changed` is the time of that."""
        self.closed: dict[str, Stamp] = {}
        self.texts: dict[str, Text] = {}
        """The latest that this process used."""
        self.first_texts: dict[str, Text] = {}
        """The first that any process used."""
        self.notes: list[Note] = []
        """What the processes have told `lineage run` and each other."""
        self.is_damaged = False
        self.offset = 0
        """Grows with every record."""
        self._last_key: str | None = None

    def refresh(self) -> FileLog:
        """Reads the records that were added since the last call, and returns the log."""
        with self.lock:
            try:
                if self.hook.channel.size() > self.offset and not self.is_damaged:
                    for offset, (kind, pid, time, *details) in self.hook.channel.records(self.offset):
                        self._apply_record(kind, pid, time, details)
                        self.offset = offset
            except (EOFError, OSError, TypeError, ValueError):  # A full disk tears a record.
                self.is_damaged = True
            self.is_damaged |= self.offset >= MAX_BYTES
        return self

    def begin(self, key: str, *, is_block: bool) -> None:
        """Says that this process records the run `key` from now on."""
        if self._last_key not in (None, key):
            self.hook.forget()
        self._last_key = key
        self.hook.send("begin", key, is_block)
        if len(self.refresh().spans) % _RECENT_RUNS == 0 and len(self.spans) > _RECENT_RUNS:
            self._drop_old_runs()

    def end(self, key: str, *, for_good: bool = False) -> None:
        """Says that it has stopped. `for_good` is for a run that has become part of another."""
        self.hook.send("erase" if for_good else "end", key)
        if any(span.is_block for span in self.refresh().spans if span.key == key):
            self.hook.forget()

    def notes_of(self, kind: str) -> list[Note]:
        return [each for each in self.refresh().notes if each.kind == kind]

    def _apply_record(self, kind: str, pid: int, time: float, details: list[Any]) -> None:
        if kind.startswith(("read", "write")):
            self._add_opening(kind, pid, time, *details)
        elif kind == "private":
            remember_credentials(details[0])
        elif kind == "text":
            self._add_text(pid, details[0], Text(*details[1:]))
        elif kind == "digest":
            self.digests[details[0], Stamp(*details[1])] = details[2]
        elif kind == "process":
            self.ancestors[pid] = details[0]
        elif kind == "mkdir":
            self._files_of_process(pid).made.append(details[0])
        elif kind in ("unseen", "programs", "library", "covered", "named to program", "appended"):
            self._files_of_process(pid).unseen.update(((kind, each), None) for each in details)
        elif kind in ("begin", "end", "erase"):
            self._apply_span_record(kind, pid, time, *details)
        elif len(self.notes) < _MAX_NOTES or kind not in ("python", "error", "values"):
            self.notes.append(Note(kind, pid, time, tuple(details)))
            remember(details if kind == "secrets" else ())

    def _add_opening(self, kind: str, pid: int, time: float, path: str, middle: Any, changed: Any) -> None:
        """Adds a read or write. `middle` is a file's stamp, a sampled hash, or a folder's first opening."""
        direction, _, variant = kind.partition(" ")
        if variant == "sample":
            samples = self._files_of_process(pid).samples
            keep_if_lowest(samples.setdefault((path, self._era(time)), (time, []))[1], middle)
            return
        if variant == "folder":
            access = Access(path, middle, None, changed, is_folder=True)
            for each in {*self.closed, *self.being_written}:
                if each.startswith(path + os.sep):
                    self.closed.pop(each, None)
                    self.being_written.pop(each, None)
        else:
            access = Access(path, time, middle and Stamp(*middle), changed)
            if direction == "write":
                self.closed.pop(path, None)
                if len(self.being_written) < _MAX_WRITES:
                    self.being_written[path] = access._replace(changed=time)
        if variant != "again":
            self._add_access(self._files_of_process(pid), direction, access)

    def _add_access(self, process: ProcessFiles, direction: str, access: Access) -> None:
        """Adds a read or write to a process's table, where a folder takes the place of its files."""
        table = process.reads if direction == "read" else process.writes
        if direction == "read":
            remember_credentials(access.path)
        era = self._era(access.time)
        if access.is_folder:
            for key in [key for key in table if key[1] == era and outermost(key[0], {access.path})]:
                access = access._replace(time=min(access.time, table.pop(key).time))
        table.setdefault((access.path, era, direction == "read" and access.stamp), access)
        if direction == "write" and len(table) % _MAX_WRITES == 0:
            for key in list(table)[:-100]:
                if not os.path.exists(key[0]):
                    del table[key]

    def _era(self, time: float) -> tuple[int, bool]:
        """Returns what keeps the entries of one run from the next's, for which the hook logs files anew."""
        return len(self.spans), bool(self.spans) and time > self.spans[-1].ended

    def _add_text(self, pid: int, path: str, text: Text) -> None:
        """Keeps the text of a source or config file that a process has used."""
        if path in self.first_texts or len(self.first_texts) < _MAX_TEXTS:
            first = self.first_texts.setdefault(path, text)
            if first is text:
                remember_credentials(path)
            if pid == os.getpid() or pid in self.hook.forked_from:
                self.texts[path] = first if first == text else text
                if text.kind == "module" and text.content is not None:
                    user_code.loaded_sources[user_code.resolved(path)] = text.content

    def _apply_span_record(self, kind: str, pid: int, time: float, key: str, is_block: bool = False) -> None:
        """Begins, ends or erases the time in which a process records the run `key`."""
        own = [span for span in self.spans if span.pid == pid]
        if kind == "erase":
            self.spans = [span for span in self.spans if span.key != key]
        elif kind == "end":
            for span in own:
                span.ended = min(span.ended, time) if span.key == key else span.ended
        elif own and own[-1].key == key:
            own[-1].ended = float("inf")
        else:
            self.spans.append(Span(key, pid, time, is_block))

    def _files_of_process(self, pid: int) -> ProcessFiles:
        if pid not in self.processes and len(self.processes) >= _MAX_PROCESSES:
            self._merge_workers()
        return self.processes.setdefault(pid, ProcessFiles())

    def _drop_old_runs(self) -> None:
        """Keeps a sweep's thousandth run as cheap as its first, by forgetting what no later run inherits."""
        with self.lock:
            old = self.spans[:-_RECENT_RUNS]
            since, until = old[0].began, old[-1].began
            if any(span.ended == float("inf") for span in old if span.pid == os.getpid()):
                return
            blocks = [span for span in old[-2 * _RECENT_RUNS :] if span.is_block]
            for process in self.processes.values():
                process.samples = {
                    key: each for key, each in process.samples.items() if not since <= each[0] < until
                }
                gone = {key for key, each in process.writes.items() if since <= each.time < until}
                known = {process.writes.pop(key).path for key in gone}
                for key, each in list(process.reads.items()):
                    is_in_block = any(span.began <= each.time <= span.ended for span in blocks)
                    if since <= each.time < until and (is_in_block or each.path in known):
                        del process.reads[key]
                    elif not is_in_block:
                        known.add(each.path)

    def _merge_workers(self) -> None:
        """Gives old workers' files to their parents, since a loader may start new ones each epoch."""
        recording = {span.pid for span in self.spans}
        workers = [pid for pid in self.processes if pid not in recording and self.ancestors.get(pid)]
        for pid in reversed(workers[: _MAX_PROCESSES // 2]):
            worker = self.processes.pop(pid)
            parent = self.processes.setdefault(self.ancestors[pid][-1], ProcessFiles())
            parent.reads = {**worker.reads, **parent.reads}
            parent.writes = {**worker.writes, **parent.writes}
            parent.unseen.update(worker.unseen)
            for key, (time, lowest) in worker.samples.items():
                for value in lowest:
                    keep_if_lowest(parent.samples.setdefault(key, (time, []))[1], value)
