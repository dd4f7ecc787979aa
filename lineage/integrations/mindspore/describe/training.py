"""A MindSpore network, optimizer, loss and dataset, as recording asks about them."""

from __future__ import annotations

import inspect
import itertools
import weakref
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import mindspore as ms

from lineage.integrations.mindspore.describe.context import Parallelism, current_seeds, parallelism_of
from lineage.integrations.mindspore.describe.datasets import describe_dataset
from lineage.integrations.mindspore.describe.layers import layers_of
from lineage.integrations.mindspore.describe.networks import (
    Parts,
    amp_level_of,
    class_name,
    trained_by,
    unwrap,
)
from lineage.integrations.mindspore.describe.optimizers import Groups, settings_of_all, updates_of
from lineage.integrations.mindspore.describe.parameters import (
    all_parameters,
    count_values,
    digest_of,
    sampled_parameters,
    weights_of,
)
from lineage.recording.faults import Faults
from lineage.recording.model_info import ModelInfo
from lineage.redaction import redact
from lineage.run import Dataset, ParameterGroup

_SLICES = "this device holds only a part of the weights, so only those in checkpoints are recorded"
_numbers = itertools.count()


class CellInfo(ModelInfo):
    """`network` may be a dict of networks. `optimizer` and `loss` may be lists or dicts.

    `were_trained` has the ids of parameters that count as trained even if frozen now, as a critic may be.
    """

    def __init__(
        self,
        faults: Faults,
        network: Any,
        optimizer: Any,
        loss: Any,
        dataset: Any,
        were_trained: Collection[int] = (),
    ) -> None:
        super().__init__()
        self._were_trained = were_trained
        self._faults = faults
        self._number = next(_numbers)
        given, losses = _as_list(optimizer), _as_list(loss)
        parts = _unwrap_networks(faults, network, given, losses[0] if losses else None)
        self._optimizers = _distinct([*given, *(each for part in parts.values() for each in part.optimizers)])
        self._optimizer_refs = list(map(weakref.ref, self._optimizers))
        self._network_refs = {key: weakref.ref(part.network) for key, part in parts.items()}
        self._names = [part.name for part in parts.values()]
        losses = losses or [part.loss for part in parts.values() if part.loss is not None]
        self._loss_names = list(map(_loss_name, losses))
        self._groups: Groups | None = None
        self._tensor_names: list[str] = []
        self._counts: list[int] = []
        self._parallelism = Parallelism()
        self.rate_is_due = False
        self.dataset, self.rows = describe_dataset(faults, dataset)
        self._dataset_vars = getattr(dataset, "__dict__", {})
        self.facts: dict[str, Any] = {"amp_level": None, "batch_size": self.rows.batch_size}
        self._describe_networks_and_optimizers()
        with faults.guard("the context"):
            wrapped = [cell for key, cell in _networks_by_name(network).items() if key in parts]
            self.facts["amp_level"] = next(filter(None, map(amp_level_of, wrapped)), None)
            self._parallelism = parallelism_of(wrapped)
            self._describe_devices_and_mode()
        with faults.guard("the seeds"):
            self.facts.update(seed=ms.get_seed(), seeds=current_seeds())
        self.knows_loss = self._parallelism.stages == 1

    def _describe_networks_and_optimizers(self) -> None:
        self.facts.update(
            network=_join_names(self._names),
            optimizer=_join_names(type(each).__name__ for each in self._optimizers),
            loss_function=_join_names(self._loss_names),
        )
        if self._optimizers:
            with self._faults.guard("the optimizer"):
                self.facts["optimizer_settings"] = redact(settings_of_all(self._optimizers))
        if networks := self._networks():
            with self._faults.guard("the layers"):
                parameters = all_parameters(networks.values())
                is_trained = trained_by(self._optimizers, parameters, self._were_trained)
                trained = count_values(filter(is_trained, parameters))
                self.facts.update(
                    parameters=count_values(parameters),
                    # An optimizer that holds none of them updates them in a way that we cannot follow.
                    trained_parameters=trained or (None if self._optimizers else 0),
                    layers=tuple(layers_of(key, each, is_trained) for key, each in networks.items()),
                )
        with self._faults.guard("the weights"):
            self.sampled_tensors()

    def _describe_devices_and_mode(self) -> None:
        self.device = ms.get_context("device_target")
        mode, devices = self._parallelism.mode, self._parallelism.devices
        replicas = devices if mode == "data_parallel" or devices == 1 else self.rows.shards
        if devices > 1 and self.rows.shards == 1 and mode in ("data_parallel", "stand_alone"):
            # The user has dealt out the data in a way of their own, or not at all.
            self.dataset = replace(self.dataset, size=None)
            self.rows = replace(self.rows, shards=devices, size=None)
            replicas = devices
        self.facts.update(
            parallel_mode=mode,
            device_num=devices,
            global_batch_size=self.rows.batch_size and self.rows.batch_size * replicas,
            execution_mode="graph" if ms.get_context("mode") == ms.GRAPH_MODE else "pynative",
        )
        if self._parallelism.splits_weights:
            self._faults.warn_once("slices", _SLICES)

    def _networks(self) -> dict[str, Any]:
        """Returns the networks by name, or none once one of them has been freed."""
        networks = {key: each() for key, each in self._network_refs.items()}
        return {} if any(each is None for each in networks.values()) else networks

    def _network_and_optimizer_ids(self) -> set[int]:
        return {id(each()) for each in (*self._network_refs.values(), *self._optimizer_refs)}

    def continues(self, earlier: ModelInfo) -> bool:
        if not isinstance(earlier, CellInfo):
            return False
        mine, theirs = self._network_and_optimizer_ids(), earlier._network_and_optimizer_ids()
        is_one_of_several = len(earlier._network_refs) > 1 and bool(self._network_refs) and mine <= theirs
        return mine == theirs or is_one_of_several

    def shares_network(self, earlier: ModelInfo) -> bool:
        theirs = earlier._networks().values() if isinstance(earlier, CellInfo) else ()
        return not set(map(id, theirs)).isdisjoint(map(id, self._networks().values()))

    def absorb(self, earlier: ModelInfo) -> None:
        """Makes it stand for the earlier one's networks and optimizers too, as for Models that take turns."""
        if (
            not isinstance(earlier, CellInfo)
            or self._network_and_optimizer_ids() == earlier._network_and_optimizer_ids()
        ):
            return
        # Losses and parameter groups are in the order in which the Models first trained.
        first, second = sorted((earlier, self), key=lambda each: each._number)
        self._number = first._number
        networks: dict[str, Any] = {}
        for key, network in (*first._networks().items(), *second._networks().items()):
            if not any(network is each for each in networks.values()):
                key = key or class_name(network)
                networks[f"{key}_{len(networks) + 1}" if key in networks else key] = network
        if len(networks) == 1:
            networks = self._networks() or networks
        self._network_refs = {key: weakref.ref(each) for key, each in networks.items()}
        self._optimizers = _distinct([each() for each in (*first._optimizer_refs, *second._optimizer_refs)])
        self._optimizer_refs = list(map(weakref.ref, self._optimizers))
        self._names = list(dict.fromkeys([*first._names, *second._names]))
        self._loss_names = list(dict.fromkeys([*first._loss_names, *second._loss_names]))
        self._describe_networks_and_optimizers()

    def weights(self) -> tuple[str, ...]:
        return () if self._parallelism.splits_weights else weights_of(self._networks().values())

    def digest(self) -> str | None:
        return None if self._parallelism.splits_weights else digest_of(self._networks().values())

    def sampled_tensors(self) -> list[str]:
        # A cell that wraps the network later renames its parameters.
        if networks := self._networks():
            sample = {id(each): each.name for each in sampled_parameters(networks.values())}
            # `save_pretrained` writes them under their paths in the network, without a wrapper's prefix.
            paths = (pair for each in networks.values() for pair in each.parameters_and_names())
            self._tensor_names = sorted({*sample.values(), *(path for path, it in paths if id(it) in sample)})
        return self._tensor_names

    def start(self) -> None:
        self._groups = Groups(self._optimizers)
        self.rate_is_due = self._groups.is_due
        self._counts = [updates_of(each) or 0 for each in self._optimizers]

    def first_rates(self) -> tuple[ParameterGroup, ...]:
        return self._groups.first() if self._groups else ()

    def see_rates(self) -> float | None:
        rate = self._groups.see() if self._groups else None
        self.rate_is_due = bool(self._groups and self._groups.is_due)
        return rate

    def last_rates(
        self, groups: tuple[ParameterGroup, ...]
    ) -> tuple[float | None, tuple[ParameterGroup, ...]]:
        if not self._groups:
            return None, groups
        rates = self._groups.last(groups)
        self.rate_is_due = self._groups.is_due
        return rates

    def sinks(self) -> bool:
        return "__transfer_dataset__" in self._dataset_vars

    def new_updates(self) -> int:
        before, self._counts = self._counts, [updates_of(each) or 0 for each in self._optimizers]
        return max([0, *(now - then for now, then in zip(self._counts, before))])

    def rows_in(self, steps: int) -> int | None:
        return self.rows.in_first(steps)

    def without_batch_size(self) -> dict[str, None]:
        """Forgets the pipeline's batch size, which is not the network's. Returns the fields to unset."""
        self.rows = replace(self.rows, batch_size=None)
        unset = {"batch_size": None, "global_batch_size": None}
        self.facts.update(unset)
        return unset

    def release(self) -> None:
        self._optimizers, self._groups, self._dataset_vars, self.rate_is_due = (), None, {}, False


