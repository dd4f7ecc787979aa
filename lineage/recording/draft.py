"""One run while it is recorded: what is known so far, and its two files."""

from __future__ import annotations

import concurrent.futures
import os
import socket
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Any

from lineage.process.liveness import this_process
from lineage.process.ranks import job_id
from lineage.recording.activity import Settings
from lineage.recording.checkpoints import CheckpointHistory, HashedCheckpoint
from lineage.recording.datasets import Digests, HashedDataset
from lineage.recording.evaluations import EvaluationHistory
from lineage.recording.faults import Faults
from lineage.redaction import redact, secrets_in
from lineage.run import Dataset, Run, Status, Training
from lineage.summary.curves import CurveFile
from lineage.summary.names import curves_name
from lineage.summary.run_file import RunFile, new_run_id
from lineage.summary.typed_json import amended

DIGEST_SECONDS = 5.0
_DIGEST_SECONDS_ON_SIGTERM = 2.0  # A platform sends SIGKILL soon after, and the upload needs time too.
_FILES = "the run's files"


class Draft:
    """Whoever changes the histories holds `lock`, since another thread may be saving."""

    def __init__(self, faults: Faults, secrets: set[str], stored: Run | None) -> None:
        self.faults = faults
        self.secrets = secrets
        """What the process, its command line and the user's values have named as secret."""
        self.stored = stored
        """The folder's latest training, which this run joins unless it trains."""
        self.lock = threading.RLock()
        run_id, started, host = new_run_id(), time.time(), socket.gethostname()
        self.run = Run(
            id=run_id,
            status=Status.RUNNING,
            started=started,
            host=host,
            job_id=job_id(),
            process=this_process(),
        )
        self.training: Training | None = None
        self._digests: Digests = {}
        self.data = self.hashed(Dataset())
        self.parent: HashedCheckpoint | None = None
        self.checkpoints = CheckpointHistory()
        self.evaluations = EvaluationHistory()
        self.is_changed = False
        self.saved_at = -float("inf")
        self._pid = os.getpid()
        self._file = RunFile(faults.folder)
        self._curves = CurveFile(faults.folder / curves_name(started, run_id, host))
        self._is_patient = True
        self._contributors: weakref.WeakSet[Settings] = weakref.WeakSet()

    def update(self, **changes: Any) -> None:
        self.run = amended(self.run, **changes)

    def update_training(self, **changes: Any) -> None:
        self.training = amended(self.training or Training(), **changes)

    def add_values(self, values: dict[str, Any]) -> None:
        if values:
            self.secrets.update(secrets_in(values))
            self.update(user={**self.run.user, **redact(values, self.secrets)})

    def take_values_of(self, settings: Settings) -> None:
        """A recorder's first values are taken once, so that they do not undo later ones."""
        if settings not in self._contributors:
            self._contributors.add(settings)
            self.add_values(settings.values)
        self.add_values(settings.waiting)

    def hashed(self, dataset: Dataset) -> HashedDataset:
        return HashedDataset(dataset, self.secrets, self._digests)

    def current_training(self) -> Training | None:
        if self.training is None:
            return None
        with self.lock:
            checkpoints = self.checkpoints.current()
            return amended(
                self.training,
                dataset=self.data.current(),
                parent=self.parent and self.parent.current(),
                checkpoints=checkpoints,
                checkpoints_dropped=self.checkpoints.dropped,
                model_path=checkpoints[-1].path if checkpoints else None,
                model_size=checkpoints[-1].size if checkpoints else None,
            )

    def save(self, *, may_raise: bool = True) -> None:
        if not self._may_write():
            return
        with self.lock, self.faults.guard(_FILES, may_raise=may_raise):
            self.is_changed, self.saved_at = False, time.monotonic()
            run = amended(
                self.run,
                updated=time.time(),
                training=self.current_training(),
                evaluations=self.evaluations.current(),
                evaluations_dropped=self.evaluations.dropped,
            )
            self._file.write(run, joins=self.stored.id if self.stored and not self.training else None)
            self._file.move_last(run)

    def expect_other_writer(self) -> None:
        self._file.not_before = int(time.time())

    def plot(self, step: int, values: Mapping[str, object]) -> None:
        if self.training and self._may_write():
            with self.faults.guard(_FILES):
                self._curves.add(step, values)

    def _may_write(self) -> bool:
        # Until it is clear that this is no new training, its values must not land on the stored one.
        is_undecided = self.stored and not (self.training or self.evaluations)
        return self._pid == os.getpid() and not (is_undecided and self.run.status is not Status.COMPLETED)

    def unfinished_digests(self, *, of_data: bool = True) -> list[concurrent.futures.Future[str]]:
        with self.lock:
            digests = self.checkpoints.unfinished
            if self.parent and self.parent.digest and not self.parent.digest.done():
                digests.append(self.parent.digest)
            return digests + self.data.unfinished + self.evaluations.unfinished if of_data else digests

    def save_when_hashed(self, *, is_terminated: bool = False) -> None:
        """Saves at once, and again after waiting. Data that once took too long is not awaited again."""
        digests = self.unfinished_digests(of_data=self._is_patient and not is_terminated)
        self.save(may_raise=not is_terminated)
        if digests and self._pid == os.getpid():
            seconds = _DIGEST_SECONDS_ON_SIGTERM if is_terminated else DIGEST_SECONDS
            if concurrent.futures.wait(digests, seconds).not_done:
                self._is_patient = False
            self.save(may_raise=not is_terminated)
