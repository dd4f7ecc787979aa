"""An optimizer's settings, and the learning rate of each parameter group through a training."""

from __future__ import annotations

import inspect
import itertools
import re
import time
from dataclasses import dataclass, replace
from typing import Any

from mindspore import Tensor, nn

from lineage.integrations.mindspore.describe.learning_rates import Rate, rate_of, uses_its_rate
from lineage.integrations.mindspore.describe.networks import is_optimizer
from lineage.run import ParameterGroup
from lineage.values import host_array, plain

_NO_SETTINGS = ("self", "lr", "learning_rate", "params", "parameters", "optimizer")
_LOOKS_AFTER_A_CHANGE = 3
_SECONDS_OF_FOLLOWING = 60
_GROUP_NUMBER = re.compile(r"learning_rate_group_([0-9]+)$")


@dataclass(frozen=True)
class Group:
    optimizer: Any
    rate: Rate
    weight_decay: float | None
    tensors: int


def settings_of_all(optimizers: tuple[Any, ...]) -> dict[str, Any]:
    """Returns the optimizers' hyperparameters. The second one's `beta1` is `beta1_2`."""
    return {
        f"{name}_{number}" if number > 1 else name: value
        for number, optimizer in enumerate(optimizers, 1)
        for name, value in _hyperparameters_of(optimizer).items()
    }


def _hyperparameters_of(optimizer: Any) -> dict[str, Any]:
    given = dict(
        getattr(optimizer, "defaults", None)
        or getattr(optimizer, "init_args", None)
        or _hyperparameters_in_attributes(optimizer)
    )
    given.update(given.pop("kwargs", {}))
    settings = {
        name: type(value).__name__ if isinstance(value, nn.Cell) else plain(value)
        for name, value in given.items()
        if name not in _NO_SETTINGS
    }
    inner = _inner_optimizer(optimizer)
    return settings if inner is None else {**_hyperparameters_of(inner), **settings}


def _hyperparameters_in_attributes(optimizer: Any) -> dict[str, Any]:
    """Returns the attributes that are named like the arguments, for a class that does not keep those."""
    names = [
        name for name in inspect.signature(type(optimizer).__init__).parameters if name not in _NO_SETTINGS
    ]
    values = {name: _as_scalar(getattr(optimizer, name, None)) for name in names}
    if "weight_decay" in values:
        values["weight_decay"] = (
            None if optimizer.is_group else _unscaled_weight_decay(optimizer, optimizer.weight_decay)
        )
    return {name: value for name, value in values.items() if value is not None}


def _as_scalar(value: Any) -> Any:
    if isinstance(value, Tensor) and value.size == 1:
        value = plain(value)
        return value[0] if isinstance(value, list) else value
    return value if isinstance(value, (int, float)) else None


def _unscaled_weight_decay(optimizer: Any, held: Any) -> float | None:
    """Returns the weight decay as it was given. MindSpore keeps it multiplied by the loss scale."""
    value = _as_scalar(held)
    return None if value is None else value / optimizer.loss_scale


def _inner_optimizer(optimizer: Any) -> Any:
    """Returns the optimizer that does the work inside one such as LARS."""
    return next(filter(is_optimizer, optimizer.cells()), None)


def groups_of(optimizer: Any) -> list[Group]:
    """Returns an optimizer's parameter groups, in the order in which the user gave them."""
    if (inner := _inner_optimizer(optimizer)) is not None:
        return groups_of(inner)
    if hasattr(optimizer, "param_groups"):
        return [
            Group(optimizer, rate_of(group), _as_float(group.get("weight_decay")), len(group["params"]))
            for group in optimizer.param_groups
        ]
    sources = optimizer.learning_rate if optimizer.is_group_lr else itertools.repeat(optimizer.learning_rate)
    # AdaFactor can derive its rate from the step, and then holds a 0.
    if getattr(optimizer, "relative_step", False) or not uses_its_rate(optimizer):
        sources = itertools.repeat(None)
    source_of = dict(zip(map(id, optimizer.parameters), sources))
    return [
        Group(optimizer, rate_of(source_of[id(parameters[0])]), _as_float(decay), len(parameters))
        for parameters, decay in _groups_as_given(optimizer)
        or _groups_by_rate_and_decay(optimizer, source_of)
    ]


def _groups_as_given(optimizer: Any) -> list[tuple[list[Any], Any]]:
    """Returns the parameters and weight decay of each group, if the optimizer has kept the user's list."""
    given = getattr(optimizer, "init_params", {}).get("params")
    default = getattr(optimizer, "init_args", {}).get("weight_decay")
    if not optimizer.is_group or not isinstance(given, (list, tuple)):
        return []
    return [(list(each["params"]), each.get("weight_decay", default)) for each in given if each.get("params")]


