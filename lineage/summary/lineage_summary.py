"""The event-level writer, with the interface that MindInsight 0.x and 1.x had."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.redaction import redact
from lineage.run import Evaluation, Run, Stage, Training
from lineage.summary.metadata import evaluation_with, stage_from, training_with
from lineage.summary.run_file import RunFile, new_run_id, writable_folder
from lineage.values import plain_mapping

_PARTNER_SECONDS = 1
_MAX_WAITING = 1000


class LineageSummary:
    """Writes what it is told, at once, to a file of its own in the folder.

    One that records no training joins the folder's latest. With `override` it starts a new run instead.
    Nothing is ever overwritten: earlier trainings stay readable as `Run.earlier`.
    """

    def __init__(self, lineage_log_dir: StrPath, override: bool = False) -> None:
        if not isinstance(override, bool):
            raise LineageError(f"override must be True or False, not {override!r}")
        self._file = RunFile(writable_folder(lineage_log_dir))
        self._opened = time.time()
        training = Training() if override else None
        self._run = Run(id=new_run_id(), started=self._opened, host=socket.gethostname(), training=training)
        self._pipeline: Stage | None = None

    def record_train_lineage(self, args: Mapping[str, Any]) -> None:
        """`args` is keyed by `Metadata`. A later call adds to an earlier one, key by key."""
        self._write(replace(self._run, training=training_with(self._run.training or Training(), args)))

    def record_evaluation_lineage(self, args: Mapping[str, Any]) -> None:
        """Each call is one more evaluation."""
        evaluation = evaluation_with(Evaluation(time=time.time()), args)
        self._write(replace(self._run, evaluations=(*self._run.evaluations, evaluation)))

    def record_dataset_graph(self, graph: Mapping[str, Any]) -> None:
        """The training's pipeline, or the evaluation's if this writer records only evaluations."""
        self._pipeline = stage_from(graph)
        self._write(self._run)

    def record_user_defined_info(self, info: Mapping[str, Any]) -> None:
        """A dict, Namespace or dataclass. Values merge by key."""
        values = redact(plain_mapping(info, "user_defined_info", paths=True))
        self._write(replace(self._run, user={**self._run.user, **values}))

    def _write(self, run: Run) -> None:
        stored = replace(_with_pipeline(run, self._pipeline), updated=time.time())
        try:
            self._file.write(stored)
            if run.evaluations and not (self._run.evaluations or run.training):
                self._file.move_last(stored, past_ours=True)  # Its file may be older than the training's.
            self._run = run
            self._keep_order(stored)
        except OSError as error:
            raise LineageError(f"{self._file.folder}: cannot write the run ({error.strerror})") from error

    def _keep_order(self, stored: Run) -> None:
        """An evaluation belongs to the training before it, also if its writer was the quicker of a pair."""
        folder = os.path.realpath(self._file.folder)
        if not stored.training:
            if len(_waiting) >= _MAX_WAITING:
                del _waiting[next(iter(_waiting))]
            _waiting[folder] = self._file, stored
        elif folder in _waiting:
            file, partner = _waiting.pop(folder)
            if file is not self._file and abs((partner.started or 0) - self._opened) <= _PARTNER_SECONDS:
                file.move_last(partner, past_ours=True)


_waiting: dict[str, tuple[RunFile, Run]] = {}


def _with_pipeline(run: Run, pipeline: Stage | None) -> Run:
    if pipeline is None:
        return run
    if run.evaluations and not run.training:
        *earlier, last = run.evaluations
        return replace(
            run, evaluations=(*earlier, replace(last, dataset=replace(last.dataset, pipeline=pipeline)))
        )
    training = run.training or Training()
    return replace(run, training=replace(training, dataset=replace(training.dataset, pipeline=pipeline)))
