"""When a run is saved. The training's thread saves at milestones while the disk is quick, and a thread of
ours does the rest, so that neither a slow disk nor a long history slows the steps.
"""

from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from lineage.monitoring.monitor import Monitor
from lineage.provenance.file_access.closing import note_closed_files
from lineage.provenance.file_access.watching import current_log
from lineage.provenance.snapshot.writer import SnapshotWriter
from lineage.recording.faults import Faults
from lineage.redaction import known_secrets, redact_run
from lineage.run import Checkpoint, Run, Status
from lineage.summary.curves import Series, append_records, encode_point, encode_restart, read_curve_file
from lineage.summary.names import curves_name, is_curves_name, seconds_in, snapshot_name
from lineage.summary.run_file import RunFile

SAVE_SECONDS = 1.0
DIGEST_SECONDS = 5.0
_HEARTBEAT_SECONDS = 60.0
_PROGRESS_SECONDS = 20.0
_SLOW_SECONDS = 0.1
_POLL_SECONDS = 0.02
_LATE_SECONDS = 600.0
_MAX_UNWRITTEN_POINTS = 100_000
_FILES = "the run's files"
Digest = concurrent.futures.Future[Any]


class Stored(NamedTuple):
    run: Run
    joins: str | None = None
    checkpoints: tuple[Checkpoint, ...] = ()


class State(Protocol):
    key: str

    def list_files(self, *, is_last: bool = False) -> bool: ...
    def to_store(self) -> Stored | None: ...
    def unfinished_digests(self) -> list[list[Digest]]: ...
    def take_written_checkpoints(self) -> bool: ...
    def note_rotation(self) -> None: ...
    @property
    def is_saving_checkpoints(self) -> bool: ...


