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
from lineage.recording.active import supplied_by
from lineage.recording.run_context import Recording
from lineage.run import Dataset, Run
from lineage.values import mean_of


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
        self.data: tuple[Dataset, Batching] | None = None
        self.over: Pass | None = None
        """The pass that is under way."""
        self.unlogged: set[str] = set()
        """`step` and `epoch`, if we have counted one that the user's own call would count again."""
        self.user_counts_epochs = False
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
                if is_trained_by(network, optimizer) and network not in networks.values():
                    networks[self._names[id(optimizer)] if len(self.networks) > 1 else ""] = network
        info = self.info = ModuleInfo(self.recording.faults, networks, optimizers)
        devices = current_rank().world_size
        info.facts.update(
            loss_function=next(iter(self._loss_functions)) if len(self._loss_functions) == 1 else None,
            device_num=devices,
            parallel_mode="stand_alone" if devices == 1 else None,
        )
        info.has_epochs, info.dataset = (
            bool(self.data or self.is_users),
            self.data[0] if self.data else Dataset(),
        )
        self.recording.describe(info)

    def updated(self, optimizer: Any, gradients: list[Gradient]) -> None:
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
        """Accumulated losses may or may not have been divided, so only the model's own can tell."""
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
        if (found := run.training) and found.steps:
            if not found.network:
                yield supplied_by("the network is not certain", "describe(network, optimizer)")
            if found.loss is None and not found.losses:
                yield supplied_by("the loss is not certain", "log_step(loss)")
            if not found.epoch:
                yield supplied_by(
                    "no whole pass over a loader was seen, so there are no epochs", "log_epoch()"
                )


@dataclass
class LazySum:
    """A weighted sum of losses, worked out only when it is read, since that waits for the device."""

    losses: list[Any]
    weight: float = 1.0

    def __float__(self) -> float:
        return sum(map(mean_of, self.losses)) * self.weight


def is_trained_by(network: Any, optimizer: Any) -> bool:
    """Returns whether the network holds all that the optimizer updates."""
    updated = {id(each) for group in optimizer.param_groups for each in group["params"]}
    return updated <= set(map(id, parameters_of(network).values()))
