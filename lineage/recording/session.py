"""The life of the runs that this process records in one folder, which all its recorders there share.

Blocks, trainings and evaluations nest. The outermost decides when the run is over.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
import weakref
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from lineage.process.ranks import Rank, current_rank
from lineage.process.signals import SigtermHook
from lineage.recording.draft import Draft
from lineage.recording.faults import Faults
from lineage.recording.progress import Progress
from lineage.recording.status import failure_of, status_after, status_after_sigterm
from lineage.recording.trainee import Trainee
from lineage.redaction import secrets_in
from lineage.run import Status
from lineage.summary.rank_failures import RankFailure, add_rank_failure
from lineage.summary.reader import read_stored

_MAX_FAILURES = 10
_MAX_SESSIONS = 100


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
    waiting: dict[str, Any] = field(default_factory=dict)
    """Values that were logged before their run began."""
    given_to: weakref.WeakSet[Draft] = field(default_factory=weakref.WeakSet)

    def give_values(self, draft: Draft) -> None:
        """The first values are given once, so that they do not undo later ones."""
        if draft not in self.given_to:
            self.given_to.add(draft)
            draft.add_values(self.values)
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
        self._secrets: set[str] = set()
        self._activities: list[Activity] = []
        self._rank = Rank()
        self._began = 0.0
        self._outcome: Status | None = None
        self._was_signalled = False
        self._hook = SigtermHook(self._on_sigterm, survived=self._after_sigterm)

    @property
    def is_active(self) -> bool:
        return bool(self._activities)

    @property
    def writes(self) -> bool:
        return not (self._rank.rank or self._rank.is_scheduler)

    @property
    def is_training(self) -> bool:
        return bool(self._activities and self.progress and self.progress.draft is self.draft)

    def involves(self, settings: Settings) -> bool:
        return any(each.settings is settings for each in self._activities)

    def begin(self, activity: Activity) -> None:
        self._activities.append(activity)
        self.faults.strict = any(each.settings.strict for each in self._activities)
        self._secrets.update(secrets_in(activity.settings.values))
        if len(self._activities) == 1:
            self._rank, self._began = current_rank(), time.time()
            self._outcome, self._was_signalled = None, False
            self._secrets.update(secrets_in([dict(os.environ), sys.argv]))
            if not self.writes:
                self.draft = None
                return
            self._turn_to(self.draft if self._goes_on_with_draft(activity.kind) else None)
        self.watch_for_sigterm()
        if self.draft and activity.kind is not Kind.TRAINING:
            activity.settings.give_values(self.draft)

    def train(self, trainee: Trainee) -> Progress:
        """Goes on with the last training if this is its network and optimizer, and else starts one."""
        assert self.draft
        progress = self.progress
        if progress and (trainee.continues(progress.trainee) or self._is_undescribed(progress)):
            self._turn_to(progress.draft)
        else:
            draft = self.draft
            if draft.training or (draft.stored and draft.has_evaluations):
                draft.conclude(self._outcome or Status.COMPLETED)
                draft.writer.save()
                draft = self._turn_to(None)
            draft.begin_training()
            progress = self.progress = Progress(draft)
        if type(trainee) is not Trainee:
            self._outcome = None
        self.draft.update(status=Status.RUNNING)
        for activity in self._activities:
            activity.settings.give_values(self.draft)
            activity.settings.waiting.clear()
        parent = next(
            (each.settings.parent for each in reversed(self._activities) if each.settings.parent), None
        )
        self.draft.add_provenance(trainee.device, parent)
        progress.resume(trainee)
        return progress

    def end(self, activity: Activity, error: BaseException | None, outcome: Status | None = None) -> None:
        """`outcome` is given by a training that knows whether it did all its epochs."""
        if activity not in self._activities:
            return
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
                self._rest()

    def request_stop(self) -> None:
        self._outcome = Status.STOPPED

    def watch_for_sigterm(self) -> None:
        """Worth repeating, since a handler that the user installs takes the place of ours."""
        if self.draft:
            self._hook.install()

    def _goes_on_with_draft(self, kind: Kind) -> bool:
        """An evaluation goes with the training before it, and a training with a baseline before it."""
        draft = self.draft
        if draft is None or kind is Kind.BLOCK:
            return False
        return kind is Kind.EVALUATION or bool(draft.has_evaluations and not (draft.training or draft.stored))

    def _is_undescribed(self, progress: Progress) -> bool:
        return self.is_training and type(progress.trainee) is Trainee

    def _turn_to(self, draft: Draft | None) -> Draft:
        """None stands for a new one."""
        if draft is None:
            stored = None
            with contextlib.suppress(OSError):
                stored = read_stored(str(self.faults.folder), "")
            draft = Draft(self.faults, self._secrets, stored if stored and stored.training else None)
        if self.draft and self.draft is not draft:
            self.draft.writer.stop()
        self.draft = draft
        draft.writer.start()
        return draft

    def _record_end(self, activity: Activity, error: BaseException | None, outcome: Status | None) -> None:
        draft, is_last = self.draft, len(self._activities) == 1
        status = self._status_after(error, outcome)
        if draft is None:
            if error and status is Status.FAILED and not self._rank.is_scheduler:
                failure = failure_of(error, current_rank().rank, self._secrets)
                add_rank_failure(self.faults.folder, RankFailure(self._began, failure))
            return
        if activity.kind is Kind.EVALUATION and not is_last:
            draft.writer.save_soon()
            return
        # A training that is over keeps its status, whatever happens to a later evaluation.
        if activity.kind is not Kind.EVALUATION or not draft.training:
            self._outcome = status
            if error and status is Status.FAILED:
                failure = failure_of(error, 0 if self._rank.world_size > 1 else None, self._secrets)
                failures = (*(each for each in draft.run.failures if each != failure), failure)
                draft.update(failures=failures[-_MAX_FAILURES:])
            if self.progress and self.is_training:
                self.progress.finish(error, by_hand=activity.kind is Kind.BLOCK)
            if is_last or error:
                draft.conclude(status)
        if is_last:
            draft.writer.save_when_hashed()
        else:
            draft.writer.save()

    def _status_after(self, error: BaseException | None, outcome: Status | None) -> Status:
        if self._was_signalled:
            handler_raised = bool(self.draft and self.draft.run.status is Status.INTERRUPTED)
            return status_after_sigterm(error, outcome or self._outcome, handler_raised)
        return status_after(error, outcome or self._outcome)

    def _rest(self) -> None:
        self._hook.remove()
        if self.draft:
            self.draft.writer.stop()
        if self.progress:
            self.progress.trainee.release()
        self.last_evaluated = None

    def _on_sigterm(self) -> None:
        self._was_signalled = True
        if self.draft and self.draft.run.status is Status.RUNNING:
            self.draft.update(status=Status.INTERRUPTED)
            self.draft.writer.save_when_hashed(is_terminated=True)

    def _after_sigterm(self) -> None:
        if (
            self.draft
            and self.draft.run.status is Status.INTERRUPTED
            and self._outcome is not Status.INTERRUPTED
        ):
            self.draft.update(status=Status.RUNNING)
            self.draft.writer.save(may_raise=False)


_sessions: dict[tuple[int, str], Session] = {}


def session_for(folder: Path) -> Session:
    key = os.getpid(), os.path.realpath(folder)
    session = _sessions[key] = _sessions.pop(key) if key in _sessions else Session(folder)
    # A forgotten run is still joined by later evaluations, through its files.
    for old in list(_sessions)[:-_MAX_SESSIONS]:
        if not _sessions[old].is_active:
            del _sessions[old]
    return session
