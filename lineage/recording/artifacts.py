"""The other files that a run read or wrote, with the digests that the background has found."""

from __future__ import annotations

import functools
import os
import stat
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace

from lineage.process.threads import Lane, done_now
from lineage.provenance.digests import size_and_digest
from lineage.provenance.origins import origin_of
from lineage.recording.checkpoints import HASHED_AT_ONCE_BYTES
from lineage.recording.datasets import NOT_READY, why_not_hashed
from lineage.run import Artifact

MAX_ARTIFACTS = 400
_lane = Lane("lineage-file-digests")


@dataclass
class HashedArtifact:
    artifact: Artifact
    digest: Future[tuple[int, str]] | None = None

    @classmethod
    def of(cls, path: str, role: str | None) -> HashedArtifact:
        """Raises OSError if there is no such file or folder."""
        status = os.stat(path)
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        is_small = size is not None and size <= HASHED_AT_ONCE_BYTES
        job = functools.partial(size_and_digest, path, cached=not is_small)
        artifact = Artifact(path, role, size, url=origin_of(path), time=time.time(), note=NOT_READY)
        return cls(artifact, done_now(job) if is_small else _lane.submit(job))

    def current(self) -> Artifact:
        if self.digest and self.digest.done():
            if error := self.digest.exception():
                self.artifact = replace(self.artifact, note=why_not_hashed(error))
            else:
                size, digest = self.digest.result()
                self.artifact = replace(self.artifact, size=size, digest=digest, note=None)
            self.digest = None
        return self.artifact


class Artifacts:
    """A path that is logged again in the same role replaces its entry."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, str | None], HashedArtifact] = {}

    def add(self, entry: HashedArtifact) -> bool:
        """False if the oldest had to make room."""
        key = entry.artifact.path, entry.artifact.role
        self.entries.pop(key, None)
        self.entries[key] = entry
        if len(self.entries) <= MAX_ARTIFACTS:
            return True
        del self.entries[next(iter(self.entries))]
        return False

    def put_after(self, earlier: tuple[Artifact, ...]) -> None:
        self.entries = {**{(each.path, each.role): HashedArtifact(each) for each in earlier}, **self.entries}

    def current(self) -> tuple[Artifact, ...]:
        return tuple([entry.current() for entry in self.entries.values()])
