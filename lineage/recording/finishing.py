"""What `lineage run` adds to a stored run once its command has ended: files, digests and the status."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from lineage.process.liveness import is_alive
from lineage.provenance.checkpoint_files import version_of
from lineage.provenance.file_access.log import Access, FileLog
from lineage.provenance.model_folders import members_digest, members_of
from lineage.recording.artifacts import NOT_READY, HashedArtifact
from lineage.recording.status import with_exit_status
from lineage.recording.step import sent_values
from lineage.recording.watched_files import WatchedFiles
from lineage.redaction import redact_run
from lineage.run import Artifact, Checkpoint, Dataset, Run, Source, Status, Training
from lineage.summary.decode import decode_run
from lineage.summary.encode import encode_run
from lineage.summary.names import in_order, is_lineage_name, run_id_in
from lineage.summary.reader import read_stored
from lineage.summary.run_file import replace_lineage_file

_File = TypeVar("_File", Artifact, Source)


class StoredRun:
    """One lineage file whose writer has ended. `key` names its run in the log, and is None for a step."""

    def __init__(self, log: FileLog, path: Path, key: str | None, began: float) -> None:
        self.path, self._key, self._content = path, key, path.read_bytes()
        self._decoded = decode_run(self._content)
        assert self._decoded.run
        stored = self._decoded.run
        self.is_live = bool(key and stored.process and is_alive(stored.process))
        self._files = WatchedFiles(log, key, alone=True)
        self._late_digests: dict[tuple[str, float], HashedArtifact] = {}
        logged = {each.details[1] for each in log.notes_of("logged") if each.details[0] == key}
        resumed = began if stored.attempts else 0  # What is older belongs to earlier attempts.
        inputs, artifacts = (
            tuple(each for each in files if each.path in logged or (each.time or 0) < resumed)
            for files in (stored.inputs, stored.artifacts)
        )
        self._stored, unseen = stored, stored.unseen if stored.attempts else None
        self._run = replace(stored, inputs=inputs, artifacts=artifacts, unseen=unseen)
        # What a script holds at its end may not be what each of several runs was given.
        pid = stored.process.pid if stored.process else 0
        if not self._decoded.joins and {span.key for span in log.spans if span.pid == pid} == {key}:
            self._run = replace(self._run, user={**sent_values(log, pid), **stored.user})

    @property
    def run(self) -> Run:
        """Returns the run with the digests that are ready."""
        run, began, ended = self._run, self._attempt_started, self._run.updated or 0
        training = run.training and replace(
            run.training,
            dataset=self._with_source_digests(run.training.dataset, began),
            parent=run.training.parent and self._with_checkpoint_digest(run.training.parent, began),
            checkpoints=tuple(self._with_checkpoint_digest(each, ended) for each in run.training.checkpoints),
        )
        evaluations = (
            replace(each, dataset=self._with_source_digests(each.dataset, began)) for each in run.evaluations
        )
        inputs, artifacts = (
            tuple(self._with_digest(each, each.time or 0) for each in files)
            for files in (run.inputs, run.artifacts)
        )
        run = replace(
            run, training=training, evaluations=tuple(evaluations), inputs=inputs, artifacts=artifacts
        )
        return self._files.added_to(run)

    @property
    def _attempt_started(self) -> float:
        return (self._run.attempts[-1].started if self._run.attempts else self._run.started) or 0

    def list_files(self) -> None:
        joined = (
            read_stored(str(self.path.parent), "", _sibling_names(self.path)) if self._decoded.joins else None
        )
        run = (
            replace(self._run, training=Training(checkpoints=self._decoded.checkpoints))
            if joined
            else self._run
        )
        self._files.update(run, joined, is_last=True, known=self._stored)

    def settle_status(self, pid: int, exit_status: int, in_epoch: dict[str, bool]) -> None:
        """Lets the exit status decide where the command's own process could not tell how it ended."""
        run = self._run
        is_open = run.status is Status.RUNNING or (run.status is Status.UNKNOWN and self._key in in_epoch)
        if (
            is_open
            and run.process
            and run.process.pid == pid
            and exit_status >= 0
            and not self._decoded.joins
        ):
            self._run = with_exit_status(run, exit_status, is_in_epoch=in_epoch.get(self._key or "", False))

    def unfinished_digests(self) -> list[Future[Any]]:
        late = (each.digest for each in self._late_digests.values())
        return [*self._files.unfinished_digests(), *(each for each in late if each and not each.done())]

    def save(self) -> None:
        """Writes the run again if it has changed. Raises OSError."""
        run, decoded = redact_run(self.run), self._decoded
        if run != self._stored:
            # MindInsight notices a change only by the size.
            size = len(self._content) + 1
            self._content = encode_run(
                run, joins=decoded.joins, checkpoints=decoded.checkpoints, min_size=size
            )
            replace_lineage_file(self.path, self._content)
            self._stored = run

    def _with_source_digests(self, dataset: Dataset, since: float) -> Dataset:
        return replace(dataset, sources=tuple(self._with_digest(each, since) for each in dataset.sources))

    def _with_digest(self, file: _File, since: float) -> _File:
        """Returns the file with the digest that its run had no time for, if it is unchanged `since`."""
        if file.note != NOT_READY:
            return file
        found = self._hash_in_background(file.path, since)
        size: dict[str, Any] = {"size": found.size} if hasattr(file, "size") and found.digest else {}
        return replace(file, digest=found.digest, note=found.note, **size)

    def _with_checkpoint_digest(self, checkpoint: Checkpoint, since: float) -> Checkpoint:
        path = checkpoint.path
        if checkpoint.digest or checkpoint.rotated or (version_of(path) or (0, None))[1] != checkpoint.size:
            return checkpoint
        if not (names := members_of(path)):
            return replace(checkpoint, digest=self._hash_in_background(path, since).digest)
        members = {
            name: self._hash_in_background(os.path.join(path, name), since).digest or "" for name in names
        }
        is_whole = all(members.values())
        return (
            replace(checkpoint, digest=members_digest(members), members=members) if is_whole else checkpoint
        )

    def _hash_in_background(self, path: str, since: float) -> Artifact:
        """Starts to hash a file or folder, which gets a digest only if it has not changed `since`."""
        if (path, since) not in self._late_digests:
            entry = HashedArtifact(Artifact(path, note=NOT_READY))
            self._late_digests[path, since] = entry.started(Access(path, since), alone=True)
        return self._late_digests[path, since].current()


def stored_runs(log: FileLog, folders: Collection[str], began: float) -> Iterator[StoredRun]:
    """Yields the runs that the command's processes have stored in these folders and have left."""
    keys = {each.details[2]: each.details[0] for each in log.notes_of("stored")}
    keys.update((each.details[1], None) for each in log.notes_of("step"))
    for folder in filter(os.path.isdir, folders):
        names = {run_id_in(name): name for name in in_order(filter(is_lineage_name, os.listdir(folder)))}
        for run_id, name in names.items():
            if (
                run_id in keys
                and not (stored := StoredRun(log, Path(folder, name), keys[run_id], began)).is_live
            ):
                yield stored


def _sibling_names(path: Path) -> list[str]:
    return [name for name in os.listdir(path.parent) if name != path.name]
