"""The checkpoints that a training has written, and which of them it has since removed."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import BinaryIO

from lineage.process.threads import Lane
from lineage.provenance.digests import stream_digest
from lineage.provenance.origins import origin_of
from lineage.provenance.weights import stored_weights
from lineage.run import Checkpoint

MAX_CHECKPOINTS = 400
_MAX_HELD_OPEN = 32
_lane = Lane("lineage-checkpoint-digests")  # Apart from the data's, which may be busy for hours.
Version = tuple[int, int, int]


def version_of(file: str | int) -> Version | None:
    """Changes when a file is written again. None if it is gone."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass
class HashedCheckpoint:
    checkpoint: Checkpoint
    version: Version | None
    digest: Future[str] | None

    @classmethod
    def of(cls, checkpoint: Checkpoint, names: Collection[str] = ()) -> HashedCheckpoint:
        """`names` are the tensors that stand for the weights."""
        with open(checkpoint.path, "rb") as file:
            version, size = version_of(file.fileno()), os.fstat(file.fileno()).st_size
            weights = stored_weights(file, names) if names else ()
        # An open file can still be hashed after it is rotated away, but it keeps its room on the disk.
        held = open(checkpoint.path, "rb") if _lane.backlog < _MAX_HELD_OPEN else None  # noqa: SIM115
        digest = _lane.submit(functools.partial(_digest, checkpoint.path, held, version))
        return cls(replace(checkpoint, size=size, weights=weights), version, digest)

    @classmethod
    def of_parent(cls, path: str) -> HashedCheckpoint:
        return cls.of(Checkpoint(path, url=origin_of(path)))

    def current(self) -> Checkpoint:
        if self.digest and self.digest.done():
            if not self.digest.exception():
                self.checkpoint = replace(self.checkpoint, digest=self.digest.result())
            self.digest = None
        return self.checkpoint


def _digest(path: str, held: BinaryIO | None, version: Version | None) -> str:
    with held or open(path, "rb") as file:
        digest = stream_digest(file)
        if version_of(file.fileno()) != version:
            raise OSError(f"{path} was written again before it was hashed")
    return digest


class CheckpointHistory:
    def __init__(self) -> None:
        self.dropped = 0
        self._entries: list[HashedCheckpoint] = []

    @property
    def unfinished(self) -> list[Future[str]]:
        return [entry.digest for entry in self._entries if entry.digest and not entry.digest.done()]

    def current(self) -> tuple[Checkpoint, ...]:
        return tuple([entry.current() for entry in self._entries])

    def add(self, checkpoint: Checkpoint, names: Collection[str]) -> None:
        """Does nothing for a file that is listed and unchanged."""
        known = checkpoint.path, version_of(checkpoint.path)
        if any((entry.checkpoint.path, entry.version) == known for entry in self._entries):
            return
        self._entries.append(HashedCheckpoint.of(checkpoint, names))
        self.note_rotation()
        if len(self._entries) > MAX_CHECKPOINTS:
            gone = (index for index, entry in enumerate(self._entries) if entry.checkpoint.rotated)
            del self._entries[next(gone, 0)]
            self.dropped += 1

    def note_rotation(self) -> None:
        for entry in self._entries:
            if not entry.checkpoint.rotated and version_of(entry.checkpoint.path) != entry.version:
                entry.checkpoint = replace(entry.checkpoint, rotated=True)
