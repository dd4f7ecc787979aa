"""Torch-style Modules and optimizers, as recording asks about them."""

from __future__ import annotations

import math
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import mindspore as ms

from lineage.integrations import live_weights
from lineage.integrations.live_weights import parameters_of, shape_of
from lineage.integrations.mindspore.describe.layers import folded, settings_of, trimmed
from lineage.recording.faults import Faults
from lineage.recording.model_info import ModelInfo
from lineage.redaction import redact
from lineage.run import Layer, ParameterGroup
from lineage.values import plain

_DEVICES = {"cpu": "CPU", "npu": "Ascend", "cuda": "GPU"}


def network_name(network: Any) -> str:
    """Returns its class's name, or under an adapter that of the base model."""
    return type(network.get_base_model() if hasattr(type(network), "get_base_model") else network).__name__


def inner_optimizer(optimizer: Any) -> Any:
    """Returns the optimizer without accelerate's wrapper."""
    return inner_optimizer(vars(optimizer)["optimizer"]) if "optimizer" in vars(optimizer) else optimizer


class ModuleInfo(ModelInfo):
    """`networks` are by the names of their trees of layers. It keeps nothing of the user's alive."""

    def __init__(self, faults: Faults, networks: Mapping[str, Any], optimizers: Sequence[Any]) -> None:
        super().__init__()
        optimizers = list(map(inner_optimizer, optimizers))
        self._networks, self._optimizers = (
            [weakref.ref(each) for each in objects] for objects in (networks.values(), optimizers)
        )
        self.schedule: str | None = None
        """The class of the scheduler, where it is known."""
        self.is_rewound = False
        """A checkpoint has been loaded into it, so it does not go on where it last stopped."""
        self._groups: tuple[ParameterGroup, ...] = ()
        self._rate: float | None = None
        self.facts: dict[str, Any] = {
            "network": ", ".join(dict.fromkeys(map(network_name, networks.values()))) or None,
            "optimizer": ", ".join(dict.fromkeys(type(each).__name__ for each in optimizers)) or None,
            "execution_mode": "pynative",
        }
        with faults.guard("the optimizer"):
            self.facts["optimizer_settings"] = redact(_hyperparameters_of(optimizers))
        with faults.guard("the layers"):
            self._describe_layers_and_device(networks)

    def _describe_layers_and_device(self, networks: Mapping[str, Any]) -> None:
        parameters = self._parameters()
        updated = [each for group in self._param_groups() for each in group["params"]]
        trained = {id(each): each for each in updated or parameters if each.requires_grad}
        self.facts.update(
            parameters=sum(math.prod(shape_of(each)) for each in parameters) or None,
            trained_parameters=sum(math.prod(shape_of(each)) for each in trained.values()) or None,
            layers=tuple(trimmed(_layer_tree(name, each, trained)) for name, each in networks.items()),
        )
        # mindtorch places each tensor, and mindnlp 0.4 leaves that to MindSpore.
        kind = getattr(getattr(next(iter(trained.values()), None), "device", None), "type", None)
        self.device = _DEVICES.get(kind or "") or ms.get_context("device_target")

    def _parameters(self) -> list[Any]:
        named = map(parameters_of, _alive(self._networks))
        return list({id(each): each for held in named for each in held.values()}.values())

    def _param_groups(self) -> list[Any]:
        return [group for each in _alive(self._optimizers) for group in each.param_groups if group["params"]]

    def continues(self, earlier: ModelInfo) -> bool:
        if not isinstance(earlier, ModuleInfo) or self.is_rewound or earlier.is_rewound:
            return False
        mine, theirs = (_alive(each._optimizers or each._networks)[:1] for each in (self, earlier))
        return bool(mine) and mine == theirs

    def shares_network(self, earlier: ModelInfo) -> bool:
        theirs = _alive(earlier._networks) if isinstance(earlier, ModuleInfo) else []
        return not self.is_rewound and any(each in theirs for each in _alive(self._networks))

    def weights(self) -> tuple[str, ...]:
        return tuple(
            sorted({each for held in _alive(self._networks) for each in live_weights.weights_of(held)})
        )

    def digest(self) -> str | None:
        return live_weights.digest_of(self._parameters())

    def sampled_tensors(self) -> list[str]:
        return [name for each in _alive(self._networks) for name in live_weights.stored_names(each)]

    def see_rates(self) -> float | None:
        """Notes the rates of the coming update. They are plain numbers, so the device is not asked."""
        return self._note_rates(self._learning_rates())

    def _learning_rates(self) -> list[float | None]:
        return [_as_float(group.get("lr")) for group in self._param_groups()]

    def _note_rates(self, rates: list[float | None]) -> float | None:
        groups = (*self._groups, *self.first_rates()[len(self._groups) :])
        self._groups = tuple(self._with_rate_range(group, rate) for group, rate in zip(groups, rates))
        self._rate = next(iter(rates), None)
        return self._rate

    def first_rates(self) -> tuple[ParameterGroup, ...]:
        return tuple(
            ParameterGroup(
                _as_float(group.get("lr")),
                self.schedule,
                weight_decay=_as_float(group.get("weight_decay")),
                tensors=len(group["params"]),
            )
            for group in self._param_groups()
        )

    def last_rates(
        self, groups: tuple[ParameterGroup, ...]
    ) -> tuple[float | None, tuple[ParameterGroup, ...]]:
        widened = list(groups)
        for number, (known, seen) in enumerate(zip(groups, self._groups)):
            for rate in (seen.learning_rate, seen.min_learning_rate, seen.max_learning_rate):
                widened[number] = known = self._with_rate_range(known, rate)
        return self._rate, tuple(widened)

    def _with_rate_range(self, group: ParameterGroup, rate: float | None) -> ParameterGroup:
        if rate is None or (rate == group.learning_rate and not group.schedule):
            return group
        known = (rate, group.learning_rate, group.min_learning_rate, group.max_learning_rate)
        rates = [each for each in known if each is not None]
        schedule = group.schedule or "assigned"
        return replace(group, schedule=schedule, min_learning_rate=min(rates), max_learning_rate=max(rates))