def evaluated(faults: Faults, network: Any, dataset: Any) -> tuple[Dataset, tuple[str, ...]]:
    """Returns the data that this process evaluated, and a sample of the weights."""
    weights: tuple[str, ...] = ()
    if network is not None:
        with faults.guard("the weights"):
            wrapped = _networks_by_name(network).values()
            networks = [unwrap(each).network for each in wrapped]
            weights = () if parallelism_of(wrapped).splits_weights else weights_of(networks)
    described, rows = describe_dataset(faults, dataset)
    return replace(described, size=rows.in_shard if rows.size else described.size), weights


def _networks_by_name(network: Any) -> dict[str, Any]:
    if isinstance(network, (list, tuple)):
        network = dict(enumerate(network))
    return (
        {str(key): each for key, each in network.items()} if isinstance(network, Mapping) else {"": network}
    )


def _unwrap_networks(faults: Faults, network: Any, optimizers: list[Any], loss: Any) -> dict[str, Parts]:
    found = {}
    for key, cell in _networks_by_name(network).items():
        with faults.guard("the network"):
            found[key] = unwrap(cell, tuple(optimizers), loss)
    return found


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        return list(given.values())
    return list(given) if isinstance(given, (list, tuple)) else [] if given is None else [given]


def _distinct(objects: list[Any]) -> tuple[Any, ...]:
    return tuple({id(each): each for each in objects if each is not None}.values())


def _join_names(names: Iterable[str | None]) -> str | None:
    """Joins the distinct names with commas. Returns None if any of them is not known."""
    distinct = dict.fromkeys(names)
    return None if None in distinct else ", ".join(map(str, distinct)) or None


def _loss_name(loss: Any) -> str:
    function = getattr(loss, "func", loss)
    return function.__name__ if inspect.isroutine(function) else type(loss).__name__
