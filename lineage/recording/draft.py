"""What is known of one run so far. This class alone changes it, and alone knows its lock.

The lock is never held while a file is read or written.
"""

from __future__ import annotations

import os
import socket
import threading
import time
import weakref
from collections import deque
from dataclasses import replace
from typing import Any

from lineage.process.liveness import this_process
from lineage.process.ranks import job_id
from lineage.provenance.checkpoint_files import version_of
from lineage.provenance.code import current_code, with_new_modules
from lineage.provenance.environment import current_environment
from lineage.provenance.file_access.watching import current_log
from lineage.provenance.origins import origin_of
from lineage.recording.artifacts import MAX_ARTIFACTS, Artifacts, HashedArtifact
from lineage.recording.checkpoints import Awaited, CheckpointHistory, HashedCheckpoint, with_restored_model
from lineage.recording.datasets import Digests, HashedDataset
from lineage.recording.evaluations import (
    EvaluationHistory,
    adds_to,
    attributed,
    named_apart,
    named_if_on_training_data,
    standing_in,
)
from lineage.recording.faults import Faults
from lineage.recording.resuming import Resumption, attempt_of, continued
from lineage.recording.watched_files import WatchedFiles
from lineage.recording.writer import Digest, Stored, Writer
from lineage.redaction import redact_params, redact_run
from lineage.run import Artifact, Checkpoint, Dataset, Evaluation, Run, Status, Training
from lineage.summary.run_file import new_run_id
from lineage.values import plain

_MAX_AWAITED = 8
_OTHER_WEIGHTS = "the evaluated weights are not the training's latest, so the metric is kept as history only"


