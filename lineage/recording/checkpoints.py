"""The checkpoints that a training has written, and which of them it has since removed."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, NamedTuple, cast

from lineage.disk import Stamp, stamp_of
from lineage.errors import LineageError
from lineage.process.threads import Lane, done_now
from lineage.provenance.checkpoint_files import version_of
from lineage.provenance.digests import stream_digest
from lineage.provenance.model_folders import hub_origin, member_digests, members_digest
from lineage.provenance.weights import checkpoint_weights, sampled_weights
from lineage.run import Checkpoint, Training

MAX_CHECKPOINTS = 400
HASHED_AT_ONCE_BYTES = 1 << 20
_RECENT = 8
_lane = Lane("lineage-checkpoint-digests")  # Apart from the data's, which may be busy for hours.


def placed_in(path: str, training: Training) -> Checkpoint:
    """Returns a file that was written after the training, at the step where that had its weights."""
    held = set(checkpoint_weights(path))
    final = Checkpoint(path, epoch=training.epoch, step=training.steps, weights=training.final_weights)
    for known in (final, *reversed(training.checkpoints)):
        if known.weights and held >= set(known.weights):
            return Checkpoint(path, epoch=known.epoch, step=known.step, weights=known.weights)
    return Checkpoint(path, weights=sampled_weights(path))


def with_restored_model(training: Training) -> Training:
    """Makes the best checkpoint the model, if the training has ended by going back to it."""
    saved = [each for each in training.checkpoints if each.weights and not each.rotated]
    for each in reversed(saved):
        if each.weights == training.final_weights:
            is_restored = (each.step or 0) < (saved[-1].step or 0)
            return replace(training, model_path=each.path, model_size=each.size) if is_restored else training
    return training


class Awaited(NamedTuple):
    """A checkpoint whose file may not be whole yet."""

    checkpoint: Checkpoint
    names: Collection[str]
    find: Callable[[], str | None]
    """The file's path, once it is whole."""
    savers: list[Any]


@dataclass(eq=False)
class HashedCheckpoint:
    checkpoint: Checkpoint
    version: Stamp | None
    digest: Future[tuple[str, dict[str, str]]] | None
    """With a folder's members."""

    @classmethod
    def of(cls, checkpoint: Checkpoint, names: Collection[str] = ()) -> HashedCheckpoint:
        """Starts to hash a file or a model's folder. `names` are the tensors that stand for the weights."""
        path = checkpoint.path
        if (version := version_of(path)) is None:
            os.stat(path)
            raise LineageError(f"{path} is no plain file and no model's folder: use log_artifact")
        weights = checkpoint.weights or (checkpoint_weights(path, names) if names else ())
        name, revision = hub_origin(path)
        checkpoint = replace(checkpoint, size=version.size, weights=weights, hub_name=name, revision=revision)
        job = functools.partial(_hash_checkpoint, path, version)
        return cls(
            checkpoint, version, (done_now if version.size <= HASHED_AT_ONCE_BYTES else _lane.submit)(job)
        )

    @classmethod
    def from_before(cls, checkpoint: Checkpoint, written_by: float | None) -> HashedCheckpoint:
        """Takes over one of an earlier attempt. Its digest is taken now if that attempt died first."""
        version = None if checkpoint.rotated else version_of(checkpoint.path)
        if version is None or version.size != checkpoint.size:
            return cls(replace(checkpoint, rotated=True), None, None)
        if checkpoint.digest or version.mtime_ns / 1e9 > (written_by or 0):
            return cls(checkpoint, version, None)
        return cls(
            checkpoint, version, _lane.submit(functools.partial(_hash_checkpoint, checkpoint.path, version))
        )

    @property
    def is_gone(self) -> bool:
        return version_of(self.checkpoint.path) != self.version

    def current(self) -> Checkpoint:
        if self.digest and self.digest.done():
            if not self.digest.exception():
                digest, members = self.digest.result()
                self.checkpoint = replace(self.checkpoint, digest=digest, members=members)
            self.digest = None
        return self.checkpoint


class _UnchangedFileReader:
    """Stops reading a file that was deleted or rewritten, since an open file keeps its disk space."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._stamp = file, stamp_of(file.fileno())

    def read(self, size: int) -> bytes:
        if not os.fstat(self._file.fileno()).st_nlink or stamp_of(self._file.fileno()) != self._stamp:
            raise OSError(f"{self._file.name} was deleted or written again while it was hashed")
        return self._file.read(size)


def _hash_checkpoint(path: str, version: Stamp) -> tuple[str, dict[str, str]]:
    """Returns the digest of a checkpoint, and those of a folder's members. Raises OSError."""

    def digest_of(name: str) -> str:
        with open(name, "rb") as file:
            if version_of(path) != version:
                raise OSError(f"{path} was deleted or written again before it was hashed")
            return stream_digest(cast(BinaryIO, _UnchangedFileReader(file)))

    if members := member_digests(path, digest_of):
        return members_digest(members), members
    return digest_of(path), {}


class CheckpointHistory:
    """Adding and finding take the same time however long the history is."""

    def __init__(self, dropped: int = 0) -> None:
        self.dropped = dropped
        self._entries: list[HashedCheckpoint] = []
        self._by_path: dict[str, HashedCheckpoint] = {}
        self._by_weights: dict[tuple[str, ...], HashedCheckpoint] = {}

    def __iter__(self) -> Iterator[HashedCheckpoint]:
        return iter(self._entries)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def version_at(self, path: str) -> Stamp | None:
        return self._by_path[path].version if path in self._by_path else None

    def current(self) -> tuple[Checkpoint, ...]:
        self.trim()
        return tuple([entry.current() for entry in self._entries])

    def candidates(self, weights: tuple[str, ...]) -> tuple[Checkpoint, ...]:
        """Returns the one with exactly these weights, and then the last few."""
        exact = [self._by_weights[weights]] if weights in self._by_weights else []
        return tuple(entry.checkpoint for entry in (*exact, *self._entries[-_RECENT:]))

    def add(self, entry: HashedCheckpoint) -> None:
        if overwritten := self._by_path.get(entry.checkpoint.path):
            self.mark_as_rotated(overwritten)
        self._entries.append(entry)
        self._by_path[entry.checkpoint.path] = self._by_weights[entry.checkpoint.weights] = entry

    def mark_as_rotated(self, entry: HashedCheckpoint) -> None:
        entry.checkpoint = replace(entry.checkpoint, rotated=True)

    def trim(self) -> None:
        """Drops checkpoints past the limit: first the deleted ones, and then the oldest."""
        if (excess := len(self._entries) - MAX_CHECKPOINTS) > 0:
            leaving = set(sorted(self._entries, key=lambda entry: not entry.checkpoint.rotated)[:excess])
            self._entries = [entry for entry in self._entries if entry not in leaving]
            self._by_path = {entry.checkpoint.path: entry for entry in self._entries}
            self._by_weights = {entry.checkpoint.weights: entry for entry in self._entries}
            self.dropped += excess
