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
from lineage.recording.door import Activity, Kind, Recording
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
        self._recording = Recording(folder, user_defined_info, strict=raise_exception, parent=parent)
        self._blocks: list[Activity] = []

    @property
    def folder(self) -> Path:
        return self._recording.folder

    def __enter__(self) -> Recorder:
        self._blocks.append(self._recording.began(Kind.BLOCK))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._recording.ended(self._blocks.pop(), error)

    def describe(self, network: Any, optimizer: Any = None, loss_fn: Any = None, dataset: Any = None) -> None:
        """Call it just before the first step, when any checkpoint has been loaded."""
        self._require_block("describe")
        if self._recording.has_run:
            with self._recording.faults.guard("the training"):
                from lineage.capture.training import ModelTrainee

                trainee = ModelTrainee(self._recording.faults, network, optimizer, loss_fn, dataset)
                self._recording.described(trainee)

    def log_step(self, loss: Any = None, *, rows: int | None = None) -> None:
        """After each step. `rows` is the size of its batch, for data whose pipeline does not tell."""
        self._require_block("log_step")
        if rows is not None and type(rows) is not int:
            as_int = functools.partial(operator.index, rows)
            rows = self._recording.faults.attempt("the rows of a step", as_int)
        self._recording.stepped(loss, rows)

    def log_epoch(self, loss: Any = None) -> None:
        """After each epoch that was completed. `loss` takes the place of the last step's."""
        self._require_block("log_epoch")
        self._recording.epoch_ended(loss)

    def log_metrics(self, metrics: object, dataset: Any = None, *, network: Any = None) -> None:
        """One evaluation: of `network`, or of the one that is trained, with the weights that it has now."""
        recording = self._recording
        if not recording.has_run and not recording.is_active:
            with self:
                self.log_metrics(metrics, dataset, network=network)
        elif dataset is None and network is None:
            recording.evaluated(metrics, Dataset(), None)
        elif recording.has_run:
            with recording.faults.guard("the evaluation"):
                from lineage.capture.training import evaluated

                data, weights = evaluated(recording.faults, network, dataset)
                recording.evaluated(metrics, data, None if network is None else weights)

    def log_checkpoint(self, path: StrPath) -> None:
        """After saving a checkpoint by hand."""
        with self._recording.faults.guard("a checkpoint"):
            # MindSpore adds the ending to a name that lacks it.
            saved = path if os.path.isfile(path) or not os.path.isfile(f"{path}.ckpt") else f"{path}.ckpt"
            self._recording.saved(self._recording.checkpoint_here(saved))

    def log_values(self, values: object) -> None:
        """More of the user's own values, merged by key. Before the run begins, they wait for it."""
        self._recording.noted(values)

    def stop(self) -> None:
        """Says that the training ends early on purpose, so that its status is `stopped`."""
        self._require_block("stop")
        self._recording.stop_requested()

    def _require_block(self, call: str) -> None:
        if not self._recording.is_active:
            raise LineageError(f"{call} needs a run that is under way: use `with Recorder(folder) as run:`")


def recording_of(recorder: Recorder) -> Recording:
    """For the callbacks, which share one with their `recorder`."""
    return recorder._recording
