"""One recorder's or callback's share in a session: its settings, and the run that it last wrote to."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.recording.activity import Activity, Kind, Settings
from lineage.recording.autosave import SNAPSHOT_SECONDS
from lineage.recording.draft import Draft
from lineage.recording.evaluations import attributed
from lineage.recording.faults import Faults
from lineage.recording.progress import Progress
from lineage.recording.provenance import add_provenance
from lineage.recording.session import Session, session_for
from lineage.recording.trainee import Trainee
from lineage.redaction import redact, secrets_in
from lineage.run import Dataset, Evaluation, Status
from lineage.summary.run_file import writable_folder
from lineage.values import flatten, plain_mapping


class Client:
    def __init__(self, folder: StrPath, values: object, strict: bool, parent: StrPath | None) -> None:
        if not isinstance(strict, bool):
            raise LineageError(f"raise_exception must be True or False, not {strict!r}")
        if parent is not None and not (isinstance(parent, (str, os.PathLike)) and os.path.isfile(parent)):
            raise LineageError(f"parent must be the path of a checkpoint file, and {parent!r} is none")
        given = {} if values is None else plain_mapping(values, "user_defined_info", paths=True)
        parent = None if parent is None else os.path.abspath(parent)
        self.settings = Settings(writable_folder(folder), strict, parent, given, frozenset(secrets_in(given)))
        self._session: Session | None = None
        self._progress: Progress | None = None
        self._draft: Draft | None = None

    @property
    def session(self) -> Session:
        return self._session or session_for(self.settings.folder)

    @property
    def faults(self) -> Faults:
        return self.session.faults

    @property
    def draft(self) -> Draft | None:
        """The run that this client takes part in or last did, or else the one under way in the folder."""
        if self.session.is_active and (self._draft is None or self.session.involves(self.settings)):
            self._draft = self.session.draft
        return self._draft

    @property
    def progress(self) -> Progress | None:
        draft = self.draft
        found = (each for each in (self.session.progress, self._progress) if each and each.draft is draft)
        self._progress = next(found, None)
        return self._progress

    def begin(self, kind: Kind) -> Activity:
        activity = Activity(kind, self.settings)
        session = self._session = session_for(self.settings.folder)
        try:
            with session.faults.guard("the start of the run"):
                session.begin(activity)
                if (draft := self.draft) and kind is not Kind.TRAINING and not draft.training:
                    add_provenance(draft, None, None)
                    draft.save()
        except LineageError as error:
            session.end(activity, error)
            raise
        return activity

    def end(self, activity: Activity, error: BaseException | None, outcome: Status | None = None) -> None:
        self._progress = self.progress  # What the user logs later belongs to this run, whatever follows it.
        self.session.end(activity, error, outcome)

    def train(self, trainee: Trainee) -> Progress:
        progress = self._progress = self.session.train(trainee)
        self._draft = progress.draft
        return progress

    @contextlib.contextmanager
    def amending(self, part: str) -> Iterator[None]:
        """Guards and saves a change that the user asks for, during the run or after it."""
        faults = self.faults
        strict, faults.strict = faults.strict, faults.strict or self.settings.strict
        try:
            with faults.guard(part):
                yield
                if draft := self.draft:
                    draft.is_changed = True
                    if not (self.session.is_active and draft is self.session.draft):
                        draft.save_when_hashed()
                    elif time.monotonic() - draft.saved_at >= SNAPSHOT_SECONDS:
                        draft.save()
        finally:
            faults.strict = strict

    def add_values(self, values: object) -> None:
        given = plain_mapping(values, "values", paths=True)
        draft = self.draft
        if draft:
            draft.add_values(given)
        # Until a block trains, it is not settled which run it writes.
        if not draft or (self.session.involves(self.settings) and not draft.training):
            self.settings.waiting.update(given)

    def add_evaluation(self, metrics: object, dataset: Dataset, weights: tuple[str, ...]) -> None:
        draft, progress = self.draft, self.progress
        assert draft
        values: dict[str, Any] = redact(plain_mapping(metrics, "metrics"), draft.secrets)
        evaluation = Evaluation(values, time=time.time(), weights=weights)
        if progress:
            if progress.catch_up:
                progress.catch_up()
            progress.read()
        if training := draft.current_training() or (draft.stored and draft.stored.training):
            if progress:
                latest = training.final_weights
                if not latest and (live := progress.weights()) != weights:
                    latest = live  # It was another network that was evaluated.
                training = replace(training, epoch=progress.epoch_under_way, final_weights=latest)
            evaluation = attributed(evaluation, training, is_live=progress is not None)
        with draft.lock:
            draft.evaluations.add(evaluation, draft.hashed(dataset))
        if evaluation.other_weights:
            message = (
                "the evaluated weights are not the training's latest, so the score is kept as history only"
            )
            self.faults.warn_once("other weights", message)
        elif progress:
            # A metric that is called `loss` must not run into the training's curve.
            curves = {_CURVE_TAGS.get(name, name): value for name, value in flatten(values).items()}
            draft.plot(progress.steps or progress.epoch, curves)


_CURVE_TAGS = {"loss": "eval_loss", "learning_rate": "eval_learning_rate"}