class Draft:
    def __init__(self, faults: Faults, stored: Run | None) -> None:
        self.faults = faults
        self.stored = stored
        """The folder's latest training, which this run joins unless it trains."""
        self.run = Run(
            id=new_run_id(),
            status=Status.RUNNING,
            started=time.time(),
            host=socket.gethostname(),
            job_id=job_id(),
            process=this_process(),
        )
        self.training: Training | None = None
        """As it was described, without its data and checkpoints."""
        self.trains = False
        """Whether it is certain that this is a training, and no evaluation or export of the stored one."""
        self.parent_path: str | None = None
        self.key = self.run.id or ""
        """Names it in the log of file access. A resumed run takes its old id, but keeps this."""
        self._watched: WatchedFiles | None = None
        self._is_block = False
        self.writer = Writer(faults, self, self.run)
        self._lock = threading.RLock()
        self._digests: Digests = {}
        self._data = HashedDataset(Dataset(), self._digests)
        self._parent: HashedCheckpoint | None = None
        self._checkpoints = CheckpointHistory()
        self._awaited: deque[Awaited] = deque(maxlen=_MAX_AWAITED)
        self._checkpoint_lock, self._listing_lock = threading.RLock(), threading.RLock()
        self._has_new_checkpoints = False
        self._evaluations = EvaluationHistory()
        self._inputs, self._artifacts = Artifacts(), Artifacts()
        _drafts.add(self)

    @property
    def joins(self) -> Run | None:
        """The stored training that this adds to, for as long as it does not train."""
        return None if self.trains else self.stored

    @property
    def has_evaluations(self) -> bool:
        return bool(self._evaluations)

    @property
    def is_saving_checkpoints(self) -> bool:
        return any(saver.is_alive() for each in list(self._awaited) for saver in each.savers)

    def update(self, **changes: Any) -> None:
        with self._lock:
            self.run = replace(self.run, **changes)

    def update_training(self, **changes: Any) -> None:
        with self._lock:
            self.training = replace(self.training or Training(), **changes)
            if "steps" in changes:
                self.writer.monitor.count(self.training.steps, self.training.samples)

    def add_values(self, values: dict[str, Any], *, overwrite: bool = True) -> None:
        if values:
            new, old = redact_params(values), self.run.user
            self.update(user={**old, **new} if overwrite else {**new, **old})

    def add_provenance(self, device: str | None) -> None:
        """Records the code and the environment, each once."""
        if self.run.code is None:
            with self.faults.guard("the code"):
                current_log()  # It has the texts that were loaded.
                code = current_code()
                command, launcher = (tuple(map(plain, words)) for words in (code.command, code.launcher))
                code = replace(code, command=command, launcher=launcher)
                self.update(code=redact_run(Run(code=code)).code)
        environment = self.run.environment
        if environment is None or (device and not environment.device):
            with self.faults.guard("the environment"):
                self.update(environment=replace(current_environment(), device=device))

    def add_parent(self, path: str) -> None:
        if self._parent is None:
            with self.faults.guard("the parent checkpoint"):
                self._parent = HashedCheckpoint.of(Checkpoint(path, url=origin_of(path)))
                self.parent_path = path
                if log := current_log():
                    log.hook.send("parent", self.key, path)

    def conclude(self, status: Status) -> None:
        """Sets the final status, and adds the modules that were imported since the start."""
        self.update(status=status)
        if self.run.code:
            with self.faults.guard("the code"):
                current_log()
                self.update(code=with_new_modules(self.run.code))

    def begin_training(self, place: Resumption | None) -> None:
        """Starts the training. With `place`, the run becomes a further attempt of the one that it resumes."""
        if place:
            run = continued(place, replace(self.run, training=self.training))
            assert run.training
            before = [
                HashedCheckpoint.from_before(each, place.run.updated) for each in run.training.checkpoints
            ]
            self.writer.continue_run(place.run, place.steps or place.epoch)
        with self._lock:
            if place:
                loaded = self.training.initial_weights if self.training else ()
                for each in self._evaluations.mark_as_current(loaded, place.epoch, place.steps):
                    self.writer.plot(place.steps or place.epoch, each.numbers(), each.time)
                self._adopt_resumed_run(run, before, place.run.unseen)
            elif self.stored:
                self._evaluations.mark_as_before_training()

    def _adopt_resumed_run(
        self, run: Run, checkpoints: list[HashedCheckpoint], unseen: tuple[str, ...] | None
    ) -> None:
        """Becomes the resumed run, with that one's checkpoints, evaluations and files before its own."""
        assert run.training
        unseen = ("the files of an earlier attempt were not recorded",) if unseen is None else unseen
        self.run, self.training = replace(run, training=None, evaluations=(), unseen=unseen), run.training
        self._parent = HashedCheckpoint(run.training.parent, None, None) if run.training.parent else None
        later = self._checkpoints
        self._checkpoints = CheckpointHistory(run.training.checkpoints_dropped)
        for entry in (*checkpoints, *later):
            self._checkpoints.add(entry)
        evaluations = list(self._evaluations)
        self._evaluations = EvaluationHistory(run.evaluations_dropped, run.dropped_extremes)
        for evaluation, data in (*((each, None) for each in run.evaluations), *evaluations):
            self._evaluations.add(evaluation, data)
        self._inputs.put_after(run.inputs)
        self._artifacts.put_after(run.artifacts)
        self._has_new_checkpoints = True

    def absorb(self, other: Draft, steps_before: int) -> None:
        """Takes in the record of a Model that trains in turns with this one."""

        def shifted(item: Any) -> Any:
            return replace(item, step=item.step and item.step + steps_before)

        other.writer.erase()
        other.leave_files(for_good=True)
        self.add_values(dict(other.run.user), overwrite=False)
        with self._lock:
            for entry in other._checkpoints:
                self._checkpoints.add(replace(entry, checkpoint=shifted(entry.checkpoint)))
            for evaluation, data in other._evaluations:
                self._evaluations.add(shifted(evaluation), data)
            self._inputs.entries.update(other._inputs.entries)
            self._artifacts.entries.update(other._artifacts.entries)
            other._data.keep_sources_of(self._data)
            self._data = other._data

    def set_evaluations_aside(self) -> None:
        """Marks the evaluations so far as made before the training."""
        with self._lock:
            self._evaluations.mark_as_before_training()

    def end_training(self, stepped_at: float | None) -> None:
        """Ends the training, whose last step was at that time."""
        self._has_new_checkpoints = True
        with self._lock:
            if self.training:
                self._evaluations.prefer(self.training.final_weights)
            evaluated = [each.time or 0 for each in self._evaluations.recent()]
        if stepped_at and (log := current_log()):
            log.hook.send("idle", self.key, max([stepped_at, *evaluated]))

    def use_data(self, dataset: Dataset) -> None:
        with self.faults.guard("the data's digest"):
            data = HashedDataset(dataset, self._digests)
            with self._lock:
                data.keep_sources_of(self._data)
                self._data = data

    def set_data_size(self, size: int) -> None:
        with self._lock:
            self._data.set_size(size)

    def watch_files(self, *, is_block: bool, is_users: bool) -> None:
        """Gives the run what this process and its workers open, until `leave_files`."""
        self._is_block |= is_block
        if log := current_log():
            self._watched = self._watched or WatchedFiles(log, self.key)
            log.begin(self.key, is_block=is_users)

    def leave_files(self, *, for_good: bool = False) -> None:
        """Stops giving the run what is opened. `for_good` is for one that became part of another."""
        if self._watched:
            self._watched.log.end(self.key, for_good=for_good)

    def list_files(self, *, is_last: bool = False) -> bool:
        """Returns whether the inputs or artifacts have changed, or have digests to come."""
        if not (watched := self._watched):
            return False
        with self._listing_lock, self.faults.guard("the inputs and outputs", may_raise=False):
            with self._lock:
                evaluations = self._evaluations.current()
                training = self.current_training() or Training(checkpoints=self._checkpoints.current())
            run = replace(self.run, training=training, evaluations=evaluations)
            before = watched.added_to(self.run)
            watched.update(run, self.joins, is_last=is_last)
            return watched.added_to(self.run) != before
        return False

    def add_file(self, artifact: Artifact, *, is_input: bool) -> None:
        entry = HashedArtifact.of(artifact)
        if log := current_log():
            log.hook.send("logged", self.key, artifact.path)
        with self._lock:
            has_room = (self._inputs if is_input else self._artifacts).add(entry)
        if not has_room:
            self.faults.warn_once(
                "files", f"a run keeps its last {MAX_ARTIFACTS} inputs and as many artifacts"
            )

    def remove_input(self, path: str, role: str) -> None:
        with self._lock:
            self._inputs.entries.pop((path, role), None)

    def knows_checkpoint(self, path: str) -> bool:
        """Returns whether the file, as it is now, is listed or is about to be."""
        if any(each.checkpoint.path == path for each in list(self._awaited)):
            return True
        known = self._checkpoints.version_at(path)
        return known is not None and known == version_of(path)

    def add_checkpoint(self, awaited: Awaited) -> None:
        with self._checkpoint_lock:
            # A file that is being written again no longer tells what the first save held.
            for each in [each for each in self._awaited if each.checkpoint.path == awaited.checkpoint.path]:
                self._awaited.remove(each)
            self._awaited.append(awaited)
            self.take_written_checkpoints(may_raise=True)

    def take_written_checkpoints(self, *, may_raise: bool = False) -> bool:
        """Records the asynchronous saves that have finished. Returns whether some are still awaited."""
        if self._awaited:
            with self._checkpoint_lock:
                for each in list(self._awaited):
                    with self.faults.guard("a checkpoint", may_raise=may_raise):
                        self._add_checkpoint_if_written(each)
        return bool(self._awaited)

    def _add_checkpoint_if_written(self, awaited: Awaited) -> None:
        if any(saver.is_alive() for saver in awaited.savers) or not (path := awaited.find()):
            return
        try:
            known = self._checkpoints.version_at(path)
            if known is None or known != version_of(path):
                entry = HashedCheckpoint.of(replace(awaited.checkpoint, path=path), awaited.names)
                with self._lock:
                    self._checkpoints.add(entry)
                    self._evaluations.link(entry.checkpoint)
                self._has_new_checkpoints = True
                self.writer.save_soon()
        finally:
            self._awaited.remove(awaited)

    def note_rotation(self) -> None:
        """Marks the checkpoints that were deleted or overwritten, once a new one has come."""
        if self._has_new_checkpoints:
            self._has_new_checkpoints = False
            with self._lock:
                kept = [entry for entry in self._checkpoints if not entry.checkpoint.rotated]
            gone = [entry for entry in kept if entry.is_gone]
            with self._lock:
                for entry in gone:
                    self._checkpoints.mark_as_rotated(entry)
                self._evaluations.relink(self._checkpoints.current())

    def add_evaluation(self, evaluation: Evaluation, live: Training | None = None) -> Evaluation:
        """Adds an evaluation, and returns it as kept. `live` is the training in this process, if any."""
        data, stored = HashedDataset(evaluation.dataset, self._digests), self.joins
        evaluation = named_apart(evaluation, stored, self.run.code) if stored else evaluation
        with self._lock:
            training = live or (stored.training if stored else self.training)
            if training and not evaluation.failure:
                own = self._checkpoints.candidates(evaluation.weights)
                training = replace(training, checkpoints=(*(training.checkpoints if stored else ()), *own))
                evaluation = attributed(evaluation, training, is_live=live is not None)
            earlier = [*(stored.evaluations if stored else ()), *self._evaluations.recent()]
            evaluation = named_if_on_training_data(evaluation, self._data.current(), earlier)
            if adds_to(evaluation, standing_in(earlier, evaluation.name)):
                evaluation = replace(evaluation, adds_to_previous=True)
            self._evaluations.add(evaluation, data)
        if evaluation.other_weights and not (evaluation.name and evaluation.is_of_own_weights):
            self.faults.warn_once("other weights", _OTHER_WEIGHTS)
        return evaluation

    def current_training(self) -> Training | None:
        with self._lock:
            checkpoints = self._checkpoints.current()
            training = self.training and replace(
                self.training,
                dataset=self._data.current(),
                parent=self._parent.current() if self._parent else None,
                checkpoints_dropped=self._checkpoints.dropped,
            )
        return training and with_restored_model(training.with_checkpoints(checkpoints))

    def to_store(self) -> Stored | None:
        """Returns what to write now, or None while it is unclear whether this adds to the stored run."""
        with self._lock:
            joined = self.joins
            # Until it is clear that this is no new training, its values must not land on the stored one.
            if joined and not (self._evaluations or self.run.status is Status.COMPLETED):
                return None
            run = replace(
                self.run,
                updated=time.time(),
                training=None if joined else self.current_training(),
                evaluations=self._evaluations.current(),
                evaluations_dropped=self._evaluations.dropped,
                dropped_extremes=self._evaluations.dropped_extremes,
                inputs=self._inputs.current(),
                artifacts=self._artifacts.current(),
                resources=self.writer.monitor.resources,
            )
            run = self._watched.added_to(run) if self._watched else run
            if joined:
                return Stored(run, joined.id, self._checkpoints.current())
        if run.attempts:
            *before, this = run.attempts
            run = replace(run, attempts=(*before, attempt_of(run, this.started, this.resumed_from)))
        return Stored(replace(run, is_step=True) if self._is_block and _is_step(run) else run)

    def unfinished_digests(self) -> list[list[Digest]]:
        """Returns the pending digests, in one list for each background thread."""
        with self._lock:
            files = [*self._inputs.entries.values(), *self._artifacts.entries.values()]
            queues: list[list[Any]] = [
                [each.digest for each in (*self._checkpoints, self._parent) if each],
                [digest for _, _, digest in list(self._digests.values())],
                [
                    *(each.digest for each in files),
                    *(self._watched.unfinished_digests() if self._watched else ()),
                ],
            ]
        return [[each for each in queue if each and not each.done()] for queue in queues]


def _is_step(run: Run) -> bool:
    """Returns whether a block is a step: it trains and evaluates no model, and logs more than metrics."""
    is_of_model = any(each.weights or each.dataset != Dataset() for each in run.evaluations)
    return not (run.training or is_of_model) and bool(run.artifacts or not run.evaluations)


_drafts: weakref.WeakSet[Draft] = weakref.WeakSet()


def _renew_locks() -> None:
    """Gives a forked child new locks, since one that a thread held at the fork would stay locked."""
    for draft in _drafts:
        draft._lock, draft._checkpoint_lock, draft._listing_lock = (threading.RLock() for _ in range(3))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