class Writer:
    def __init__(self, faults: Faults, state: State, run: Run) -> None:
        self._faults, self._state = faults, state
        self._file = RunFile(faults.folder)
        self._curves = faults.folder / curves_name(run.started or 0, run.id or "0", run.host)
        self._points: deque[tuple[float, int, Mapping[str, object]]] = deque(maxlen=_MAX_UNWRITTEN_POINTS)
        self._unwritten = self._restart = b""
        self._superseded: list[str] = []
        self._pid = os.getpid()
        self._writing = threading.RLock()
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._is_active = self._is_changed = self._has_progress = self.is_erased = False
        self._born = time.monotonic()
        self._overdue_digests: set[Digest] = set()
        self._slow_saves = 0
        self._saved_at = self._stopped_at = -float("inf")
        self._pause = SAVE_SECONDS
        self.keeps_snapshot = False
        self._snapshot: SnapshotWriter | None = None
        self._last_saved: Run | None = None
        self._joins: str | None = None
        self._listed_at, self._listed_offset, self._secrets = time.monotonic(), 0, 0
        self.monitor = Monitor(self.save_eventually, self.save_soon)

    @property
    def is_forked(self) -> bool:
        return self._pid != os.getpid()

    @property
    def is_disk_slow(self) -> bool:
        return self._slow_saves >= 2

    def start(self, *, snapshot: bool) -> None:
        """Starts the thread that saves pending changes and writes the heartbeat, until `stop`."""
        self._is_active, self.keeps_snapshot = True, snapshot
        with self._faults.guard("the resources"):
            self.monitor.start()
        self._ensure_thread()

    def stop(self) -> None:
        """Ends the heartbeat. The thread stays for as long as a checkpoint or a digest is still to come."""
        self._is_active, self._stopped_at = False, time.monotonic()
        self.monitor.stop()
        self._wake.set()
        if not self.is_forked:
            _last_stopped[:] = [self]
            atexit.unregister(_finish_writers_at_exit)
            atexit.register(_finish_writers_at_exit)  # Anew, so that it runs before an upload at exit.
            if self._has_pending_digests():
                _late.add(self)
                self._ensure_thread()

    def expect_other_writer(self) -> None:
        """Has our lineage file sort after one that a SummaryCollector has just named."""
        self._file.not_before = int(time.time())

    def plot(self, step: int, values: Mapping[str, object], at: float | None = None) -> None:
        self._points.append((at or time.time(), step, values))
        self._has_progress = True

    def plot_series(self, tag: str, series: Series, steps_before: int = 0) -> None:
        with self._writing:
            points = (encode_point(at, step + steps_before, {tag: value}) for step, value, at in zip(*series))
            self._unwritten += b"".join(points)
        self._is_changed = True

    def save_eventually(self) -> None:
        """Asks for a save without hurry, as for steps in mid-epoch, which a killed job does again anyway."""
        self._has_progress = True

    def save_soon(self) -> None:
        """Asks the thread for a save, normally within about a second."""
        self._is_changed = True

    def save_at_milestone(self) -> None:
        """Saves now, or has the thread do it if the disk is slow or a save is under way."""
        self._is_changed = True
        if self.is_disk_slow or self.is_forked or not self._writing.acquire(timeout=2 * _SLOW_SECONDS):
            self._wake.set()
            return
        try:
            self.save()
        finally:
            self._writing.release()

    def save_points(self) -> None:
        """Appends to the curves, and no more. The next save tries again, and reports any fault."""
        if not (self.is_disk_slow or self.is_forked) and self._writing.acquire(blocking=False):
            try:
                with contextlib.suppress(OSError):
                    self._write_points()
            finally:
                self._writing.release()

    def save_amendment(self) -> None:
        """Asks for a save, and does it at once if the run is over."""
        self._is_changed = True
        if not self._is_active:
            self.save_when_hashed()
            self.stop()

    def save_on_sigterm(self) -> None:
        """Saves without waiting for digests, or for long on a save that the signal has interrupted."""
        if self._writing.acquire(timeout=2):
            try:
                self._list_files_if_due(0)
                self.save(may_raise=False)
            finally:
                self._writing.release()

    def save(self, *, may_raise: bool = True) -> None:
        if self.is_forked or self.is_erased:
            return
        with self._writing, self._faults.guard(_FILES, may_raise=may_raise):
            self._is_changed = self._has_progress = False
            self._saved_at, work = time.monotonic(), time.thread_time()
            if self._last_saved is None:
                self._state.list_files()
            if stored := self._state.to_store():
                if not stored.joins:
                    self._unwritten += self.monitor.take_records(stored.run)
                try:
                    self._write_points()  # First, so that no reader finds an epoch without its point.
                finally:
                    self._write_run(stored)
                work = time.thread_time() - work
                is_slow = time.monotonic() - self._saved_at - work > _SLOW_SECONDS
                self._slow_saves = self._slow_saves + 1 if is_slow else 0
                self._pause = max(SAVE_SECONDS, 200 * work)  # Our thread takes its time from the training's.

    def save_when_hashed(self) -> None:
        """Saves at once, and again after a wait. What is queued behind an overdue digest is not awaited."""
        if self.is_forked:
            return
        self._state.take_written_checkpoints()
        self._state.note_rotation()
        self._state.list_files(is_last=True)
        is_due = self._state.is_saving_checkpoints or self._awaited_digests()
        self.save()
        deadline = time.monotonic() + DIGEST_SECONDS
        if self._is_active:
            self._finish_snapshot(DIGEST_SECONDS)
        if is_due or self._secrets != len(known_secrets()):  # The snapshot may have found some.
            while (
                self._state.is_saving_checkpoints
                and time.monotonic() < deadline
                and not self._overdue_digests
            ):
                time.sleep(_POLL_SECONDS)
            self._state.take_written_checkpoints()
            waited = concurrent.futures.wait(self._awaited_digests(), max(0, deadline - time.monotonic()))
            self._overdue_digests = {
                each for each in (*self._overdue_digests, *waited.not_done) if not each.done()
            }
            self.save()

    def continue_run(self, run: Run, step: int) -> None:
        """Writes as a further attempt of `run` from now on. Our lineage file replaces that run's."""
        with self._writing:
            self._superseded = [*run.files[:1], *filter(None, [self._file.forget()])]
            curve_names = filter(is_curves_name, os.listdir(self._faults.folder))
            seconds = max([int(time.time()), *((seconds_in(name) or 0) + 1 for name in curve_names)])
            self._curves = self._faults.folder / curves_name(seconds, run.id or "0", run.host)
            self._unwritten = self._restart = encode_restart(time.time(), step)
            self.monitor.continue_run(run)

    def take_curves(self) -> dict[str, Series]:
        """Returns this process's curves so far, and deletes their file."""
        curves: dict[str, Series] = {}
        with self._writing, contextlib.suppress(FileNotFoundError):
            self._write_points()
            read_curve_file(str(self._curves), curves)
            os.unlink(self._curves)
            self._unwritten = self._restart
        return curves

    def erase(self) -> None:
        """Deletes the files of a training that has become part of another."""
        with self._writing:
            self.is_erased, self._is_active = True, False
            self.monitor.stop()
            self._finish_snapshot(DIGEST_SECONDS)
            code = snapshot_name(self._last_saved.id or "") if self._snapshot and self._last_saved else None
            for name in filter(None, (self._file.forget(), code)):
                (self._faults.folder / name).unlink(missing_ok=True)

    def _write_points(self) -> None:
        while self._points and len(self._unwritten) < 1 << 24:
            count = min(len(self._points), 10_000)
            self._unwritten += b"".join([encode_point(*self._points.popleft()) for _ in range(count)])
        if self._unwritten:
            append_records(self._curves, self._unwritten)
            self._unwritten = b""

    def _write_run(self, stored: Stored) -> None:
        run, log, secrets = stored.run, current_log(), known_secrets()
        if log and log.hook.is_of_command and len(secrets) != self._secrets:
            log.hook.send("secrets", *secrets)  # `lineage run` may write the console, and the record again.
        self._secrets = len(secrets)
        self._file.write(redact_run(run), joins=stored.joins, checkpoints=stored.checkpoints)
        self._file.move_last(run)
        while self._superseded:
            (self._faults.folder / self._superseded.pop()).unlink(missing_ok=True)
        is_new = not self._last_saved or (self._last_saved.id, self._joins) != (run.id, stored.joins)
        self._last_saved, self._joins = run, stored.joins
        if is_new and log:
            log.hook.send("stored", self._state.key, str(self._faults.folder), run.id, bool(stored.joins))
        # A block that has just begun is most often about to train, and would be written twice.
        is_step = run.is_step and (
            run.status is not Status.RUNNING or time.monotonic() > self._born + SAVE_SECONDS
        )
        if (run.training or is_step or stored.joins) and run.id and self.keeps_snapshot:
            self._snapshot = self._snapshot or SnapshotWriter(
                self._faults.folder, run.id, self._warn_of_snapshot
            )
            self._snapshot.update(run)

    def _list_files_if_due(self, seconds: float) -> None:
        """Lists inputs and outputs `seconds` after the log has grown, and at each heartbeat for digests."""
        log, waited = current_log(), time.monotonic() - self._listed_at
        if log and waited >= (_HEARTBEAT_SECONDS if log.offset == self._listed_offset else seconds):
            self._listed_at, self._listed_offset = time.monotonic(), log.offset
            self._is_changed |= self._state.list_files()

    def _warn_of_snapshot(self, message: str) -> None:
        if self._file.exists():  # Otherwise the folder is at fault, of which the next save warns.
            self._faults.warn_once(message, message)

    def _finish_snapshot(self, seconds: float) -> None:
        if self._snapshot and self._last_saved:
            self._snapshot.finish(self._last_saved, seconds)

    def _awaited_digests(self) -> list[Digest]:
        queues = self._state.unfinished_digests()
        return [each for queue in queues if self._overdue_digests.isdisjoint(queue) for each in queue]

    def _has_pending_digests(self) -> bool:
        return self._state.take_written_checkpoints() or any(self._state.unfinished_digests())

    def _ensure_thread(self) -> None:
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(
                target=self._save_in_background, name="lineage-writer", daemon=True
            )
            with contextlib.suppress(RuntimeError):  # Python 3.12 starts no thread at exit.
                self._thread.start()

    def _save_in_background(self) -> None:
        waiting, pause = 0, _POLL_SECONDS
        while True:
            is_asked = self._wake.wait(pause)
            self._wake.clear()
            is_awaiting = self._state.take_written_checkpoints()
            waited, waiting = waiting, sum(map(len, self._state.unfinished_digests()))
            self._is_changed |= waiting < waited
            now = time.monotonic()
            if self._is_active:
                pause = self._save_if_due(now, is_asked)
                continue
            # The user may have moved or deleted the folder of a run that is over.
            if (self._is_changed or self._has_progress) and self._file.exists():
                self.save(may_raise=False)
            if not (is_awaiting or waiting) or now - self._stopped_at > _LATE_SECONDS:
                self._thread = None
                if self._is_active:
                    self._ensure_thread()
                return
            pause = min(SAVE_SECONDS, max(_POLL_SECONDS, (now - self._stopped_at) / 10))

    def _save_if_due(self, now: float, is_asked: bool) -> float:
        """Saves if a change or the heartbeat is due. Returns how long to sleep."""
        if log := current_log():
            note_closed_files(log)
        self._list_files_if_due(min((now - self._born) / 10, _PROGRESS_SECONDS))
        self._is_changed |= bool(self._last_saved) and self._secrets != len(known_secrets())
        pause = self._pause if self._is_changed or self._has_progress else _HEARTBEAT_SECONDS
        if not self._is_changed:
            pause = max(pause, min((self._saved_at - self._born) / 2, _PROGRESS_SECONDS))
        due = self._saved_at + min(pause, _HEARTBEAT_SECONDS)
        if now < due and not (is_asked and self._is_changed):
            return min(SAVE_SECONDS, due - now)
        self._state.note_rotation()
        self.save(may_raise=False)
        return SAVE_SECONDS

    def finish_at_exit(self) -> None:
        """Awaits the last digests, and adds the files that the script has written since the run ended."""
        if self._file.exists() and not self.is_forked:
            with self._faults.guard(_FILES, may_raise=False):
                if self in _late or self._state.list_files(is_last=True):
                    self.save_when_hashed()
                if self._snapshot:
                    self._snapshot.finish(None, DIGEST_SECONDS)


_late: set[Writer] = set()
_last_stopped: list[Writer] = []


def _finish_writers_at_exit() -> None:
    for writer in {*_late, *_last_stopped}:
        writer.finish_at_exit()
    _late.clear()
