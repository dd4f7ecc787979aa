"""The one class through which the callbacks and `Recorder` record.

A front end says what happened, and no more. A fault in any call costs only that part of the record.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.recording.draft import Draft
from lineage.recording.faults import Faults
from lineage.recording.progress import Progress
from lineage.recording.session import Activity, Kind, Session, Settings, session_for
from lineage.recording.trainee import Trainee
from lineage.redaction import redact
from lineage.run import Checkpoint, Dataset, Evaluation, Status
from lineage.summary.run_file import writable_folder
from lineage.values import plain_mapping

__all__ = ["Activity", "Kind", "Position", "Recording"]


class Position(NamedTuple):
    epoch: int = 0
    """The last one completed."""
    steps: int = 0
    steps_in_epoch: int = 0
    rows_in_epoch: int | None = None


class Recording:
    """All that are made for one folder in one process write the same run."""

    def __init__(
        self, folder: StrPath, values: object = None, *, strict: bool = False, parent: StrPath | None = None
    ) -> None:
        if not isinstance(strict, bool):
            raise LineageError(f"raise_exception must be True or False, not {strict!r}")
        if parent is not None and not (isinstance(parent, (str, os.PathLike)) and os.path.isfile(parent)):
            raise LineageError(f"parent must be the path of a checkpoint file, and {parent!r} is none")
        given = {} if values is None else plain_mapping(values, "user_defined_info", paths=True)
        parent = None if parent is None else os.path.abspath(parent)
        self._settings = Settings(writable_folder(folder), strict, parent, given)
        self._joined: Session | None = None
        self._last_draft: Draft | None = None
        self._last_progress: Progress | None = None

    @property
    def folder(self) -> Path:
        return self._settings.folder

    @property
    def faults(self) -> Faults:
        """For a front end's own work on the user's objects."""
        return self._session.faults

    @property
    def is_active(self) -> bool:
        """Whether a block, a training or an evaluation is under way in the folder."""
        return self._session.is_active

    @property
    def has_run(self) -> bool:
        """False before anything began, and on ranks that do not write."""
        return self._draft is not None

    @property
    def position(self) -> Position:
        at = self._progress
        return Position(at.epoch, at.steps, at.steps_in_epoch, at.rows_in_epoch) if at else Position()

    def began(self, kind: Kind) -> Activity:
        """Give what it returns to `ended`. Activities nest, and the outermost ends the run."""
        activity = Activity(kind, self._settings)
        session = self._joined = session_for(self.folder)
        try:
            with session.faults.guard("the start of the run"):
                session.begin(activity)
                if (draft := self._draft) and kind is not Kind.TRAINING and not draft.training:
                    draft.add_provenance(None, None)
                    draft.writer.save()
        except LineageError as error:
            session.end(activity, error)
            raise
        return activity

    def described(self, trainee: Trainee, *, catch_up: Callable[[], None] | None = None) -> None:
        """A front end that reports its steps late gives `catch_up`, which reports those that are due."""
        progress = self._last_progress = self._session.train(trainee)
        self._last_draft, progress.catch_up = progress.draft, catch_up
        if catch_up is None:
            progress.before_first_step()
        progress.draft.writer.save()

    def first_step_begins(self) -> None:
        """Only after `described` with `catch_up`: the weights are now those that the training starts with."""
        if progress := self._training():
            progress.before_first_step()

    def rates_were_set(self) -> None:
        """After the first step, if the user's code may have set the rate since it began."""
        if progress := self._training():
            progress.read_first_rates()

    def stepped(self, loss: Any = None, rows: int | None = None, count: int = 1) -> None:
        """`rows` are those of all `count` steps. The loss is read later, if at all."""
        if progress := self._training():
            progress.step(loss, rows, count)

    def epoch_completed(self, number: int) -> None:
        """As soon as its last step is done, since the user's code may fail before `epoch_ended`."""
        if progress := self._training():
            progress.complete_epoch(number)

    def epoch_ended(self, loss: Any = None) -> None:
        """Without `catch_up`, this also completes the next epoch. `loss` replaces the last step's."""
        if progress := self._training():
            if progress.catch_up is None:
                progress.complete_epoch(progress.epoch + 1, loss)
            progress.after_epoch()
            self.watch_for_sigterm()

    def counted_rows(self, size: int) -> None:
        """The size of the training's data, where only a pass over it could tell."""
        if draft := self._draft:
            draft.set_data_size(size)

    def evaluated(
        self, metrics: object, dataset: Dataset, weights: tuple[str, ...] | None, *, once: bool = False
    ) -> None:
        """None for `weights` stands for the training's. With `once`, the same `metrics` again are ignored."""
        session = self._session
        if once and session.last_evaluated is metrics:
            return
        session.last_evaluated = metrics if once else None
        with self._amending("the evaluation"):
            draft, progress = self._draft, self._progress
            if draft:
                values = redact(plain_mapping(metrics, "metrics"), draft.secrets)
                weights = (progress.weights() if progress else ()) if weights is None else weights
                evaluation = Evaluation(values, dataset, time.time(), weights=weights)
                progress.add_evaluation(evaluation) if progress else draft.add_evaluation(evaluation)

    def checkpoint_here(self, path: StrPath) -> Checkpoint:
        """With the epoch and step of this moment, for `saved` once the file is there."""
        progress, path = self._progress, os.path.abspath(path)
        return progress.checkpoint_here(path) if progress else Checkpoint(path)

    def saved(self, checkpoint: Checkpoint) -> None:
        with self._amending("a checkpoint"):
            if progress := self._training() if self._session.involves(self._settings) else self._progress:
                progress.add_checkpoint(checkpoint)
            elif self._session.writes:
                raise LineageError("no training has been recorded that could have written it")

    def noted(self, values: object) -> None:
        """More of the user's values. Before the run begins, they wait for it."""
        with self._amending("the user's values"):
            given, draft = plain_mapping(values, "values", paths=True), self._draft
            if draft:
                draft.add_values(given)
            # Until a block trains, it is not settled which run it writes.
            if not draft or (self._session.involves(self._settings) and not draft.training):
                self._settings.waiting.update(given)

    def stop_requested(self) -> None:
        self._session.request_stop()

    def ended(self, activity: Activity, error: BaseException | None, outcome: Status | None = None) -> None:
        """`outcome` is given by a training that knows whether it did all its epochs."""
        progress = self._progress  # Remembers the run, so that what is logged later goes to it.
        if progress and activity.kind is Kind.TRAINING:
            progress.catch_up = None
        self._session.end(activity, error, outcome)

    def watch_for_sigterm(self) -> None:
        """Worth repeating, since a handler that the user installs takes the place of ours."""
        self._session.watch_for_sigterm()

    def expect_other_writer(self) -> None:
        """A SummaryCollector has named a file in the folder, which MindInsight must apply before ours."""
        if draft := self._draft:
            draft.writer.expect_other_writer()

    @property
    def _session(self) -> Session:
        return self._joined or session_for(self.folder)

    @property
    def _draft(self) -> Draft | None:
        """The run that we take part in or last did, or else the one under way in the folder."""
        session = self._session
        if session.is_active and (self._last_draft is None or session.involves(self._settings)):
            self._last_draft = session.draft
        return self._last_draft

    @property
    def _progress(self) -> Progress | None:
        draft = self._draft
        known = self._session.progress, self._last_progress
        self._last_progress = next((each for each in known if each and each.draft is draft), None)
        return self._last_progress

    def _training(self) -> Progress | None:
        """The one under way. A step that comes without a description starts one of which nothing is known."""
        session = self._session
        if not session.is_training and session.is_active and session.draft:
            session.faults.attempt("the training", lambda: session.train(Trainee()))
        return session.progress if session.is_training else None

    @contextlib.contextmanager
    def _amending(self, part: str) -> Iterator[None]:
        """Guards and saves a change that the user asks for, during the run or after it."""
        faults = self.faults
        strict, faults.strict = faults.strict, faults.strict or self._settings.strict
        try:
            with faults.guard(part):
                yield
                if draft := self._draft:
                    draft.writer.save_amendment()
        finally:
            faults.strict = strict
