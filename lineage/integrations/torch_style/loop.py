"""Follows a loop in the style of torch through its gradients, updates and batches."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lineage.integrations.live_weights import parameters_of
from lineage.integrations.saving import NetworkRun
from lineage.integrations.torch_style.data import Batching
from lineage.integrations.torch_style.modules import ModuleInfo, network_name
from lineage.process.ranks import current_rank
from lineage.recording.active import loop_hints
from lineage.recording.run_context import Recording
from lineage.run import Dataset, Run
from lineage.values import mean_of, shortest_float32


@dataclass(eq=False)
class Pass:
    """One iterator's way through a loader."""

    loader: Any
    batches: int = 0
    trained_batches: int = 0
    described: tuple[Dataset, Batching] | None = None
    runs: list[LoopRun] = field(default_factory=list)
    """Those that have trained on it."""


@dataclass
class Gradient:
    loss: Any
    """What was differentiated."""
    models_loss: Any
    """What the model or a loss Module had returned last."""
    loss_function: str | None
    """The loss Module whose very output was differentiated."""
    rows: int | None
    over: Pass | None


class LoopRun(NetworkRun):
    """A step is an update of the first optimizer. Others that update on the same batch belong to it."""

    def __init__(self, recording: Recording, *, is_users: bool = False) -> None:
        super().__init__(recording, is_users=is_users)
        self.optimizers: list[weakref.ref[Any]] = []
        self.info: ModuleInfo | None = None
        self.dataset: Dataset | None = None
        self.over: Pass | None = None
        """The pass that is under way."""
        self.unlogged: set[str] = set()
        """`step` and `epoch`, if we have counted one that the user's own call would count again."""
        self.user_counts_epochs = False
        self._follows_passes, self._is_pass_uncounted = True, False
        self._names: dict[int, str] = {}
        self._loss_functions: set[str | None] = set()
        self._is_mean_of_models_losses: bool | None = None

    @property
    def is_in_epoch(self) -> bool:
        return self.over is not None

    def add(self, optimizer: Any, network: Any, gradients: list[Gradient]) -> None:
        """Describes the training anew, before the first update of one more optimizer."""
        self.optimizers.append(weakref.ref(optimizer))
        name = "" if network is None else network_name(network)
        is_taken = not name or name in self._names.values()
        self._names[id(optimizer)] = f"{name or 'optimizer'}_{len(self.optimizers)}" if is_taken else name
        self._loss_functions.update(each.loss_function for each in gradients)
        if network is not None:
            self.networks.add(network)
        self.describe()

    def describe(self) -> None:
        optimizers = [optimizer for each in self.optimizers if (optimizer := each()) is not None]
        networks: dict[str, Any] = {}
        for optimizer in optimizers:
            for network in self.networks:
                if _is_trained_by(network, optimizer) and network not in networks.values():
                    networks[self._names[id(optimizer)] if len(self.networks) > 1 else ""] = network
        info = self.info = ModuleInfo(self.recording.faults, networks, optimizers)
        devices = current_rank().world_size
        info.facts.update(
            loss_function=next(iter(self._loss_functions)) if len(self._loss_functions) == 1 else None,
            device_num=devices,
            parallel_mode="stand_alone" if devices == 1 else None,
        )
        info.has_epochs = self.is_users or (self.dataset is not None and self._follows_passes)
        info.dataset = self.dataset or Dataset()
        self._progress = self.recording.describe(info)

    def train_on(self, over: Pass | None) -> None:
        """Notes the pass that fed a gradient, or None where no single one did."""
        if over and self not in over.runs:
            is_other_data = not over.described or over.described[0] != self.dataset
            if self._is_pass_uncounted or is_other_data:
                self._forget_epochs()
            over.runs.append(self)
            self.over = over
        elif over and self.over and over is not self.over and self.dataset:
            self.dataset = None  # The steps go back and forth between several.
            self.describe()
        self._is_pass_uncounted |= not over or over is self.over

    def end_pass(self, ended: Pass, *, is_whole: bool) -> None:
        if ended is self.over:
            self.over = None
            if is_whole and self._follows_passes and not self.user_counts_epochs:
                self._is_pass_uncounted = False
                self.recording.log_epoch()
                self.unlogged.add("epoch")

    def _forget_epochs(self) -> None:
        """Makes the epochs unknown: once steps lie outside the counted passes, any count would be too low."""
        if self._follows_passes and not self.user_counts_epochs:
            self._progress.forget_epochs()
        self._follows_passes = False

    def updated(self, optimizer: Any, gradients: list[Gradient]) -> None:
        self.caught.note_update()
        loss = self._loss_of(gradients)
        if len(self.optimizers) > 1 and len(self.networks) > 1:
            loss = {self._names[id(optimizer)]: loss}
        if optimizer is self.optimizers[0]():
            rows = [each.rows for each in gradients]
            self.recording.log_step(loss, None if None in rows else sum(filter(None, rows)) or None)
            self.unlogged = {"step"}
        elif gradients:
            self.recording.log_step(loss, 0, 0)

    def _loss_of(self, gradients: list[Gradient]) -> Any:
        """Returns a step's loss. Accumulated losses may have been divided, so the model's own are used."""
        if len(gradients) == 1:
            return gradients[0].loss
        if not gradients or any(each.loss is None or each.models_loss is None for each in gradients):
            return None
        mean = LazySum([each.models_loss for each in gradients], 1 / len(gradients))
        if self._is_mean_of_models_losses is None:
            total = float(LazySum([each.loss for each in gradients]))
            candidates = total, total / len(gradients)
            self._is_mean_of_models_losses = any(
                math.isclose(it, float(mean), rel_tol=1e-2) for it in candidates
            )
        return mean if self._is_mean_of_models_losses else None

    def hints(self, run: Run) -> Iterator[str]:
        if run.training and run.training.steps:
            yield from loop_hints(run.training)


@dataclass
class LazySum:
    """A weighted sum of losses, worked out only when it is read, since that waits for the device."""

    losses: list[Any]
    weight: float = 1.0

    def __float__(self) -> float:
        return shortest_float32(sum(map(mean_of, self.losses)) * self.weight)


def network_of(optimizer: Any, modules: list[Any]) -> Any:
    """Returns the outermost of the modules that hold what it updates, or None if there is no single one."""
    holders = [each for each in modules if _is_trained_by(each, optimizer)]
    return next((each for each in holders if set(holders) <= set(each.modules())), None)


def _is_trained_by(network: Any, optimizer: Any) -> bool:
    """Returns whether the network holds all that the optimizer updates."""
    updated = {id(each) for group in optimizer.param_groups for each in group["params"]}
    return updated <= set(map(id, parameters_of(network).values()))
