"""A MindSpore network, optimizer, loss and dataset, as recording asks about them."""

from __future__ import annotations

import inspect
import weakref
from dataclasses import replace
from typing import Any

import mindspore as ms

from lineage.capture.datasets import describe_dataset
from lineage.capture.networks import Parts, amp_level_of, sampled_parameters, unwrap, weights_of
from lineage.capture.optimizers import Groups, settings_of
from lineage.process.ranks import current_rank, is_connected
from lineage.recording.faults import Faults
from lineage.recording.trainee import Trainee
from lineage.redaction import redact
from lineage.run import Dataset, ParameterGroup


class ModelTrainee(Trainee):
    def __init__(self, faults: Faults, network: Any, optimizer: Any, loss: Any, dataset: Any) -> None:
        super().__init__()
        given = (
            tuple(optimizer)
            if isinstance(optimizer, (list, tuple))
            else ()
            if optimizer is None
            else (optimizer,)
        )
        parts = faults.attempt("the network", lambda: unwrap(network, given, loss))
        parts = parts or Parts(None, None, given, loss)
        self._network = None if parts.network is None else weakref.ref(parts.network)
        self._identity = [
            weakref.ref(each) for each in (parts.network, *parts.optimizers) if each is not None
        ]
        self._optimizers = parts.optimizers
        self._groups: Groups | None = None
        self._tensor_names: list[str] = []
        self.dataset, self.rows = describe_dataset(faults, dataset)
        self.facts: dict[str, Any] = {
            "network": parts.name,
            "optimizer": ", ".join(dict.fromkeys(type(each).__name__ for each in parts.optimizers)) or None,
            "loss_function": None if parts.loss is None else _name_of(parts.loss),
            "amp_level": None if parts.network is None else amp_level_of(network),
            "batch_size": self.rows.batch_size,
        }
        if parts.optimizers:
            with faults.guard("the optimizer"):
                self.facts["optimizer_settings"] = redact(settings_of(parts.optimizers[0]))
        with faults.guard("the weights"):
            self.sampled_tensors()
        with faults.guard("the context"):
            self._read_context()

    def _read_context(self) -> None:
        self.device = ms.get_context("device_target")
        mode = ms.get_auto_parallel_context("parallel_mode")
        devices = current_rank().world_size if is_connected() else 1
        if mode != "stand_alone":
            devices = max(devices, ms.get_auto_parallel_context("device_num"))
        replicas = devices if mode == "data_parallel" or devices == 1 else self.rows.shards
        if devices > 1 and self.rows.shards == 1 and mode in ("data_parallel", "stand_alone"):
            # The user has dealt out the data in a way of their own, or not at all.
            self.dataset, self.rows = (
                replace(self.dataset, size=None),
                replace(self.rows, shards=devices, size=None),
            )
            replicas = devices
        self.facts.update(
            parallel_mode=mode,
            device_num=devices,
            global_batch_size=self.rows.batch_size and self.rows.batch_size * replicas,
            execution_mode="graph" if ms.get_context("mode") == ms.GRAPH_MODE else "pynative",
            seed=ms.get_seed(),
        )

    def continues(self, earlier: Trainee) -> bool:
        if not isinstance(earlier, ModelTrainee) or len(self._identity) != len(earlier._identity):
            return False
        return all(mine() is theirs() for mine, theirs in zip(self._identity, earlier._identity))

    def weights(self) -> tuple[str, ...]:
        network = self._network and self._network()
        return () if network is None else weights_of(network)

    def sampled_tensors(self) -> list[str]:
        # A cell that wraps the network later renames its parameters.
        if (network := self._network and self._network()) is not None:
            self._tensor_names = [each.name for each in sampled_parameters(network)]
        return self._tensor_names

    def start(self) -> None:
        self._groups = Groups(self._optimizers)

    def first_rates(self) -> tuple[ParameterGroup, ...]:
        return self._groups.first() if self._groups else ()

    def last_rates(
        self, groups: tuple[ParameterGroup, ...]
    ) -> tuple[float | None, tuple[ParameterGroup, ...]]:
        return self._groups.last(groups) if self._groups else (None, groups)

    def rows_in(self, steps: int) -> int | None:
        return self.rows.in_first(steps)

    def release(self) -> None:
        self._optimizers, self._groups = (), None


def _name_of(loss: Any) -> str:
    function = getattr(loss, "func", loss)
    return function.__name__ if inspect.isroutine(function) else type(loss).__name__


def evaluated(faults: Faults, network: Any, dataset: Any) -> tuple[Dataset, tuple[str, ...]]:
    weights = (
        None
        if network is None
        else faults.attempt("the weights", lambda: weights_of(unwrap(network).network))
    )
    return describe_dataset(faults, dataset)[0], weights or ()