class LoggedModuleInfo(ModuleInfo):
    """For a loop that logs each step after its update, when a scheduler may have set the next rate."""

    _first: tuple[ParameterGroup, ...] = ()

    def start(self) -> None:
        self._first, self._seen, self.rate_is_due = super().first_rates(), self._learning_rates(), True

    def first_rates(self) -> tuple[ParameterGroup, ...]:
        return self._first or super().first_rates()

    def see_rates(self) -> float | None:
        """Notes a learning rate once a further step has followed, so that an unused one does not count."""
        seen, self._seen = self._seen, self._learning_rates()
        return self._note_rates(seen)


def _alive(references: list[weakref.ref[Any]]) -> list[Any]:
    """Returns none once the user has let go of one."""
    objects = [each() for each in references]
    return [] if any(each is None for each in objects) else objects


def _as_float(value: Any) -> float | None:
    return float(value) if isinstance(value, (int, float)) else None


def _hyperparameters_of(optimizers: Sequence[Any]) -> dict[str, Any]:
    """Returns their defaults, but for those that the groups overrule. The second's `eps` is `eps_2`."""
    return {
        f"{name}_{number}" if number > 1 else name: plain(value)
        for number, optimizer in enumerate(optimizers, 1)
        for name, value in optimizer.defaults.items()
        if name != "lr" and any(group.get(name) == value for group in optimizer.param_groups[:1])
    }


def _layer_tree(name: str, module: Any, trained: Mapping[int, Any], parents: tuple[Any, ...] = ()) -> Layer:
    own = {key: each for key, each in module._parameters.items() if each is not None}
    parents = (*parents, module)
    children = {key: each for key, each in module._modules.items() if each not in (None, *parents)}
    return Layer(
        name,
        type(module).__name__,
        shapes={key: shape_of(each) for key, each in own.items()},
        frozen=tuple(key for key, each in own.items() if id(each) not in trained),
        settings=settings_of(module),
        children=folded([_layer_tree(key, each, trained, parents) for key, each in children.items()]),
    )
