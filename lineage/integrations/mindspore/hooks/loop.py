"""Turning the updates of a hand-written loop into steps and epochs."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lineage.integrations.mindspore.describe.losses import FORMULA
from lineage.integrations.mindspore.describe.networks import amp_level_of
from lineage.integrations.mindspore.describe.source import skips_inside
from lineage.integrations.mindspore.hooks.manual_updates import ManualUpdates
from lineage.integrations.mindspore.hooks.networks import (
    DetectedModelInfo,
    Named,
    add_named,
    loss_cells,
    networks_of,
)
from lineage.integrations.mindspore.hooks.passes import Feeding, Pass, Passes
from lineage.recording.active import active
from lineage.recording.run_context import Recording

_MAX_HELD = 8


class Loop:
    """A step is an optimizer's update. Where several optimizers take turns, one round of them is a step."""

    def __init__(self, recording: Recording, given: dict[str, Any], goes_on: bool, is_users: bool) -> None:
        self.recording = recording
        self.feeding = Feeding()
        self.manual_updates = ManualUpdates(lambda: self._progress.weights())
        self.given = given
        """What the user told `Recorder.describe`, which counts before what we find."""
        self.networks: dict[str, Any] = {}
        self.optimizers: list[Any] = []
        self.loss_function: Any = None
        self.steps = 0
        self._user_may_log = is_users
        self._user_counts_epochs = False
        self._unlogged_step = self._unlogged_epoch = False
        """Whether we have counted a step or an epoch that the user's own call would count again."""
        self._epochs_due = 0
        self._due: tuple[int | None, int] | None = None
        """The rows and the steps that wait to be reported with the loss."""
        self._goes_on = goes_on
        self._model_info: DetectedModelInfo | None = None
        self._weak_refs: tuple[dict[str, Any], list[Any], Callable[[], Any]] | None = None
        self._names: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        """What each optimizer's loss is called."""
        self._trained: set[int] = set()
        self._loss_kinds: set[Any] = set()
        self._amp_level: str | None = None
        self._described_data = False
        self._expects_other_models = False
        self._in_step: list[int] = []
        self._held = 0
        self._losses: dict[str, Any] = {}
        self._steps_at_epoch_end = 0
        self._may_skip = False
        self._replayed = 0
        """The steps since the last pass ran out, for which no batch was fetched."""
        self._is_cycled = False

    def expect_skips(self) -> None:
        """Takes the steps from the optimizers' own count from now on."""
        if not self._may_skip:
            self.count()
            self._may_skip = True
            self._describe_training()

    def knows(self, optimizer: Any) -> bool:
        return optimizer in self._names

    def add(self, optimizers: Sequence[Any], cells: Named, function: Any, *, has_other_models: bool) -> None:
        """Adds optimizers before their first update. `function` made the loss, if no cell did."""
        self._expects_other_models, self._held = has_other_models, 0
        self.count()
        self.optimizers += optimizers
        for optimizer in optimizers:
            names = [add_named(self.networks, *each) for each in networks_of(optimizer, cells).items()]
            name, number = names[0] if names else "optimizer", len(self._names) + 1
            self._names[optimizer] = f"{name}_{number}" if not names or name in self._names.values() else name
            self._trained.update(id(each) for each in optimizer.parameters if each.requires_grad)
            self._may_skip |= skips_inside(optimizer)
            for loss in [None] if function is FORMULA else loss_cells(optimizer, cells) or [function]:
                self._loss_kinds.add(getattr(loss, "__name__", type(loss)))
                # Of several kinds, none is "the" loss function.
                self.loss_function = loss if len(self._loss_kinds) == 1 else None
        self._amp_level = next(filter(None, (amp_level_of(cell) for _, cell in cells)), self._amp_level)
        self._describe_training()
        if self.steps:
            self._progress.read_first_rates()

    def _describe_training(self) -> None:
        recording, datasets = self.recording, self.feeding.datasets
        found = {
            "network": self.networks if len(self.networks) > 1 else next(iter(self.networks.values()), None),
            "optimizer": self.optimizers,
            "loss_fn": self.loss_function,
            "dataset": datasets[0] if len(datasets) == 1 else None,
        }
        parts = {
            name: each if self.given.get(name) is None else self.given[name] for name, each in found.items()
        }
        model_info = DetectedModelInfo(
            recording.faults,
            parts["network"] or {},
            parts["optimizer"],
            parts["loss_fn"],
            parts["dataset"],
            self._trained,
        )
        has_passes = (parts["dataset"] is not None or bool(datasets)) and not self.feeding.is_interleaved
        model_info.has_epochs = has_passes or self._user_may_log
        if self.feeding.lead and model_info.rows.is_unpacked(self.feeding.lead.first_shapes):
            model_info.without_batch_size()
        model_info.goes_on, self._goes_on = self._goes_on, True
        model_info.may_skip = self._may_skip
        model_info.first_groups = self._model_info.first_groups if self._model_info else ()
        model_info.facts["amp_level"] = model_info.facts["amp_level"] or self._amp_level
        self._model_info, self._described_data = model_info, bool(datasets)
        self._progress = recording.describe(model_info)

    @property
    def holds_refs(self) -> bool:
        return not self._weak_refs

    def weaken_refs(self, *, is_over: bool = False) -> None:
        """Keeps only weak references, since the script may need this network's memory for another."""
        if self._model_info and not self._weak_refs:
            self._model_info.release() if is_over else self._model_info.weaken_refs()
            networks = {name: weakref.ref(each) for name, each in self.networks.items()}
            loss = type(None) if self.loss_function is None else weakref.ref(self.loss_function)
            self._weak_refs = networks, list(map(weakref.ref, self.optimizers)), loss
            self.networks, self.optimizers, self.loss_function = {}, [], None
            self.given = {**self.given, "network": None, "optimizer": None}
        if is_over:
            self.feeding.weaken_refs()

    def restore_refs(self) -> None:
        """Undoes `weaken_refs`, before an update."""
        if self._weak_refs:
            (networks, optimizers, loss), self._weak_refs = self._weak_refs, None
            self.loss_function = loss()
            self.feeding.restore_refs()
            self.networks = {name: each() for name, each in networks.items() if each() is not None}
            self.optimizers = [each() for each in optimizers if each() is not None]
            self._describe_training()

    def updated(
        self, optimizers: Sequence[Any], losses: Mapping[str, Any], passes: Passes, calls: int
    ) -> bool:
        """Notes an update, and returns whether it began a step. `losses` are by name, or one under ''."""
        ids = list(map(id, optimizers))
        is_new = self._begins_step(ids, passes.fetched)
        self.manual_updates.note_step(calls)
        if is_new:
            self._progress.is_optimizer_ahead = True
            self._log_due_step()
            if passes.fetched or self._user_may_log or self._replayed:
                self._log_due_epochs()
            self._progress.is_optimizer_ahead = False
            self._count_cycled_epochs(has_fetched=bool(passes.fetched))
            was_interleaved = self.feeding.is_interleaved
            rows, passes.fetched = self.feeding.take(passes.fetched, calls), []
            if self.feeding.is_interleaved and not (was_interleaved or self._user_counts_epochs):
                self._described_data = False
                self._progress.forget_epochs()
            if self.feeding.datasets and not self._described_data:
                self._describe_training()
            if len(self.feeding.batch_sizes) > 1 and self.feeding.lead and self.feeding.lead.steps == 1:
                self._progress.update(batch_size=None, global_batch_size=None)
            self._due, self._in_step, self.steps = (rows, 1), [], self.steps + 1
            self._unlogged_step, self._unlogged_epoch = True, False
        self._due = self._due or (0, 0)
        self._in_step += ids
        named = {self._names[optimizers[0]]: next(iter(losses.values()), None)}
        named = dict(losses) if len(losses) > 1 else named
        for name in named:
            if named[name] is None and self._losses.get(name) is not None:
                self._progress.forget_loss(name)
        self._losses.update(named)
        if not self._user_may_log:
            # The first of several losses must not be plotted as if it were the only one.
            is_early = len(set(self._in_step)) < len(self._names) or (
                self._expects_other_models and self.steps == 1
            )
            self.count() if is_early else self._log_due_step()
        return is_new

    def _count_cycled_epochs(self, *, has_fetched: bool) -> None:
        """Counts epochs of batches that `itertools.cycle` repeats. Any other replay makes epochs unknown."""
        lead = self.feeding.lead
        is_replay = not (has_fetched or self._user_counts_epochs) and lead and lead.has_ended and lead.epochs
        self._replayed = self._replayed + 1 if is_replay else 0
        if lead and self._replayed == lead.steps:
            self._is_cycled = lead.steps == lead.batches and lead.is_cycled()
        if lead and self._replayed and self._is_cycled and not self._replayed % lead.steps:
            self._epochs_due += lead.epochs
        elif lead and self._replayed == lead.steps + 1 and not self._is_cycled:
            self._progress.forget_epochs()

    def _begins_step(self, ids: list[int], fetched: list[Pass]) -> bool:
        """Returns whether an update starts a new step, or is another optimizer's part of the same."""
        fed = self.feeding.last
        if not self._in_step or any(each.dataset is other.dataset for each in fetched for other in fed):
            return True
        if not set(ids) & set(self._in_step):
            self._held = 0
            return False
        # A critic that is updated twice on one batch, once for each kind of sample.
        is_at_once = ids == self._in_step[-len(ids) :] and len(ids) == 1 and not fetched
        if not (is_at_once and any(each.is_held and not each.has_ended for each in fed)):
            return True
        if (
            len(self._names) == 1
            and self._expects_other_models
            and self.steps == 1
            and self._held < _MAX_HELD
        ):
            self._held += 1
            return False
        return len(self._names) == 1

    def _step_loss(self) -> Any:
        """Returns the step's loss, or a dict of them by network where optimizers have different ones."""
        distinct = {id(each): each for each in self._losses.values()}
        known = {name: each for name, each in self._losses.items() if each is not None}
        return (known or None) if len(distinct) > 1 else next(iter(known.values()), None)

    def count(self) -> None:
        """Reports the step, but not yet its loss."""
        if self._due and self._due[1]:
            self.recording.log_step(None, *self._due)
            self._due = (0, 0)

    def _log_due_step(self, loss: Any = None) -> None:
        if due := self._due:
            rows, count = None if self._held else due[0], due[1] + self._held
            self.steps, self._held, self._due = self.steps + self._held, 0, None
            self.recording.log_step(self._step_loss() if loss is None else loss, rows, count)

    def take_logged_step(self, loss: Any, rows: Any) -> bool:
        """Returns whether the user's `log_step` is of the step that we saw."""
        was_seen, self._unlogged_step = self._unlogged_step, False
        if was_seen:
            ours, count = self._due or (0, 0)
            self._due = (operator.index(rows) if count and rows is not None else ours), count
            self._log_due_step(loss)
        return was_seen

    def take_logged_epoch(self, loss: Any) -> bool:
        """Returns whether we have counted it. From now on, the user says what an epoch is."""
        self._user_counts_epochs, self._epochs_due = True, 0
        self.settle()
        was_counted, self._unlogged_epoch = self._unlogged_epoch, False
        if was_counted and loss is not None:
            self.recording.log_step(loss, 0, 0)
        return was_counted

    def note_gradient(self, since_step: int) -> None:
        self.feeding.gradients_since_step = since_step
        self.manual_updates.note_gradient(since_step)

    def check_for_manual_updates(self) -> None:
        """Stops dating checkpoints by the last step, if the weights have moved on without an optimizer."""
        if self.manual_updates.have_happened:
            self._progress.note_unseen_updates()
            active.hint("the weights changed after the last step, but by no optimizer", "log_step(loss)")

    def fetching(self, found: Pass) -> None:
        if found not in self.feeding.last or (found is self.feeding.lead and self.feeding.is_repeated):
            self.settle()

    def settle(self, ended: Pass | None = None) -> None:
        """Brings the record up to this moment. `ended` is a pass that has just run out."""
        if self._weak_refs:
            return
        self._log_due_step()
        epochs = self.feeding.finished_epochs(ended)
        if self.feeding.datasets and not self._described_data:
            self._describe_training()
        if epochs and not self._user_counts_epochs and self.steps > self._steps_at_epoch_end:
            self._steps_at_epoch_end, self._epochs_due = self.steps, self._epochs_due + epochs
            self._infer_dataset_size()
        # The user's `log_epoch` may come next, or a step on the batches that are left over.
        if not (ended and (self._user_may_log or ended.steps < ended.batches)):
            self._log_due_epochs()

    def _infer_dataset_size(self) -> None:
        """Takes an unknown dataset size from a whole pass, if no row can have been missed."""
        rows, lead = self._model_info and self._model_info.rows, self.feeding.lead
        if not (rows and lead and lead.has_ended and rows.size is None and len(self.feeding.datasets) == 1):
            return
        may_miss_rows = rows.is_repeated or rows.are_batches_full or rows.may_be_reshaped
        if rows.is_batched and rows.shards == 1 and not may_miss_rows:
            self._progress.set_data_size(lead.rows)

    def _log_due_epochs(self) -> None:
        while self._epochs_due:
            self._epochs_due, self._unlogged_epoch = self._epochs_due - 1, True
            self.recording.log_epoch()
