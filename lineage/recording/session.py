"""The life of the runs that this process records in one folder, which all its recorders there share.

Blocks, trainings and evaluations nest. The outermost decides when the run is over.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from pathlib import Path

from lineage.process.ranks import Rank, current_rank
from lineage.process.signals import SigtermHook
from lineage.recording.activity import Activity, Kind, Settings
from lineage.recording.autosave import Autosave
from lineage.recording.draft import Draft
from lineage.recording.endings import failure_of, status_after
from lineage.recording.faults import Faults
from lineage.recording.progress import Progress
from lineage.recording.provenance import add_provenance, refresh_code
from lineage.recording.trainee import Trainee
from lineage.redaction import secrets_in
from lineage.run import Status
from lineage.summary.rank_failures import RankFailure, add_rank_failure
from lineage.summary.reader import read_stored

_MAX_FAILURES = 10
_MAX_SESSIONS = 100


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
        self._autosave: Autosave | None = None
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
        self._secrets.update(activity.settings.secrets)
        if len(self._activities) == 1:
            self._rank, self._began = current_rank(), time.time()
            self._outcome, self._was_signalled = None, False
            self._secrets.update(secrets_in([dict(os.environ), sys.argv]))
            if not self.writes:
                self.draft = None
                return
            self._autosave = Autosave(lambda: self.draft)
            if not self._goes_on_with_draft(activity.kind):
                self._new_draft()
        self.watch_for_sigterm()
        if self.draft and activity.kind is not Kind.TRAINING:
            self.draft.take_values_of(activity.settings)

    def train(self, trainee: Trainee) -> Progress:
        """Goes on with the last training if this is its network and optimizer, and else starts one."""
        assert self.draft
        progress = self.progress
        if progress and (trainee.continues(progress.trainee) or self._is_undescribed(progress)):
            self.draft = progress.draft
        else:
            draft = self.draft
            if draft.training or (draft.stored and draft.evaluations):
                self._conclude(self._outcome or Status.COMPLETED)
                draft.save()
                draft = self._new_draft()
            draft.evaluations.mark_as_before_training()
            progress = self.progress = Progress(draft)
        if type(trainee) is not Trainee:
            self._outcome = None
        self.draft.update(status=Status.RUNNING)
        for activity in self._activities:
            self.draft.take_values_of(activity.settings)
            activity.settings.waiting.clear()
        parent = next(
            (each.settings.parent for each in reversed(self._activities) if each.settings.parent), None
        )
        add_provenance(self.draft, trainee.device, parent)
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
        return kind is Kind.EVALUATION or bool(draft.evaluations and not (draft.training or draft.stored))

    def _is_undescribed(self, progress: Progress) -> bool:
        return self.is_training and type(progress.trainee) is Trainee

    def _new_draft(self) -> Draft:
        stored = None
        with contextlib.suppress(OSError):
            stored = read_stored(str(self.faults.folder), "")
        self.draft = Draft(self.faults, self._secrets, stored if stored and stored.training else None)
        return self.draft

    def _record_end(self, activity: Activity, error: BaseException | None, outcome: Status | None) -> None:
        draft, is_last = self.draft, len(self._activities) == 1
        status = self._status_after(error, outcome)
        if draft is None:
            if error and status is Status.FAILED and not self._rank.is_scheduler:
                failure = failure_of(error, current_rank().rank, self._secrets)
                add_rank_failure(self.faults.folder, RankFailure(self._began, failure))
            return
        if activity.kind is Kind.EVALUATION and not is_last:
            draft.is_changed = True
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
                self._conclude(status)
        if is_last:
            draft.save_when_hashed()
        else:
            draft.save()

    def _status_after(self, error: BaseException | None, outcome: Status | None) -> Status:
        if self._was_signalled:
            handler_raised = self.draft and self.draft.run.status is Status.INTERRUPTED
            gave_up = isinstance(error, SystemExit) or error is None
            if (handler_raised or gave_up) and (outcome or self._outcome) is not Status.COMPLETED:
                return Status.INTERRUPTED
        return status_after(error, outcome or self._outcome)

    def _conclude(self, status: Status) -> None:
        assert self.draft
        self.draft.update(status=status)
        refresh_code(self.draft)

    def _rest(self) -> None:
        self._hook.remove()
        if self._autosave:
            self._autosave.stop()
        if self.progress:
            self.progress.trainee.release()
        self.last_evaluated = None

    def _on_sigterm(self) -> None:
        self._was_signalled = True
        if self.draft and self.draft.run.status is Status.RUNNING:
            self.draft.update(status=Status.INTERRUPTED)
            self.draft.save_when_hashed(is_terminated=True)

    def _after_sigterm(self) -> None:
        if (
            self.draft
            and self.draft.run.status is Status.INTERRUPTED
            and self._outcome is not Status.INTERRUPTED
        ):
            self.draft.update(status=Status.RUNNING)
            self.draft.save(may_raise=False)


_sessions: dict[tuple[int, str], Session] = {}


def session_for(folder: Path) -> Session:
    key = os.getpid(), os.path.realpath(folder)
    session = _sessions[key] = _sessions.pop(key) if key in _sessions else Session(folder)
    # A forgotten run is still joined by later evaluations, through its files.
    for old in list(_sessions)[:-_MAX_SESSIONS]:
        if not _sessions[old].is_active:
            del _sessions[old]
    return session
