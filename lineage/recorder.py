"""Recording a hand-written training loop.

with Recorder("runs/first") as run:
    run.describe(network, optimizer, loss_fn, train_data)
    for epoch in range(10):
        for images, labels in train_data:
            run.log_step(train_step(images, labels))
        run.log_epoch()
    run.log_metrics({"accuracy": accuracy}, test_data)
"""

from __future__ import annotations

import functools
import operator
import os
from pathlib import Path
from types import TracebackType
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.recording.activity import Activity, Kind
from lineage.recording.client import Client
from lineage.recording.progress import Progress
from lineage.recording.trainee import Trainee
from lineage.run import Dataset


class Recorder:
    """Records one run in a folder. How the `with` block ends gives the run its status.

    Callbacks on the same folder that are used inside the block write to the same run. A fault in recording
    warns once and costs only that part, unless `raise_exception` is set. `parent` is the checkpoint that the
    training starts from, which is otherwise recognised by its weights.
    """

    def __init__(
        self,
        folder: StrPath,
        user_defined_info: object = None,
        *,
        raise_exception: bool = False,
        parent: StrPath | None = None,
    ) -> None:
        self._client = Client(folder, user_defined_info, raise_exception, parent)
        self._blocks: list[Activity] = []

    @property
    def folder(self) -> Path:
        return self._client.settings.folder

    def __enter__(self) -> Recorder:
        self._blocks.append(self._client.begin(Kind.BLOCK))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._client.end(self._blocks.pop(), error)

    def describe(self, network: Any, optimizer: Any = None, loss_fn: Any = None, dataset: Any = None) -> None:
        """Call it just before the first step, when any checkpoint has been loaded."""
        self._require_block("describe")
        if self._client.draft:
            with self._client.faults.guard("the training"):
                from lineage.capture.training import ModelTrainee

                trainee = ModelTrainee(self._client.faults, network, optimizer, loss_fn, dataset)
                progress = self._client.train(trainee)
                progress.before_first_step()
                progress.draft.save()

    def log_step(self, loss: Any = None, *, rows: int | None = None) -> None:
        """After each step. `rows` is the size of its batch, for data whose pipeline does not tell."""
        if progress := self._training("log_step"):
            if rows is not None and type(rows) is not int:
                rows = self._client.faults.attempt(
                    "the rows of a step", functools.partial(operator.index, rows)
                )
            progress.step(loss, rows)

    def log_epoch(self, loss: Any = None) -> None:
        """After each epoch that was completed. `loss` takes the place of the last step's."""
        if progress := self._training("log_epoch"):
            progress.complete_epoch(progress.epoch + 1, loss)
            progress.after_epoch(sample_weights=True)
            self._client.session.watch_for_sigterm()

    def log_metrics(self, metrics: object, dataset: Any = None, *, network: Any = None) -> None:
        """One evaluation: of `network`, or of the one that is trained, with the weights that it has now."""
        if not self._client.draft and not self._client.session.is_active:
            with self:
                self.log_metrics(metrics, dataset, network=network)
        elif self._client.draft:
            with self._client.amending("the evaluation"):
                data, weights = self._evaluated(dataset, network)
                self._client.add_evaluation(metrics, data, weights)

    def log_checkpoint(self, path: StrPath) -> None:
        """After saving a checkpoint by hand."""
        with self._client.amending("a checkpoint"):
            # MindSpore adds the ending to a name that lacks it.
            saved = path if os.path.isfile(path) or not os.path.isfile(f"{path}.ckpt") else f"{path}.ckpt"
            progress = self._training("log_checkpoint") if self._blocks else self._client.progress
            if progress:
                progress.add_checkpoint(progress.checkpoint_here(os.path.abspath(saved)))
            elif self._client.session.writes:
                raise LineageError("no training has been recorded that could have written it")

    def log_values(self, values: object) -> None:
        """More of the user's own values, merged by key. Before the run begins, they wait for it."""
        with self._client.amending("the user's values"):
            self._client.add_values(values)

    def stop(self) -> None:
        """Says that the training ends early on purpose, so that its status is `stopped`."""
        self._require_block("stop")
        self._client.session.request_stop()

    def _require_block(self, call: str) -> None:
        if not self._client.session.is_active:
            raise LineageError(f"{call} needs a run that is under way: use `with Recorder(folder) as run:`")

    def _training(self, call: str) -> Progress | None:
        session = self._client.session
        if session.is_training:
            return session.progress
        self._require_block(call)
        return (
            session.faults.attempt("the training", lambda: self._client.train(Trainee()))
            if session.draft
            else None
        )

    def _evaluated(self, dataset: Any, network: Any) -> tuple[Dataset, tuple[str, ...]]:
        progress, data = self._client.progress, Dataset()
        weights: tuple[str, ...] = ()
        if dataset is not None or network is not None:
            from lineage.capture.training import evaluated

            data, weights = evaluated(self._client.faults, network, dataset)
        return data, progress.weights() if progress and network is None else weights
