"""What is known of one run so far. This class alone changes it, and alone knows its lock."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from lineage.process.liveness import this_process
from lineage.process.ranks import job_id
from lineage.provenance.code import current_code, with_new_modules
from lineage.provenance.environment import current_environment
from lineage.recording.checkpoints import CheckpointHistory, HashedCheckpoint
from lineage.recording.datasets import Digests, HashedDataset
from lineage.recording.evaluations import EvaluationHistory, attributed
from lineage.recording.faults import Faults
from lineage.recording.writer import Writer
from lineage.redaction import redact, secrets_in
from lineage.run import Checkpoint, Dataset, Evaluation, Run, Status, Training
from lineage.summary.run_file import new_run_id
from lineage.values import plain


class Draft:
    def __init__(self, faults: Faults, secrets: set[str], stored: Run | None) -> None:
        self.faults = faults
        self.secrets = secrets
        """What the process, its command line and the user's values have named as secret."""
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
        """Without its data and checkpoints, which `current_training` adds."""
        self.writer = Writer(faults, self, self.run)
        self._lock = threading.RLock()
        self._digests: Digests = {}
        self._data = self._hashed(Dataset())
        self._parent: HashedCheckpoint | None = None
        self._checkpoints = CheckpointHistory()
        self._evaluations = EvaluationHistory()

    @property
    def has_evaluations(self) -> bool:
        return bool(self._evaluations)

    def update(self, **changes: Any) -> None:
        with self._lock:
            self.run = replace(self.run, **changes)

    def update_training(self, **changes: Any) -> None:
        with self._lock:
            self.training = replace(self.training or Training(), **changes)

    def add_values(self, values: dict[str, Any]) -> None:
        if values:
            self.secrets.update(secrets_in(values))
            self.update(user={**self.run.user, **redact(values, self.secrets)})

    def add_provenance(self, device: str | None, parent: str | None) -> None:
        """Each part is taken once, when it is first known."""
        if self.run.code is None:
            with self.faults.guard("the code"):
                code = current_code()
                command = tuple(redact([plain(word) for word in code.command], self.secrets))
                self.update(code=replace(code, command=command, remote=redact(code.remote, self.secrets)))
        environment = self.run.environment
        if environment is None or (device and not environment.device):
            with self.faults.guard("the environment"):
                self.update(environment=replace(current_environment(), device=device))
        if parent and self._parent is None:
            with self.faults.guard("the parent checkpoint"):
                self._parent = HashedCheckpoint.of_parent(parent)

    def conclude(self, status: Status) -> None:
        self.update(status=status)
        if self.run.code:
            with self.faults.guard("the code"):
                self.update(code=with_new_modules(self.run.code))

    def begin_training(self) -> None:
        with self._lock:
            self._evaluations.mark_as_before_training()

    def end_training(self) -> None:
        with self._lock:
            self._checkpoints.note_rotation()
            if self.training:
                self._evaluations.prefer(self.training.final_weights)

    def use_data(self, dataset: Dataset) -> None:
        with self._lock, self.faults.guard("the data's digest"):
            data = self._hashed(dataset)
            data.keep_sources_of(self._data)
            self._data = data

    def set_data_size(self, size: int) -> None:
        with self._lock:
            self._data.set_size(size)

    def add_checkpoint(self, checkpoint: Checkpoint, names: Collection[str]) -> None:
        with self._lock:
            self._checkpoints.add(checkpoint, names)

    def add_evaluation(self, evaluation: Evaluation, live: Training | None = None) -> Evaluation:
        """`live` is the training in this process, as it stands. Returns the evaluation as it is kept."""
        if training := live or self.current_training() or (self.stored and self.stored.training):
            evaluation = attributed(evaluation, training, is_live=live is not None)
        with self._lock:
            self._evaluations.add(replace(evaluation, dataset=Dataset()), self._hashed(evaluation.dataset))
        if evaluation.other_weights:
            message = (
                "the evaluated weights are not the training's latest, so the score is kept as history only"
            )
            self.faults.warn_once("other weights", message)
        return evaluation

    def current_training(self) -> Training | None:
        with self._lock:
            checkpoints = self._checkpoints.current()
            return self.training and replace(
                self.training,
                dataset=self._data.current(),
                parent=self._parent.current() if self._parent else None,
                checkpoints=checkpoints,
                checkpoints_dropped=self._checkpoints.dropped,
                model_path=checkpoints[-1].path if checkpoints else None,
                model_size=checkpoints[-1].size if checkpoints else None,
            )

    def to_store(self) -> tuple[Run, str | None] | None:
        """The run, and the id of the stored training that it joins."""
        # Until it is clear that this is no new training, its values must not land on the stored one.
        if self.stored and not (self.training or self._evaluations or self.run.status is Status.COMPLETED):
            return None
        with self._lock:
            run = replace(
                self.run,
                updated=time.time(),
                training=self.current_training(),
                evaluations=self._evaluations.current(),
                evaluations_dropped=self._evaluations.dropped,
            )
        return run, self.stored.id if self.stored and not run.training else None

    def unfinished_digests(self, *, of_data: bool = True) -> list[Future[str]]:
        with self._lock:
            digests = self._checkpoints.unfinished
            if self._parent and self._parent.digest and not self._parent.digest.done():
                digests.append(self._parent.digest)
            return digests + self._data.unfinished + self._evaluations.unfinished if of_data else digests

    def _hashed(self, dataset: Dataset) -> HashedDataset:
        return HashedDataset(dataset, self.secrets, self._digests)
