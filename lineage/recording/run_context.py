"""The one class through which the callbacks, `Recorder` and the hooks record.

A front end says what happened, and no more. A fault in any call costs only that part of the record.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.process.ranks import current_rank
from lineage.provenance.checkpoint_files import async_savers, version_of, with_checkpoint_suffix
from lineage.recording.checkpoints import Awaited, placed_in
from lineage.recording.faults import Faults
from lineage.recording.model_info import ModelInfo
from lineage.recording.progress import Progress
from lineage.recording.session import Activity, Kind, Settings
from lineage.recording.status import failure_of, status_after
from lineage.recording.target import Target
from lineage.redaction import redact
from lineage.run import Artifact, Checkpoint, Dataset, Evaluation, Status
from lineage.summary.run_file import writable_folder
from lineage.values import plain, plain_mapping

__all__ = ["Activity", "Kind", "Progress", "Recording"]
_NO_DATASET = Dataset()


class Recording:
    """Recordings of one folder in one process write the same run."""

    def __init__(
        self,
        folder: StrPath,
        values: object = None,
        *,
        strict: bool = False,
        parent: StrPath | None = None,
        snapshot: bool = True,
        is_users: bool = False,
    ) -> None:
        if not isinstance(strict, bool):
            raise LineageError(f"raise_exception must be True or False, not {strict!r}")
        if parent is not None and not (isinstance(parent, (str, os.PathLike)) and version_of(parent)):
            raise LineageError(
                f"parent must be the path of a checkpoint file or a model's folder, and {parent!r} is none"
            )
        given = {} if values is None else plain_mapping(values, "user_defined_info", paths=True)
        parent = None if parent is None else os.path.abspath(parent)
        self._target = Target(
            Settings(writable_folder(folder), strict, parent, given, bool(snapshot), is_users)
        )
        self._has_other_writer = False

    @property
    def folder(self) -> Path:
        return self._target.settings.folder

    @property
    def faults(self) -> Faults:
        """For a front end's own work on the user's objects."""
        return self._target.session.faults

    @property
    def is_active(self) -> bool:
        """Whether a block, a training or an evaluation is under way in the folder."""
        return self._target.session.is_active

    @property
    def has_run(self) -> bool:
        """False before anything began, and on ranks that do not write."""
        return self._target.draft is not None

    @property
    def run_id(self) -> str | None:
        """Final after the first step, since a resumed run takes its old id."""
        draft = self._target.draft
        return draft.run.id if draft else None

    @property
    def key(self) -> str | None:
        """Names the run in the log of file access."""
        draft = self._target.draft
        return draft.key if draft else None

    def start(self, kind: Kind, *, has_other_writer: bool = False) -> Activity:
        """Starts a block, a training or an evaluation. They nest, and the outermost ends the run.

        Give what it returns to `end`. `has_other_writer` says that a SummaryCollector has named a file in the
        folder, which MindInsight must apply before ours.
        """
        self._has_other_writer = has_other_writer
        activity, session = Activity(kind, self._target.settings), self._target.join_session()
        try:
            with session.faults.guard("the start of the run"):
                self._target.end_amendment(keep=kind is Kind.EVALUATION)
                session.begin(activity)
                self._expect_other_writer()
                if (draft := self._target.draft) and kind is not Kind.TRAINING and not draft.training:
                    draft.add_provenance(None)
                    draft.writer.save_at_milestone()
        except BaseException as error:
            session.end(activity, error)
            raise
        return activity

    def describe(self, model_info: ModelInfo, *, catch_up: Callable[[], None] | None = None) -> Progress:
        """Starts or continues the training of a model, and returns its counters.

        A caller that reports its steps late gives `catch_up`, which reports those that are due. It must then
        call `before_first_step` and `complete_epoch` on the result itself.
        """
        progress = self._target.session.train(model_info, catch_up)
        self._target.stay_with(progress)
        if catch_up is None:
            progress.before_first_step()
        progress.draft.writer.save_at_milestone()
        self._expect_other_writer()
        return progress

    def log_step(self, loss: Any = None, rows: int | None = None, count: int = 1) -> None:
        """Records `count` steps with `rows` in all. The loss, or a dict of them, is read later, if at all."""
        if progress := self._target.training():
            progress.step(loss, rows, count)

    def log_scalars(self, scalars: Mapping[Any, Any]) -> None:
        """Plots the user's own values at this step."""
        if progress := self._target.training():
            try:  # Entering a guard at every step would cost more than the work inside it.
                progress.add_scalars(scalars)
            except Exception:
                with self.faults.guard("the scalars"):
                    raise

    def log_epoch(self, loss: Any = None, *, is_whole: bool = True) -> None:
        """Records an epoch's end, and without `catch_up` counts it too. `loss` replaces the last step's."""
        if progress := self._target.training():
            with self.faults.guard("an epoch"):
                if progress.catch_up is None:
                    progress.complete_epoch(None, loss)
                progress.after_epoch(is_whole=is_whole)
                progress.watch_for_sigterm()

    def log_metrics(
        self,
        metrics: object,
        dataset: Dataset = _NO_DATASET,
        weights: tuple[str, ...] | None = None,
        *,
        name: str | None = None,
        once: bool = False,
    ) -> None:
        """Records an evaluation of `weights`, or else of the training's. `once` skips a repeat."""
        session = self._target.session
        if once and session.last_evaluated is metrics:
            return
        session.last_evaluated = metrics if once else None
        with self._target.amending("the evaluation") as draft:
            if draft:
                progress = self._target.progress
                values = redact(plain_mapping(metrics, "metrics"))
                weights = (progress.weights() if progress else ()) if weights is None else weights
                evaluation = Evaluation(
                    values, dataset, time.time(), weights=weights, name=checked_name(name)
                )
                if progress and not draft.joins:
                    progress.add_evaluation(evaluation)
                else:
                    draft.add_evaluation(evaluation)

    def log_checkpoint(
        self, path: StrPath, find: Callable[[], str | None] | None = None, *, is_here: bool = True
    ) -> None:
        """Records a checkpoint of this moment, or without `is_here`, of some step since the last epoch.

        Asynchronous saves are awaited. `find` gives any other late file's path, once it is whole.
        """
        with self._target.amending("a checkpoint") as draft:
            if draft is None:
                return self._raise_no_training_if_rank_writes("a checkpoint")
            path, savers = os.path.abspath(path), async_savers()
            progress = (
                self._target.progress
                if draft.stored or not self._target.is_involved
                else self._target.training()
            )
            if progress and not draft.joins:
                checkpoint = progress.checkpoint_here(path, is_certain=is_here)
            elif draft.stored and draft.stored.training:
                checkpoint = (
                    Checkpoint(path)
                    if savers
                    else placed_in(with_checkpoint_suffix(path), draft.stored.training)
                )
            else:
                raise LineageError("no training has been recorded that could have written it")
            names = progress.model_info.sampled_tensors() if progress else ()
            draft.add_checkpoint(
                Awaited(checkpoint, names, find or (lambda: with_checkpoint_suffix(path)), savers)
            )
            return None

    def log_parent(self, path: StrPath) -> None:
        """Notes the parent checkpoint of the next training, unless the user names one."""
        self._target.session.loaded = os.path.abspath(path)

    def log_input(
        self, path: StrPath, role: str | None, *, may_amend: bool = True, instead_of: str | None = None
    ) -> None:
        """Records an input, which waits if the run has not begun. `instead_of` is a role that was wrong."""
        with self._target.amending("an input", may_amend=may_amend) as draft:
            path, role = os.path.abspath(path), None if role is None else str(plain(role))
            if draft:
                draft.add_file(Artifact(path, role), is_input=True)
                if instead_of:
                    draft.remove_input(path, instead_of)
            if self._target.is_undecided:
                self._target.settings.files.append((path, role))

    def log_artifact(self, path: StrPath, *, weights: tuple[str, ...] = ()) -> None:
        """Records an output. `weights` are those of the network that an exported model holds."""
        with self._target.amending("an artifact") as draft:
            if draft:
                draft.add_file(Artifact(os.path.abspath(path), weights=weights), is_input=False)
            else:
                self._raise_no_training_if_rank_writes("an artifact")

    def log_params(self, values: object, *, overwrite: bool = True, may_amend: bool = True) -> None:
        """Records hyperparameters. Those that are logged before the run begins are kept until then."""
        with self._target.amending("the user's values", may_amend=may_amend) as draft:
            given, settings = plain_mapping(values, "values", paths=True), self._target.settings
            if draft:
                draft.add_values(given, overwrite=overwrite)
            if self._target.is_undecided:
                taken = () if overwrite else {*settings.values, *settings.waiting}
                settings.waiting.update((key, value) for key, value in given.items() if key not in taken)

    def stop(self) -> None:
        """Marks the training as ending early on purpose."""
        self._target.session.request_stop()

    def end(self, activity: Activity, error: BaseException | None, outcome: Status | None = None) -> None:
        """Ends what `start` began. A training that knows whether it did all epochs gives `outcome`."""
        self._target.stay_with(self._target.progress)
        self._target.session.end(activity, error, outcome)

    def amend_status(self, error: BaseException | None, outcome: Status | None = None) -> None:
        """Changes the status of a run that is over, since what it was part of has ended otherwise."""
        with self._target.amending("the status", may_amend=False) as draft:
            if draft and not self.is_active and draft.run.status in (Status.COMPLETED, Status.STOPPED):
                draft.conclude(status := status_after(error, outcome))
                if error and status is Status.FAILED:
                    draft.update(failures=(*draft.run.failures, failure_of(error, None)))

    def _expect_other_writer(self) -> None:
        """Has our lineage file sort after a SummaryCollector's, if one writes to the folder."""
        if self._has_other_writer and (draft := self._target.draft):
            draft.writer.expect_other_writer()

    def _raise_no_training_if_rank_writes(self, part: str) -> None:
        if current_rank().writes:
            raise LineageError(f"no training has been recorded that could have written {part}")


def checked_name(name: object) -> str | None:
    """Returns an evaluation's name as it is stored. Raises LineageError if it is no text or is blank."""
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise LineageError(f"an evaluation's name must be text such as 'test', not {name!r}")
    return None if name is None else str(plain(name))
