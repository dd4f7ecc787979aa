"""Which run one recorder's calls go to: the one under way, the one it last wrote, or the one on disk."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from lineage.process.ranks import current_rank
from lineage.recording.draft import Draft
from lineage.recording.model_info import ModelInfo
from lineage.recording.progress import Progress
from lineage.recording.session import Session, Settings, session_for
from lineage.run import Status


class Target:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._joined: Session | None = None
        self._last_draft: Draft | None = None
        self._last_progress: Progress | None = None
        self._amendment: Draft | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, in this process or another, has the same settings and has recorded nothing yet."""
        return Target, (self.settings,)

    def join_session(self) -> Session:
        self._joined = session_for(self.settings.folder)
        return self._joined

    def stay_with(self, progress: Progress | None) -> None:
        """Sends what is logged later to this training, even if another has begun in the folder by then."""
        if progress:
            self._last_progress, self._last_draft = progress, progress.draft

    def end_amendment(self, *, keep: bool) -> None:
        """Stops adding to the stored run. Without `keep` it erases the additions, as meant for a new run."""
        if self._amendment and not keep:
            self._amendment.writer.erase()
            self._amendment.leave_files(for_good=True)
        self._amendment = None

    @property
    def session(self) -> Session:
        return self._joined or session_for(self.settings.folder)

    @property
    def is_involved(self) -> bool:
        return self.session.involves(self.settings)

    @property
    def is_undecided(self) -> bool:
        """Until a block trains, it is not settled which run it writes."""
        draft = self.draft
        return not draft or (self.is_involved and not draft.training)

    @property
    def draft(self) -> Draft | None:
        """The run that we take part in or last did, or else the one under way in the folder."""
        session, last = self.session, self._last_draft
        if (last and last.writer.is_erased) or (session.is_active and (last is None or self.is_involved)):
            self._last_draft = session.draft
        return self._last_draft

    @property
    def progress(self) -> Progress | None:
        draft, progress = self.draft, self.session.progress
        if progress and progress.draft is draft:
            self._last_progress = progress
        return self._last_progress if self._last_progress and self._last_progress.draft is draft else None

    def training(self) -> Progress | None:
        """Returns the training under way. A step without a description starts one with no details."""
        session = self.session
        if session.is_training:
            return session.progress
        if session.is_active and session.draft:
            with session.faults.guard("the training"):
                session.train(ModelInfo()).before_first_step()
        return session.progress if session.is_training else None

    @contextlib.contextmanager
    def amending(self, part: str, *, may_amend: bool = True) -> Iterator[Draft | None]:
        """Guards and saves a change that the user asks for: in the run, after it, or in a later process."""
        faults = self.session.faults
        strict, faults.strict = faults.strict, faults.strict or self.settings.strict
        try:
            with faults.guard(part):
                draft = self.draft or (self._amendment_to_stored_run() if may_amend else None)
                if draft and draft.writer.is_forked:
                    faults.warn_once(
                        "fork", f"{part} is not recorded, since this process is a fork of the run's"
                    )
                yield draft
                if draft:
                    draft.writer.save_amendment()
        finally:
            faults.strict = strict

    def _amendment_to_stored_run(self) -> Draft | None:
        """Returns a draft that adds to the training on disk, or None if there is none to add to."""
        session = self.session
        is_possible = not self._amendment and not session.is_active and current_rank().writes
        if is_possible and (stored := session.stored_training()):
            self._amendment = Draft(session.faults, stored)
            if not self.settings.is_users:  # An unedited script that exports is part of the model's making.
                self._amendment.add_provenance(None)
                self._amendment.watch_files(is_block=False, is_users=False)
                self._amendment.writer.keeps_snapshot = self.settings.snapshot
            self._amendment.conclude(Status.COMPLETED)
            self.settings.give_to(self._amendment)
        return self._amendment