def _groups_by_rate_and_decay(optimizer: Any, source_of: dict[int, Any]) -> list[tuple[list[Any], Any]]:
    """Rebuilds the groups from each parameter's learning rate and weight decay."""
    if not optimizer.is_group:
        given = getattr(optimizer, "init_args", None) or _hyperparameters_in_attributes(optimizer)
        return [(optimizer.parameters, given.get("weight_decay"))]
    groups: dict[tuple[int, Any], list[Any]] = {}
    for parameter, decay in zip(optimizer.parameters, optimizer.group_weight_decay):
        groups.setdefault(
            (id(source_of[id(parameter)]), _unscaled_weight_decay(optimizer, decay)), []
        ).append(parameter)
    found = [(parameters, decay) for (_, decay), parameters in groups.items()]
    if optimizer.is_group_params_ordered:
        found.sort(key=lambda group: _group_order(source_of[id(group[0][0])]))
    return found


def _group_order(source: Any) -> float:
    """Returns a group's place from the name of its learning rate, since `order_params` hides it."""
    number = _GROUP_NUMBER.search(getattr(getattr(source, "learning_rate", source), "name", ""))
    return int(number[1]) if number else 0.5


def _as_float(value: Any) -> float | None:
    return float(value) if isinstance(value, (int, float)) else None


class Groups:
    """The parameter groups of a training's optimizers. Make it just before the first step."""

    def __init__(self, optimizers: tuple[Any, ...]) -> None:
        self._groups = [group for optimizer in optimizers for group in groups_of(optimizer)]
        self._next_steps = [_schedule_position(group.optimizer) for group in self._groups]
        self._first = tuple(
            ParameterGroup(
                group.rate.at(step), group.rate.kind, None, None, group.weight_decay, group.tensors
            )
            for group, step in zip(self._groups, self._next_steps)
        )
        self._assignable = [group.rate for group in self._groups if group.rate.kind is None]
        self._looks_left = _LOOKS_AFTER_A_CHANGE
        self._follows_until = time.monotonic() + _SECONDS_OF_FOLLOWING

    @property
    def is_due(self) -> bool:
        """Whether `see` should run at the next step. Reading a rate waits for the device, so few steps do."""
        return bool(self._looks_left and self._assignable)

    def see(self) -> float | None:
        """Notes the rates that a script can assign to, while they are a step's. Returns the first group's."""
        looks_left, self._looks_left = self._looks_left, 0  # A fault is not repeated at every step.
        changes = [rate.see() for rate in self._assignable]
        is_followed = any(changes) and time.monotonic() < self._follows_until
        self._looks_left = _LOOKS_AFTER_A_CHANGE if is_followed else max(looks_left - 1, 0)
        return self._groups[0].rate.latest if self._groups else None

    def first(self) -> tuple[ParameterGroup, ...]:
        """Returns the groups with their first learning rates. After a step, a scheduler's own is kept."""
        return tuple(
            known if group.rate.has_scheduler else replace(known, learning_rate=group.rate.at(step))
            for known, group, step in zip(self._first, self._groups, self._next_steps)
        )

    def last(self, known: tuple[ParameterGroup, ...]) -> tuple[float | None, tuple[ParameterGroup, ...]]:
        if not known or len(known) > len(self._groups):
            return None, known
        known = (*known, *self._first[len(known) :])  # Of an optimizer that has joined the training.
        starts = self._next_steps
        self._next_steps = [_schedule_position(each.optimizer) for each in self._groups]
        if time.monotonic() < self._follows_until or any(rate.has_changed for rate in self._assignable):
            self._looks_left = max(self._looks_left, 1)
        groups = tuple(map(_with_rate_range, known, self._groups, starts, self._next_steps))
        first = self._groups[0].rate
        rate = first.at(max(self._next_steps[0] - 1, 0))
        if groups[0].schedule == "assigned" and rate != first.latest:
            return None, groups  # It has changed since it was seen, maybe after the last step.
        return rate, groups


def _with_rate_range(known: ParameterGroup, group: Group, start: int, end: int) -> ParameterGroup:
    """Extends a group's lowest and highest learning rate by those of the steps from `start` to `end`."""
    rates = [*group.rate.extremes(start, end), known.min_learning_rate, known.max_learning_rate]
    seen = [rate for rate in rates if rate is not None]
    if group.rate.kind is None:
        if {*seen, group.rate.at(end)} == {known.learning_rate}:
            return known
        known = replace(known, schedule="assigned")
        seen += [known.learning_rate] if seen and known.learning_rate is not None else []
        if len(set(seen)) == 1:  # It has changed unseen, and any step may have used the new one.
            seen = []
    return replace(
        known, min_learning_rate=min(seen, default=None), max_learning_rate=max(seen, default=None)
    )


def _schedule_position(optimizer: Any) -> int:
    """Returns the step that the learning rate's schedule is at, which is 0 for a constant."""
    return (getattr(optimizer, "dynamic_lr", False) and updates_of(optimizer)) or 0


def updates_of(optimizer: Any) -> int | None:
    """Returns the optimizer's step count, which a checkpoint restores and an overflow does not advance."""
    if (inner := _inner_optimizer(optimizer)) is not None:
        return updates_of(inner)
    counters = (getattr(optimizer, name, None) for name in ("global_step", "state_step"))
    counter = next((each for each in counters if isinstance(each, Tensor) and each.size == 1), None)
    return None if counter is None else 0 if counter.has_init else int(host_array(counter).item())
