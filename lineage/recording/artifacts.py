"""A run's inputs and artifacts, with the digests that the background has found."""

from __future__ import annotations

import functools
import itertools
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, replace

from lineage.disk import stamp_of
from lineage.process.threads import Lane, done_now
from lineage.provenance.digests import file_digest, survey, surveyed_digest
from lineage.provenance.file_access.hook import CLOCK_GRAIN_SECONDS
from lineage.provenance.file_access.log import Access
from lineage.provenance.origins import origin_of
from lineage.run import Artifact

MAX_ARTIFACTS = 400
NOT_READY = "the digest was not ready when the run was last recorded"
CHANGED = "it changed or was removed before it could be hashed"
_HASHED_AT_ONCE_BYTES = 1 << 20
_lanes = [Lane("lineage-file-digests") for _ in range(min(os.cpu_count() or 1, 8))]
_turns = itertools.cycle(_lanes)


@dataclass
class HashedArtifact:
    artifact: Artifact
    digest: Future[Artifact] | None = None

    @classmethod
    def of(cls, artifact: Artifact) -> HashedArtifact:
        """Starts to hash a file or folder that the user names. Raises OSError if there is none."""
        os.stat(artifact.path)
        stamp = stamp_of(artifact.path)
        access = Access(artifact.path, time.time(), stamp, is_folder=not stamp)
        known = replace(artifact, size=stamp and stamp.size, url=origin_of(artifact.path), time=access.time)
        return cls(replace(known, note=NOT_READY)).started(access)

    def started(
        self, access: Access, *, written_since: float | None = None, alone: bool = False
    ) -> HashedArtifact:
        """Starts to hash what `access` saw. With `alone`, no job runs beside us, and all cores are used."""
        job = functools.partial(_hash_if_unchanged, self.artifact, access, written_since, alone)
        self.digest = done_now(job) if is_small(access) else submit(job, alone=alone)
        return self

    def current(self) -> Artifact:
        if (digest := self.digest) and digest.done():
            error = digest.exception()
            self.artifact = replace(self.artifact, note=why_not_hashed(error)) if error else digest.result()
            self.digest = None
        return self.artifact


class Artifacts:
    """Those that the user or an integration names. A path that is logged again in one role is replaced."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, str | None], HashedArtifact] = {}

    def add(self, entry: HashedArtifact) -> bool:
        """Adds or replaces an entry. Returns False if the oldest had to make room."""
        key = entry.artifact.path, entry.artifact.role
        self.entries.pop(key, None)
        self.entries[key] = entry
        if len(self.entries) <= MAX_ARTIFACTS:
            return True
        del self.entries[next(iter(self.entries))]
        return False

    def put_after(self, earlier: Iterable[Artifact]) -> None:
        """Puts an earlier attempt's artifacts before this one's."""
        self.entries = {**{(each.path, each.role): HashedArtifact(each) for each in earlier}, **self.entries}

    def current(self) -> tuple[Artifact, ...]:
        return tuple([entry.current() for entry in self.entries.values()])


def is_small(access: Access) -> bool:
    """Returns whether a file is small enough to be hashed at once, in the caller's thread."""
    return access.stamp is not None and access.stamp.size <= _HASHED_AT_ONCE_BYTES


def submit(job: Callable[[], Artifact], *, alone: bool) -> Future[Artifact]:
    """Queues a hashing job: on any thread with `alone`, or else on the one that runs beside a training."""
    return (next(_turns) if alone else _lanes[0]).submit(job)


def why_not_hashed(error: BaseException) -> str:
    """Returns the note for a file whose hashing failed."""
    if isinstance(error, FileNotFoundError):
        return CHANGED
    return f"it could not be hashed: {getattr(error, 'strerror', None) or error}"


def _hash_if_unchanged(
    artifact: Artifact, access: Access, written_since: float | None, parallel: bool
) -> Artifact:
    """Returns the artifact with its digest, or with a note if it has changed since `access`."""
    path, changed = access.path, replace(artifact, note=CHANGED)
    if access.stamp:
        if stamp_of(path) != access.stamp:
            return changed
        digest = file_digest(path) if is_small(access) else surveyed_digest(path, survey(path))
        return replace(artifact, digest=digest, note=None) if stamp_of(path) == access.stamp else changed
    found = survey(path)
    if found.last_change > access.time:
        return changed
    artifact = replace(artifact, size=found.size, files=None if artifact.files is None else found.files)
    if written_since is not None:
        holds_others = found.first_change < written_since - CLOCK_GRAIN_SECONDS
        artifact = replace(artifact, time=found.last_change, role="part" if holds_others else artifact.role)
    return replace(artifact, digest=surveyed_digest(path, found, parallel=parallel), note=None)
