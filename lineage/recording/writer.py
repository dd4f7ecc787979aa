"""When a run is saved: at its milestones, and by a thread while the training's own is busy."""

from __future__ import annotations

import concurrent.futures
import os
import threading
import time
from collections.abc import Mapping
from typing import Protocol

from lineage.recording.faults import Faults
from lineage.run import Run
from lineage.summary.curves import CurveFile
from lineage.summary.names import curves_name
from lineage.summary.run_file import RunFile

SAVE_SECONDS = 1.0
DIGEST_SECONDS = 5.0
_DIGEST_SECONDS_ON_SIGTERM = 2.0  # A platform sends SIGKILL soon after, and the upload needs time too.
_HEARTBEAT_SECONDS = 60.0
_FILES = "the run's files"


class State(Protocol):
    def to_store(self) -> tuple[Run, str | None] | None: ...
    def unfinished_digests(self, *, of_data: bool = True) -> list[concurrent.futures.Future[str]]: ...


class Writer:
    def __init__(self, faults: Faults, state: State, run: Run) -> None:
        self._faults, self._state = faults, state
        self._file = RunFile(faults.folder)
        self._curves = CurveFile(faults.folder / curves_name(run.started or 0, run.id or "0", run.host))
        self._pid = os.getpid()
        self._writing = threading.RLock()
        self._stopped: threading.Event | None = None
        self._is_changed = False
        self._is_patient = True
        self._saved_at = -float("inf")

    def start(self) -> None:
        """Until `stop`, a thread saves what is left unsaved, and shows that the run lives."""
        if self._stopped is None:
            stopped = self._stopped = threading.Event()
            threading.Thread(target=self._watch, args=(stopped,), name="lineage-writer", daemon=True).start()

    def stop(self) -> None:
        if self._stopped:
            self._stopped.set()
        self._stopped = None

    def expect_other_writer(self) -> None:
        self._file.not_before = int(time.time())

    def plot(self, step: int, values: Mapping[str, object]) -> None:
        if self._pid == os.getpid():
            with self._faults.guard(_FILES):
                self._curves.add(step, values)

    def save_soon(self) -> None:
        self._is_changed = True

    def save_if_due(self) -> None:
        self._is_changed = True
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self.save()

    def save_amendment(self) -> None:
        self.save_if_due() if self._stopped else self.save_when_hashed()

    def save(self, *, may_raise: bool = True) -> None:
        if self._pid != os.getpid():
            return
        with self._writing, self._faults.guard(_FILES, may_raise=may_raise):
            self._is_changed, self._saved_at = False, time.monotonic()
            if stored := self._state.to_store():
                self._file.write(stored[0], joins=stored[1])
                self._file.move_last(stored[0])

    def save_when_hashed(self, *, is_terminated: bool = False) -> None:
        """Saves at once, and again after waiting. Data that once took too long is not awaited again."""
        digests = self._state.unfinished_digests(of_data=self._is_patient and not is_terminated)
        self.save(may_raise=not is_terminated)
        if digests and self._pid == os.getpid():
            seconds = _DIGEST_SECONDS_ON_SIGTERM if is_terminated else DIGEST_SECONDS
            if concurrent.futures.wait(digests, seconds).not_done:
                self._is_patient = False
            self.save(may_raise=not is_terminated)

    def _watch(self, stopped: threading.Event) -> None:
        pause, waiting = SAVE_SECONDS, 0
        while not stopped.wait(pause):
            pause = SAVE_SECONDS
            waited, waiting = waiting, len(self._state.unfinished_digests())
            self._is_changed |= waiting < waited
            age = time.monotonic() - self._saved_at
            if age >= (SAVE_SECONDS if self._is_changed else _HEARTBEAT_SECONDS):
                self.save(may_raise=False)
            elif age < SAVE_SECONDS:
                pause -= age
