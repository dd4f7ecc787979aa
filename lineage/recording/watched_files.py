"""Gives a run the inputs and artifacts that the log of file access has for it."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from lineage.provenance.file_access.attribution import attributed
from lineage.provenance.file_access.folding import outermost, shared_folders
from lineage.provenance.file_access.listing import listed
from lineage.provenance.file_access.log import Access, FileLog
from lineage.provenance.model_folders import members_of
from lineage.provenance.origins import origin_of
from lineage.provenance.snapshot.texts import configs_among, snapshots_are_on
from lineage.recording.artifacts import CHANGED, NOT_READY, HashedArtifact, is_small
from lineage.redaction import is_credential_file
from lineage.run import Artifact, Checkpoint, Run, Training

_SETTLED_SECONDS = 30
_CREDENTIAL_BYTES = 16 << 10
_PRIVATE = "it may hold credentials"
Entries = dict[tuple[Any, ...], HashedArtifact]


class WatchedFiles:
    """`key` names the run in the log. None stands for the whole command.

    `alone` says that the command has ended, so all cores may hash. Without `large`, only small files are.
    """

    def __init__(self, log: FileLog, key: str | None, *, alone: bool = False, large: bool = True) -> None:
        self.log, self._key, self._alone, self._large = log, key, alone, large
        self.offset = -1
        """How far the log had come at the last update."""
        self._inputs: Entries = {}
        self._outputs: Entries = {}
        self._subsets: dict[str, str | None] = {}
        self._unseen: tuple[str, ...] = ()
        self._joined: Run | None = None

    def update(self, run: Run, joined: Run | None, *, is_last: bool, known: Run | None = None) -> None:
        """Lists the files anew, without those that `run`, or the run that it joins, holds elsewhere.

        An output that is still changing is hashed only with `is_last`. `known` has digests to take over.
        """
        if self._joined and not joined:  # It has turned out to train, so its files are no evaluation's.
            self._inputs, self._outputs = {}, {}
        self.offset, self._joined = self.log.refresh().offset, joined
        found = attributed(self.log, self._key)
        shared = shared_folders(filter(None, [run.code.working_folder, run.code.folder] if run.code else []))
        checkpoints = {
            path
            for its in (run, joined)
            if its
            for each in _training_of(its).checkpoints
            for path in _files_of(each)
        }
        # A dataset that is the whole project tells nothing of the files in it.
        read = {*_data_and_parent_paths(run), *checkpoints.difference(found.overwritten)} - shared
        texts = dict(self.log.first_texts)
        read.update(path for path, each in texts.items() if each.kind == "script")
        if run.training or joined:  # A table of results that each seed adds to is no data.
            read |= found.appended
        until = (self._alone and run.updated) or time.time()
        listing = listed(
            found, read_elsewhere=read, written_elsewhere=checkpoints, shared=shared, until=until
        )
        configs = configs_among(texts) if snapshots_are_on() else {}
        role = "evaluation" if joined else None
        self._inputs = {
            (each.path, each.time): self._inputs.get((each.path, each.time))
            or self._input_entry(each, role or ("config" if each.path in configs else None), known)
            for each in listing.inputs
        }
        self._subsets = {each.path: found.subset_of(each.path) for each in listing.inputs if each.is_folder}
        self._outputs = dict(
            self._output_entry(each, role, known, is_last=is_last, is_gone=each.path in found.overwritten)
            for each in listing.outputs
        )
        self._unseen = (*listing.unseen, *_unwatched_worker_reasons(self.log, run))

    def added_to(self, run: Run) -> Run:
        """Returns the run with the watched files after those that were logged by name. Reads no file."""
        if self.offset < 0:
            return run
        joined = self._joined or Run()
        reads, writes = (
            [each for entry in entries.values() if not _is_same_file_among(each := entry.current(), before)]
            for entries, before in ((self._inputs, joined.inputs), (self._outputs, joined.artifacts))
        )
        since = run.attempts[-1].started if run.attempts else None
        named = {each.path for each in run.inputs if (each.time or 0) >= (since or 0)}
        # A file that the user calls an input is one, although the script made it.
        writes = [each for each in writes if not _is_same_file_among(each, run.inputs) or not each.digest]
        reads = [
            replace(each, subset=self._subsets[each.path]) if each.path in self._subsets else each
            for each in reads
            if not (outermost(each.path, named) or _is_same_file_among(each, run.inputs))
        ]
        newer = {each.path for each in writes if _is_newer_than_logged(each, run.artifacts)}
        kept = [each for each in run.artifacts if each.path not in newer]
        named = {each.path for each in kept}
        return replace(
            run,
            inputs=(*run.inputs, *reads),
            artifacts=(*kept, *(each for each in writes if not outermost(each.path, named))),
            unseen=tuple(dict.fromkeys((*(run.unseen or ()), *self._unseen))),
        )

    def unfinished_digests(self) -> list[Future[Any]]:
        digests = (each.digest for each in (*self._inputs.values(), *self._outputs.values()))
        return [each for each in digests if each and not each.done()]

    def _input_entry(self, access: Access, role: str | None, known: Run | None) -> HashedArtifact:
        """Returns a read as an input, with a digest that is known already or is started now."""
        artifact = _unhashed_artifact(access, role, access.time)
        if _is_small_credential_file(access):
            return HashedArtifact(replace(artifact, note=_PRIVATE))
        if digest := access.stamp and self.log.digests.get((access.path, access.stamp)):
            return HashedArtifact(replace(artifact, digest=digest, note=None))
        if earlier := known and _hashed_same_version(artifact, known.inputs):
            return HashedArtifact(earlier)
        entry = HashedArtifact(replace(artifact, url=origin_of(access.path)))
        return entry.started(access, alone=self._alone) if self._large or is_small(access) else entry

    def _output_entry(
        self, access: Access, role: str | None, known: Run | None, *, is_last: bool, is_gone: bool
    ) -> tuple[tuple[Any, ...], HashedArtifact]:
        """Returns a write as an artifact, under its key in `_outputs`. It is hashed once it has settled."""
        now = time.time()
        written = access.stamp.mtime_ns / 1e9 if access.stamp else access.time
        artifact = _unhashed_artifact(access, role, written if access.time < written <= now else access.time)
        if _is_small_credential_file(access):
            return (access.path,), HashedArtifact(replace(artifact, note=_PRIVATE))
        if not is_gone and (digest := access.stamp and self.log.digests.get((access.path, access.stamp))):
            return (access.path,), HashedArtifact(replace(artifact, digest=digest, note=None))
        if is_gone:
            before = [each for key, each in self._outputs.items() if key[0] == access.path]
            before += (
                [HashedArtifact(each) for each in known.artifacts if each.path == access.path]
                if known
                else []
            )
            lost = HashedArtifact(Artifact(access.path, role, time=access.time, note=CHANGED))
            return (access.path,), next((each for each in before if each.current().digest), lost)
        is_ripe = is_last or bool(access.stamp and now - written > _SETTLED_SECONDS)
        is_due = is_ripe and (self._large or is_small(access))
        if earlier := known and _hashed_same_version(artifact, known.artifacts):
            return (access.path,), HashedArtifact(earlier)
        key = access.path, access.stamp, "hashed"
        # A folder has no stamp that would tell whether its digest still holds.
        if key in self._outputs and (access.stamp or not is_last):
            return key, self._outputs[key]
        entry = HashedArtifact(artifact)
        if not is_due:
            return (access.path,), entry
        return key, entry.started(access._replace(time=now), written_since=access.time, alone=self._alone)


def _unhashed_artifact(access: Access, role: str | None, at: float) -> Artifact:
    size = access.stamp.size if access.stamp else None
    return Artifact(access.path, role, size, time=at, note=NOT_READY, files=0 if access.is_folder else None)


def _is_small_credential_file(access: Access) -> bool:
    """Returns whether the file must get no digest, from which a short password could be guessed."""
    return bool(access.stamp and access.stamp.size <= _CREDENTIAL_BYTES and is_credential_file(access.path))


def _training_of(run: Run) -> Training:
    return run.training or Training()


def _data_and_parent_paths(run: Run) -> Iterator[str]:
    training = _training_of(run)
    for dataset in (training.dataset, *(each.dataset for each in run.evaluations)):
        yield from (source.path for source in dataset.sources)
    if training.parent:
        yield from _files_of(training.parent)


def _files_of(checkpoint: Checkpoint) -> list[str]:
    """Returns a checkpoint's own files. Its folder may hold others, such as an optimizer's state."""
    members = checkpoint.members or members_of(checkpoint.path)
    return [os.path.join(checkpoint.path, name) for name in members] or [checkpoint.path]


def _hashed_same_version(artifact: Artifact, known: Sequence[Artifact]) -> Artifact | None:
    """Returns the known record, with a digest, of the same file at the same time."""
    same = (
        each for each in known if (each.path, each.time) == (artifact.path, artifact.time) and each.digest
    )
    return next((each for each in same if artifact.size in (None, each.size)), None)


def _is_same_file_among(artifact: Artifact, others: Sequence[Artifact]) -> bool:
    return any(each.path == artifact.path and artifact.digest in (None, each.digest) for each in others)


def _is_newer_than_logged(output: Artifact, logged: Sequence[Artifact]) -> bool:
    same = (each for each in logged if each.path == output.path)
    return any((each.time or 0) < (output.time or 0) and each.digest != output.digest for each in same)


def _unwatched_worker_reasons(log: FileLog, run: Run) -> Iterator[str]:
    ranks = {each.details[0]["rank"] for each in log.notes_of("python")} - {None}
    if max(len(ranks), 1) < (_training_of(run).device_num or 1):
        yield "the files of other ranks were not watched"
    if not log.hook.is_of_command:
        spawns = {"multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver"} & set(sys.modules)
        if spawns and not any(os.getpid() in each for each in list(log.ancestors.values())):
            yield "spawned workers did not import lineage"
