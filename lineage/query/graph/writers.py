"""Which run wrote the file that another run read: by its content, or else by its path and the time."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lineage.provenance.digests import folder_digest
from lineage.query.graph.files import (
    EVALUATION,
    PART,
    Read,
    folders_above,
    reads_of,
    shard_digests,
    written_by,
)
from lineage.run import Artifact, Checkpoint, Run

_RUNS_TRIED = 20
EMPTY_DIGEST = "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
"""Of every empty file and folder, so it links nothing."""


class Write(NamedTuple):
    """A file or folder that a run wrote."""

    run: Run
    file: Checkpoint
    artifact: Artifact | None
    """None for a checkpoint."""

    @property
    def time(self) -> float:
        """When it was written, or else when the run began."""
        return (self.artifact and self.artifact.time) or self.run.started or 0

    @property
    def is_partial(self) -> bool:
        """Whether it is a folder that also holds files which the run did not write."""
        return self.artifact is not None and self.artifact.role == PART


def writes_of(run: Run) -> list[Write]:
    """Returns the run's checkpoints and then its artifacts."""
    files = written_by(run)
    artifacts = (*[None] * (len(files) - len(run.artifacts)), *run.artifacts)
    return [Write(run, file, artifact) for file, artifact in zip(files, artifacts)]


def likeliest(writes: Sequence[Write], path: str) -> list[Write]:
    """Narrows the writes of one content, oldest first, to those that can have made the file at `path`.

    That is the last one at this path, or else those of runs that did not just copy the content.
    """
    if here := [each for each in writes if each.file.path == path or each.file.path in folders_above(path)]:
        return here[-1:]
    originals = [{r.path for r in reads_of(w.run) if r.digest and r.digest == w.file.digest} for w in writes]
    made = [write for write, paths in zip(writes, originals) if not paths]
    return made or [write for write, paths in zip(writes, originals) if path not in paths]


class Writers:
    """All that some runs wrote, to be looked up by what a run read."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._by_digest: defaultdict[str, list[Write]] = defaultdict(list)
        self._at: defaultdict[str, list[Write]] = defaultdict(list)
        self._below: defaultdict[str, list[Write]] = defaultdict(list)
        for write in sorted(itertools.chain.from_iterable(map(writes_of, runs)), key=lambda each: each.time):
            file = write.file
            for digest in {file.digest, *shard_digests(file.members.items())}:
                if digest and digest != EMPTY_DIGEST:
                    self._by_digest[digest].append(write)
            self._at[file.path].append(write)
            for folder in () if file.rotated else folders_above(file.path):
                self._below[folder].append(write)

    def of(self, read: Read, reader: Run) -> Iterator[tuple[list[Write], str]]:
        """Yields writes that the read came from, with the evidence: `digest`, `path` or `folder`.

        Writes of several runs in one list are a tie. Each further list is another part of a folder.
        """
        written = self.with_content(read)
        earlier = _writes_before_read(written, read, reader)
        if not earlier and read.kind == "data":  # It may have been made after the run began.
            earlier = _writes_before_read(written, read._replace(time=reader.updated), reader)
        same = likeliest(earlier, read.path)
        if same:
            yield same, "digest"
        in_place = self.in_place(read, reader)
        if same and same[0] not in in_place:
            return  # It was copied here, over whatever runs had written at this path.
        proven = _writes_making_up_folder(read, in_place)
        for write in (each for each in proven or in_place if each not in same):
            file = write.file
            if file.path != read.path:
                # A file that a run wrote by itself owes nothing to the folder that it lies in.
                if not (same and file.path in folders_above(read.path)):
                    yield [write], "digest" if proven or _has_member(file, read) else "folder"
            elif read.digest and file.digest:
                if read.digest == file.digest or _is_output_folder(write):
                    yield [write], "digest" if read.digest == file.digest else "folder"
            elif None in (read.size, file.size) or read.size == file.size:
                yield [write], "path"

    def with_content(self, read: Read) -> list[Write]:
        """Returns the writes of the same content, or of a model that it is a shard or copy of."""
        if found := self._by_digest.get(read.digest or ""):
            return found
        members = set(read.members)
        sharing = {id(w): w for digest in shard_digests(members) for w in self._by_digest.get(digest, ())}
        return [
            write
            for write in sorted(sharing.values(), key=lambda each: each.time)
            # A model's folder may also hold a README, or lack the state of its optimizer.
            if (theirs := write.file.members.items()) and (theirs <= members or theirs >= members)
        ]

    def in_place(self, read: Read, reader: Run) -> list[Write]:
        """Returns the writes at, above and below the path that no later one had replaced, newest first."""
        places = (read.path, *folders_above(read.path))
        writes = [write for place in places for write in self._at.get(place, ())]
        project = reader.code and reader.code.folder
        # A dataset that is given as the whole project says nothing of which outputs in it were read.
        if not (project and read.path in (project, *folders_above(project))):
            writes += self._below.get(read.path, ())
        found, replaced = [], set[str]()
        for write in sorted(_writes_before_read(writes, read, reader), key=lambda each: each.time)[::-1]:
            path = write.file.path
            if replaced.isdisjoint((*places, path, *folders_above(path))):
                if write.file.members and path in places[1:] and not _has_member(write.file, read):
                    continue
                found.append(write)
                if not write.is_partial:
                    replaced.add(path)
        return found


def _writes_before_read(writes: Iterable[Write], read: Read, reader: Run) -> list[Write]:
    """Keeps the writes of other runs that can have come before the read."""
    time = read.time or _latest_read_time(read, reader)
    return [
        write
        for write in writes
        if write.run is not reader
        # A copy of a resumed run's folder holds the checkpoint that it resumed from.
        and not (reader.attempts and reader.id and write.run.id == reader.id)
        and (time is None or _earliest_write_time(write, reader) <= time)
    ]


def _latest_read_time(read: Read, reader: Run) -> float | None:
    """Returns the time by which the run must have read a file that has no time of its own."""
    if read.kind == "parent":
        return reader.started
    if read.kind == "data" and read.role != EVALUATION:
        return reader.attempts[-1].started if reader.attempts else reader.started
    return max(filter(None, [reader.updated, *(each.time for each in reader.evaluations)]), default=None)


def _earliest_write_time(write: Write, reader: Run) -> float:
    """Returns the time before which the write cannot have been.

    The clocks of two hosts may differ, and older runs have the time of logging and not that of writing.
    """
    is_exact = write.run.host == reader.host and write.run.unseen is not None
    return write.time if is_exact else write.run.started or 0


def _is_output_folder(write: Write) -> bool:
    return bool(write.artifact and write.artifact.files is not None)


def _has_member(folder: Checkpoint, read: Read) -> bool:
    """Tells whether a checkpoint that is a folder lists the file that was read, with the same digest."""
    return bool(read.digest) and folder.members.get(read.path[len(folder.path) + 1 :]) == read.digest


def _writes_making_up_folder(read: Read, writes: list[Write]) -> list[Write]:
    """Returns the newest writes that are exactly the folder that was read. Older files may be gone."""
    files = [(write.file.path[len(read.path) + 1 :], write.file.digest or "") for write in writes]
    ends = [end for end in range(1, len(writes)) if writes[end].run is not writes[end - 1].run]
    for end in (len(writes), *ends[:_RUNS_TRIED]) if writes else ():
        if folder_digest(sorted(files[:end], key=lambda each: each[0].split("/"))) == read.digest:
            return writes[:end]
    return []
