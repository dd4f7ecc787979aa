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
import threading
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.file_access.watching import watch_files
from lineage.recording.active import active
from lineage.recording.events import Event, emit, flag, listeners, thread
from lineage.recording.run_context import Activity, Kind, Recording
from lineage.run import Dataset

watch_files()  # At import, since a script reads its config and data before it makes a recorder.


class Recorder:
    """Records one run in a folder. How the `with` block ends gives the run its status.

    It gets the files that the script reads and writes, and a block that trains nothing is a step.
    `user_defined_info` holds the hyperparameters. Raises LineageError if the folder cannot be written to.

    Callbacks on the same folder that are used inside the block write to the same run. A fault in recording
    warns once and costs only that part, unless `raise_exception` is set. `parent` is the checkpoint that the
    training starts from, which is otherwise recognised by its weights.
    `snapshot=False` keeps no copy of the code.
    """

    def __init__(
        self,
        folder: StrPath,
        user_defined_info: object = None,
        *,
        raise_exception: bool = False,
        parent: StrPath | None = None,
        snapshot: bool = True,
    ) -> None:
        self._recording = Recording(
            folder, user_defined_info, strict=raise_exception, parent=parent, snapshot=snapshot, is_users=True
        )
        self._blocks: list[Activity] = []
        self._is_a_callbacks = False

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_blocks": []}

    @property
    def folder(self) -> Path:
        return self._recording.folder

    def __enter__(self) -> Recorder:
        self._blocks.append(self._recording.start(Kind.BLOCK))
        self._emit(Event.BLOCK_ENTERED)
        active.blocks.append((threading.get_ident(), self._recording))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        emit(Event.FLUSH)
        try:
            self._recording.end(self._blocks.pop(), error)
        finally:
            own = [each for each in active.blocks if each[1] is self._recording]
            for each in own[-1:]:
                active.blocks.remove(each)
            self._emit(Event.BLOCK_EXITED)

    def describe(
        self,
        network: Any,
        optimizer: Any = None,
        loss_fn: Any = None,
        dataset: Any = None,
        *,
        epochs: int | None = None,
    ) -> None:
        """Records the network, optimizer, loss function and dataset of the training.

        Call it just before the first step, when any checkpoint has been loaded. `network` may be a dict of
        networks, and `optimizer` a list. `epochs` are those planned in all. Raises LineageError outside the
        `with` block, as `log_step`, `log_scalars`, `log_epoch` and `stop` do.
        """
        self._require_block("describe")
        self._emit(Event.DESCRIBE, network=network, optimizer=optimizer, loss_fn=loss_fn, dataset=dataset)
        if self._recording.has_run:
            with self._recording.faults.guard("the training"), flag("is_muted"):
                from lineage.integrations.describing import model_info_of

                model_info = model_info_of(self._recording.faults, network, optimizer, loss_fn, dataset)
                if epochs is not None:
                    model_info.facts["planned_epochs"] = self._as_integer("the planned epochs", epochs)
                self._recording.describe(model_info)

    def log_step(self, loss: Any = None, *, rows: int | None = None) -> None:
        """Records one step. `loss` may be a dict. Give the batch's `rows` if no dataset tells them."""
        self._require_block("log_step")
        if rows is not None and type(rows) is not int:
            rows = self._as_integer("the rows of a step", rows)
        if not (listeners and self._emit(Event.LOG_STEP, loss, rows)):
            self._recording.log_step(loss, rows)

    def log_scalars(self, values: Mapping[str, Any]) -> None:
        """Plots numbers or tensors at the current step, without waiting for the device."""
        self._require_block("log_scalars")
        if listeners:
            self._emit(Event.LOG_SCALARS)
        self._recording.log_scalars(values)

    def log_epoch(self, loss: Any = None) -> None:
        """Records a completed epoch. `loss` takes the place of the last step's."""
        self._require_block("log_epoch")
        if not self._emit(Event.LOG_EPOCH, loss):
            self._recording.log_epoch(loss)

    def log_metrics(
        self, metrics: object, dataset: Any = None, *, network: Any = None, name: str | None = None
    ) -> None:
        """Records an evaluation of `network`, or else of the one in training, with its present weights.

        With a `name` such as "test", its metrics stand beside the others, as `metrics["test"]`.
        """
        recording = self._recording
        self._emit(Event.LOG_METRICS, metrics, network)
        if not recording.has_run and not recording.is_active:
            with flag("is_muted"), self:
                self.log_metrics(metrics, dataset, network=network, name=name)
        elif dataset is None and network is None:
            recording.log_metrics(metrics, Dataset(), None, name=name)
        elif recording.has_run:
            with recording.faults.guard("the evaluation"), flag("is_muted"):
                from lineage.integrations.describing import evaluated

                data, weights = evaluated(recording.faults, network, dataset)
                recording.log_metrics(metrics, data, None if network is None else weights, name=name)

    def log_checkpoint(self, path: StrPath) -> None:
        """Records a checkpoint that was saved by hand: a file, or the folder of `save_pretrained`."""
        emit(Event.FLUSH)
        self._recording.log_checkpoint(path)

    def log_input(self, path: StrPath, role: str | None = None) -> None:
        """Records a file or folder that the run reads, with a `role` such as "teacher".

        A file that Python opens is recorded anyway, without a role.
        """
        self._recording.log_input(path, role, may_amend=not self._is_a_callbacks)

    def log_artifact(self, path: StrPath) -> None:
        """Records a file or folder that the run made. A file that Python writes is recorded anyway."""
        self._recording.log_artifact(path)

    def log_values(self, values: object) -> None:
        """Records more hyperparameters, merged by key. Before the run begins, they wait for it."""
        self._recording.log_params(values, may_amend=not self._is_a_callbacks)

    def stop(self) -> None:
        """Marks the training as ending early on purpose, so that its status is `stopped`."""
        self._require_block("stop")
        self._recording.stop()

    def _emit(self, event: Event, /, *args: Any, **kwargs: Any) -> bool:
        """Tells the hooks, which may follow the same training. Returns whether they have recorded it."""
        return not thread.is_muted and emit(event, self._recording, *args, **kwargs)

    def _as_integer(self, part: str, number: Any) -> int | None:
        return self._recording.faults.attempt(part, functools.partial(operator.index, number))

    def _require_block(self, call: str) -> None:
        if not self._recording.is_active:
            raise LineageError(f"{call} needs a run that is under way: use `with Recorder(folder) as run:`")


def recording_of(recorder: Recorder) -> Recording:
    """Returns the recorder's `Recording`, through which callbacks and hooks write to the same run."""
    return recorder._recording


def callbacks_recorder(folder: StrPath, values: object, **options: Any) -> Recorder:
    """Returns a callback's recorder, whose early values wait for its training and amend no stored run."""
    recorder = Recorder(folder, values, **options)
    recorder._is_a_callbacks = True
    return recorder
