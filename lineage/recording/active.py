"""The runs that this process is writing now, as the integrations, `Recorder` and `lineage run` share them.

An integration asks `active.start_run` for a run, reports to its `recording`, and closes it. Whatever is still
open when the script ends is closed by `lineage.launch`.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any, TypeVar

from lineage.process.ranks import current_rank
from lineage.recording.caught_errors import CaughtErrors
from lineage.recording.events import Event, emit
from lineage.recording.folders import folder_for
from lineage.recording.request import Request
from lineage.recording.run_context import Activity, Kind, Recording
from lineage.run import Run, Status, Training

_R = TypeVar("_R", bound="ActiveRun")
_MAX_HINTS = 5


class ActiveRun:
    """One run that an integration writes to."""

    def __init__(self, recording: Recording, *, is_users: bool = False, is_joined: bool = False) -> None:
        self.recording = recording
        self.is_users = is_users
        """The user's own `Recorder` block or callback starts and ends it."""
        self.is_joined = is_joined
        """Another process trained it, and this one adds evaluations or files."""
        self.activity: Activity | None = None
        """Set while it is open."""
        self.thread = threading.get_ident()
        """The thread that last reported a step."""
        self.wanted_folder: str | None = None
        """Where the user logged its metrics, after it had started in a folder of ours. It moves there."""
        self.networks: weakref.WeakSet[Any] = weakref.WeakSet()
        """Those that it trains, where the integration knows them."""
        self.caught = CaughtErrors()

    @property
    def is_in_epoch(self) -> bool:
        """Whether `sys.exit(0)` at this moment would stop the training early."""
        return False

    def hints(self, run: Run) -> Iterator[str]:
        """Yields a line for each value that the stored run lacks, with the call that would supply it."""
        return iter(())

    def open(self) -> None:
        if not (self.activity or self.is_users):
            self.activity = self.recording.start(Kind.EVALUATION if self.is_joined else Kind.BLOCK)

    def close(self, error: BaseException | None = None, outcome: Status | None = None) -> None:
        """Ends the run, with the status that follows from `error` or a caught one, or else with `outcome`."""
        activity, self.activity = self.activity, None
        caught, self.caught = self.caught, CaughtErrors()
        error, outcome = error or caught.error, Status.UNKNOWN if caught.is_in_doubt else outcome
        if activity:
            self.recording.end(activity, error, outcome)


class ActiveRuns:
    def __init__(self) -> None:
        self.request = Request("runs")
        """What `lineage run` or `autolog()` asked for."""
        self.blocks: list[tuple[int, Recording]] = []
        """One for each open `with Recorder(...)`, with its thread, the innermost last."""
        self.runs: list[ActiveRun] = []
        """Oldest first, the closed ones included."""
        self.hints: list[str] = []
        self.writes: bool | None = None
        """Whether this rank records. Unknown until asked, since the rank is certain only after `init()`."""

    @property
    def block(self) -> Recording | None:
        """The innermost open `Recorder` block of this thread, or else of the main thread."""
        for ident in (threading.get_ident(), threading.main_thread().ident):
            if found := [recording for owner, recording in self.blocks if owner == ident]:
                return found[-1]
        return None

    def may_write(self) -> bool:
        if self.writes is None:
            self.writes = current_rank().writes
        return self.writes

    def start_run(self, kind: type[_R], parent: str | None = None) -> _R:
        """Opens a run of an `ActiveRun` class: in the user's `Recorder` block, or else in `new_recording`.

        Ask `may_write` first, and call `announce` once the model is described.
        """
        run = self.add(kind(self.block or self.new_recording(parent), is_users=bool(self.block)))
        run.open()
        if parent:
            run.recording.log_parent(parent)
        return run

    def new_recording(self, parent: str | None = None) -> Recording:
        """Returns one in a new folder, or in that of the job that is resumed from the checkpoint `parent`."""
        return Recording(folder_for(self.request, parent))

    def add(self, run: _R) -> _R:
        """Registers a run, and closes those that its thread had under way."""
        emit(Event.FLUSH)
        for each in self.runs:
            if each.activity and each is not run and each.thread == threading.get_ident():
                each.close()
        if run not in self.runs:
            self.runs.append(run)
        return run

    def announce(self, run: ActiveRun) -> None:
        """Says that the run exists, so that it gets the script's hyperparameters and console."""
        emit(Event.RUN_STARTED, run)

    def note_handled(self, error: BaseException) -> None:
        """Tells this thread's open runs of the exception that the script is handling now."""
        for each in self.runs:
            if each.activity and each.thread == threading.get_ident():
                each.caught.note_handled(error)

    def hint(self, what: str, call: str) -> None:
        """Notes, for the script's end, a value that was left unset and the `Recorder` call that gives it."""
        if (text := supplied_by(what, call)) not in self.hints and len(self.hints) < _MAX_HINTS:
            self.hints.append(text)

    def forget(self) -> None:
        """Drops the parent's runs in a forked child, which makes its own if it trains."""
        self.blocks, self.runs, self.hints, self.writes = [], [], [], None


def loop_hints(training: Training) -> Iterator[str]:
    """Yields a hint for each value that the training of any hand-written loop may lack."""
    if not training.network:
        yield supplied_by("the network is not certain", "describe(network, optimizer)")
    if training.loss is None and not training.losses:
        yield supplied_by("the loss is not certain", "log_step(loss)")
    if not training.epoch:
        yield supplied_by("no whole pass over a dataset was seen, so there are no epochs", "log_epoch()")


def supplied_by(what: str, call: str) -> str:
    """Returns a hint that names the `Recorder` call which would record a missing value."""
    return f"{what}: in a `with lineage.Recorder(folder) as run:` block, `run.{call}` would supply it"


active = ActiveRuns()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=active.forget)
