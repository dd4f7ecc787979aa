"""The life of the runs that this process records in one folder, which all its recorders there share.

Blocks, trainings and evaluations nest. The outermost decides when the run is over.
"""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from lineage.process.ranks import Rank, current_rank, is_connected
from lineage.process.signals import SigtermHook
from lineage.recording.draft import Draft
from lineage.recording.faults import Faults
from lineage.recording.model_info import ModelInfo
from lineage.recording.progress import Progress
from lineage.recording.status import failure_of, status_after, status_after_sigterm
from lineage.redaction import remember_secrets
from lineage.run import Artifact, Evaluation, Failure, Run, Status
from lineage.summary.rank_failures import RankFailure, add_rank_failure
from lineage.summary.reader import read_stored

_MAX_FAILURES = 10
_MAX_SESSIONS = 100
_MAX_TAKING_TURNS = 8


class Kind(Enum):
    BLOCK = auto()
    TRAINING = auto()
    EVALUATION = auto()


@dataclass(eq=False)
class Settings:
    """What the user gave to one recorder."""

    folder: Path
    strict: bool
    parent: str | None
    values: dict[str, Any]
    snapshot: bool
    is_users: bool = False
    """It is a `Recorder`'s or a callback's, and not an integration's."""
    waiting: dict[str, Any] = field(default_factory=dict)
    """Values that were logged before their run began."""
    files: list[tuple[str, str | None]] = field(default_factory=list)
    """Inputs that were logged before their run began."""
    given_to: weakref.WeakSet[Draft] = field(default_factory=weakref.WeakSet)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has been given to no run yet."""
        waiting = dict(self.waiting), list(self.files)
        return Settings, (
            self.folder,
            self.strict,
            self.parent,
            self.values,
            self.snapshot,
            self.is_users,
            *waiting,
        )

    def give_to(self, draft: Draft) -> None:
        """Logs the hyperparameters and inputs: the first ones once, so that they do not undo later ones."""
        if draft not in self.given_to:
            self.given_to.add(draft)
            draft.add_values(self.values)
            for path, role in self.files:
                with draft.faults.guard("an input"):
                    draft.add_file(Artifact(path, role), is_input=True)
        draft.add_values(self.waiting)


@dataclass(eq=False)
class Activity:
    kind: Kind
    settings: Settings


class Session:
    def __init__(self, folder: Path) -> None:
        self.faults = Faults(folder)
        self.draft: Draft | None = None
        """None on every rank but 0."""
        self.progress: Progress | None = None
        """Of the last training, which need not be the draft's."""
        self.last_evaluated: object = None
        self.loaded: str | None = None
        """The checkpoint that a front end saw loaded since the last training began."""
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._activities: list[Activity] = []
        self._earlier: list[Progress] = []
        self._rank = Rank()
        self._began = 0.0
        self._outcome: Status | None = None
        self._was_signalled = False
        self._hook = SigtermHook(self._on_sigterm, survived=self._after_sigterm)

    @property
    def is_active(self) -> bool:
        return bool(self._activities)

    @property
    def is_training(self) -> bool:
        return bool(self._activities and self.progress and self.progress.draft is self.draft)

    def involves(self, settings: Settings) -> bool:
        return any(each.settings is settings for each in self._activities)

    def stored_training(self) -> Run | None:
        with contextlib.suppress(OSError):
            stored = read_stored(str(self.faults.folder), "")
            return stored if stored and stored.training else None
        return None

    def begin(self, activity: Activity) -> None:
        with self._lock:
            self._activities.append(activity)
            self.faults.strict = any(each.settings.strict for each in self._activities)
            remember_secrets(activity.settings.values)
            if len(self._activities) == 1:
                self._rank, self._began = current_rank(), time.time()
                self._outcome, self._was_signalled = None, False
                self._remember_environment_secrets()
                if not self._rank.writes:
                    self.draft = None
                    self._warn_that_rank_does_not_record()
                    return
                self._activate_draft(self.draft if self._continues_draft(activity.kind) else None)
            self.watch_for_sigterm()
            if self.draft and activity.kind is not Kind.TRAINING:
                activity.settings.give_to(self.draft)

    def train(self, model_info: ModelInfo, catch_up: Callable[[], None] | None = None) -> Progress:
        """Continues the training of this network and optimizer, or else starts one."""
        with self._lock:
            progress = self._continue_or_start_training(model_info)
            draft = self._activate_draft(progress.draft)
            self.progress = progress
            if type(model_info) is not ModelInfo:
                self._outcome = None
            draft.update(status=Status.RUNNING)
            for activity in self._activities:
                activity.settings.give_to(draft)
                activity.settings.waiting.clear()
                activity.settings.files.clear()
            draft.add_provenance(model_info.device)
            named = [each.settings.parent for each in reversed(self._activities)]
            if parent := next(filter(None, [*named, not progress.steps and self.loaded]), None):
                draft.add_parent(str(parent))
            self.loaded = None
            progress.describe(model_info, catch_up)
            return progress

    def _continue_or_start_training(self, model_info: ModelInfo) -> Progress:
        assert self.draft
        last, draft = self.progress, self.draft
        if last and (model_info.continues(last.model_info) or last.model_info.continues(model_info)):
            return last
        if last and self.is_training and type(last.model_info) is ModelInfo:
            return last
        for index, earlier in enumerate(self._earlier):
            if last and model_info.continues(earlier.model_info):
                for other in (*self._earlier[index + 1 :], last):
                    earlier.take_turns_with(other)
                del self._earlier[index:]
                return earlier
        if draft.training or (draft.stored and draft.has_evaluations):
            draft.conclude(self._outcome or Status.COMPLETED)
            draft.list_files(is_last=True)
            draft.writer.save()
            draft = self._activate_draft(None)
        draft.set_evaluations_aside()
        progress = Progress(draft, self.watch_for_sigterm)
        if last:
            # The same network with another optimizer has loaded nothing: it is a new training.
            progress.may_resume = not model_info.shares_network(last.model_info)
            is_same_run = last.draft.trains and progress.may_resume
            self._earlier = [*self._earlier[1 - _MAX_TAKING_TURNS :], last] if is_same_run else []
        return progress

    def end(self, activity: Activity, error: BaseException | None, outcome: Status | None = None) -> None:
        """Ends an activity. `outcome` is given by a training that knows whether it did all its epochs."""
        if activity not in self._activities or self._pid != os.getpid():
            return
        with self._lock:
            activity.settings.waiting.clear()
            self.faults.is_unwinding = error is not None
            try:
                with self.faults.guard("the end of the run"):
                    self._record_end(activity, error, outcome)
            except Exception as late_error:
                self.end(activity, late_error)
                raise
            finally:
                self.faults.is_unwinding = False
                self._activities = [each for each in self._activities if each is not activity]
                self.faults.strict = any(each.settings.strict for each in self._activities)
                if not self._activities:
                    self._release_resources()

    def request_stop(self) -> None:
        self._outcome = Status.STOPPED

    def watch_for_sigterm(self) -> None:
        """Installs our SIGTERM handler. Call it often, since one that the user installs replaces it."""
        if self.draft:
            self._hook.install()

    def _warn_that_rank_does_not_record(self) -> None:
        rank = self._rank
        if rank.is_scheduler or is_connected():
            self.faults.warn_once("rank", "only rank 0 of a job records, and this is another", logging.INFO)
        else:
            message = (
                f"nothing is recorded, because the variables make this rank {rank.rank} of {rank.world_size}."
                " If it is a job of its own, set RANK_SIZE=1; if not, start recording after init()"
            )
            self.faults.warn_once("rank", message)

    def _remember_environment_secrets(self) -> None:
        remember_secrets([dict(os.environ), sys.argv])

    def _continues_draft(self, kind: Kind) -> bool:
        """Returns whether the last run goes on: with an evaluation, or with a training after its baseline."""
        draft = self.draft
        if draft is None or kind is Kind.BLOCK or draft.writer.is_erased:
            return False
        return kind is Kind.EVALUATION or bool(draft.has_evaluations and not (draft.training or draft.stored))

    def _activate_draft(self, draft: Draft | None) -> Draft:
        """Makes a draft, or with None a new one, the run that is being written."""
        draft = draft or Draft(self.faults, self.stored_training())
        if self.draft and self.draft is not draft:
            self.draft.leave_files()
            self.draft.writer.stop()
        self.draft, outermost = draft, self._activities[0]
        is_block = outermost.kind is Kind.BLOCK
        draft.watch_files(is_block=is_block, is_users=is_block and outermost.settings.is_users)
        draft.writer.start(snapshot=all(each.settings.snapshot for each in self._activities))
        return draft

    def _failure_of(self, error: BaseException, rank: int | None) -> Failure:
        self._remember_environment_secrets()  # Again, since a script may set a variable late.
        return failure_of(error, rank)

    def _record_end(self, activity: Activity, error: BaseException | None, outcome: Status | None) -> None:
        draft, is_last = self.draft, len(self._activities) == 1
        status = self._status_after(error, outcome)
        if draft is None:
            if error and status is Status.FAILED and not (self._rank.writes or self._rank.is_scheduler):
                failure = self._failure_of(error, current_rank().rank)
                add_rank_failure(self.faults.folder, RankFailure(self._began, failure))
            return
        if activity.kind is Kind.EVALUATION and not is_last:
            draft.writer.save_soon()
            return
        # A training that is over keeps its status, whatever happens to a later evaluation.
        if activity.kind is not Kind.EVALUATION or not draft.trains:
            self._outcome = status
            if self.progress and self.is_training:
                self.progress.finish(error)
            if error and status is Status.FAILED:
                self._record_failure(draft, activity, error)
            if is_last or error:
                draft.conclude(status)
        if is_last:
            draft.writer.save_when_hashed()
        else:
            draft.writer.save_at_milestone()

    def _record_failure(self, draft: Draft, activity: Activity, error: BaseException) -> None:
        failure = self._failure_of(error, 0 if self._rank.world_size > 1 else None)
        if not draft.joins:
            failures = (*(each for each in draft.run.failures if each != failure), failure)
            draft.update(failures=failures[-_MAX_FAILURES:])
        elif activity.kind is Kind.EVALUATION or draft.has_evaluations:
            draft.add_evaluation(Evaluation(time=time.time(), failure=failure))
        else:
            message = "it failed before it trained or evaluated, so the folder's run is left as it was"
            self.faults.warn_once("early failure", message)

    def _status_after(self, error: BaseException | None, outcome: Status | None) -> Status:
        if self._was_signalled:
            handler_raised = bool(self.draft and self.draft.run.status is Status.INTERRUPTED)
            return status_after_sigterm(error, outcome or self._outcome, handler_raised)
        return status_after(error, outcome or self._outcome)

    def _release_resources(self) -> None:
        self._hook.remove()
        if self.draft:
            self.draft.leave_files()
            self.draft.writer.stop()
        if self.progress:
            self.progress.model_info.release()
        self.last_evaluated = None

    def _on_sigterm(self) -> None:
        self._was_signalled = True
        if self.draft and self.draft.run.status is Status.RUNNING:
            self.draft.update(status=Status.INTERRUPTED)
            self.draft.writer.save_on_sigterm()

    def _after_sigterm(self) -> None:
        """Sets the status back to `running`, since the process has survived the signal."""
        draft = self.draft
        if draft and draft.run.status is Status.INTERRUPTED and self._outcome is not Status.INTERRUPTED:
            draft.update(status=Status.RUNNING)
            draft.writer.save(may_raise=False)


_sessions: dict[tuple[int, str], Session] = {}


def session_for(folder: Path) -> Session:
    """Returns this process's session for a folder, which is made on first use."""
    key = os.getpid(), os.path.realpath(folder)
    session = _sessions.get(key) or _sessions.setdefault(key, Session(folder))  # Atomic among threads.
    # A forgotten run is still joined by later evaluations, through its files.
    for old, its in list(_sessions.items())[:-_MAX_SESSIONS]:
        if not (its is session or its.is_active):
            _sessions.pop(old, None)
    return session
