"""The checkpoints that a training has written, and which of them it has since removed."""

from __future__ import annotations

import functools
import os
import stat
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, NamedTuple, cast

from lineage.errors import LineageError
from lineage.process.threads import Lane, done_now
from lineage.provenance.digests import stream_digest
from lineage.provenance.weights import checkpoint_weights, sampled_weights, stored_weights
from lineage.run import Checkpoint, Training

MAX_CHECKPOINTS = 400
HASHED_AT_ONCE_BYTES = 1 << 20
_RECENT = 8
_MAX_LISTED = 5000
_ASYNC_SAVER = "asyn_save_ckpt"  # MindSpore's name for the thread or process.
_lane = Lane("lineage-checkpoint-digests")  # Apart from the data's, which may be busy for hours.
Version = tuple[int, int, int]


def version_of(file: str | int) -> Version | None:
    """Changes when a file is written again. None if it is gone."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def async_savers() -> list[Any]:
    """The threads and processes in which MindSpore is writing a checkpoint now."""
    children = sys.modules["multiprocessing"].active_children() if "multiprocessing" in sys.modules else []
    return [each for each in (*threading.enumerate(), *children) if each.name == _ASYNC_SAVER]


def checkpoint_files(folder: str, depth: int = 2) -> Iterator[str]:
    """Those in a folder and in the folders close below it, but for another run's."""
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry, _ in zip(listing, range(_MAX_LISTED))]
    except OSError:
        return
    if depth < 2 and any(entry.name.endswith("_lineage") for entry in entries):
        return
    for entry in entries:
        if entry.name.endswith((".ckpt", ".safetensors")):
            yield entry.path
        elif depth and len(entries) < _MAX_LISTED and entry.is_dir(follow_symlinks=False):
            yield from checkpoint_files(entry.path, depth - 1)


def placed_in(path: str, training: Training) -> Checkpoint:
    """A file that another process wrote after the training, at the place where it had those weights."""
    held = set(checkpoint_weights(path))
    final = Checkpoint(path, epoch=training.epoch, step=training.steps, weights=training.final_weights)
    for known in (final, *reversed(training.checkpoints)):
        if known.weights and held >= set(known.weights):
            return Checkpoint(path, epoch=known.epoch, step=known.step, weights=known.weights)
    return Checkpoint(path, weights=sampled_weights(path))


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
    version: Version | None
    digest: Future[str] | None

    @classmethod
    def of(cls, checkpoint: Checkpoint, names: Collection[str] = ()) -> HashedCheckpoint:
        """`names` are the tensors that stand for the weights."""
        if not stat.S_ISREG(os.stat(checkpoint.path).st_mode):  # Opening a pipe would wait for ever.
            raise LineageError(f"{checkpoint.path} is no plain file; a folder goes to log_artifact")
        with open(checkpoint.path, "rb") as file:
            version, size = version_of(file.fileno()), os.fstat(file.fileno()).st_size
            weights = checkpoint.weights or (stored_weights(file, names) if names else ())
        job = functools.partial(_digest, checkpoint.path, version)
        digest = done_now(job) if size <= HASHED_AT_ONCE_BYTES else _lane.submit(job)
        return cls(replace(checkpoint, size=size, weights=weights), version, digest)

    @classmethod
    def from_before(cls, checkpoint: Checkpoint, written_by: float | None) -> HashedCheckpoint:
        """One that an earlier attempt recorded. Its digest is taken now if that attempt died first."""
        version = None if checkpoint.rotated else version_of(checkpoint.path)
        if version is None or version[1] != checkpoint.size:
            return cls(replace(checkpoint, rotated=True), None, None)
        if checkpoint.digest or version[2] / 1e9 > (written_by or 0):
            return cls(checkpoint, version, None)
        return cls(checkpoint, version, _lane.submit(functools.partial(_digest, checkpoint.path, version)))

    @property
    def is_gone(self) -> bool:
        return version_of(self.checkpoint.path) != self.version

    def current(self) -> Checkpoint:
        if self.digest and self.digest.done():
            if not self.digest.exception():
                self.checkpoint = replace(self.checkpoint, digest=self.digest.result())
            self.digest = None
        return self.checkpoint


class _WhileThere:
    """A deleted file keeps its room on the disk for as long as it is open, so reading ends with it."""

    def __init__(self, file: BinaryIO, version: Version | None) -> None:
        self._file, self._version = file, version

    def read(self, size: int) -> bytes:
        if not os.fstat(self._file.fileno()).st_nlink or version_of(self._file.fileno()) != self._version:
            raise OSError(f"{self._file.name} was deleted or written again before it was hashed")
        return self._file.read(size)


def _digest(path: str, version: Version | None) -> str:
    with open(path, "rb") as file:
        return stream_digest(cast(BinaryIO, _WhileThere(file, version)))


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

    def version_at(self, path: str) -> Version | None:
        return self._by_path[path].version if path in self._by_path else None

    def current(self) -> tuple[Checkpoint, ...]:
        self.trim()
        return tuple([entry.current() for entry in self._entries])

    def candidates(self, weights: tuple[str, ...]) -> tuple[Checkpoint, ...]:
        """The one with exactly these weights, and then the last few."""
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
        """Past the limit, those that are gone go first, and then the oldest."""
        if (excess := len(self._entries) - MAX_CHECKPOINTS) > 0:
            leaving = set(sorted(self._entries, key=lambda entry: not entry.checkpoint.rotated)[:excess])
            self._entries = [entry for entry in self._entries if entry not in leaving]
            self._by_path = {entry.checkpoint.path: entry for entry in self._entries}
            self._by_weights = {entry.checkpoint.weights: entry for entry in self._entries}
            self.dropped += excess
