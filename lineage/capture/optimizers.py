"""An optimizer's settings, and the rate and weight decay of each of its parameter groups."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any

from mindspore import Tensor, nn

from lineage.capture.rates import Rate, rate_of
from lineage.run import ParameterGroup
from lineage.values import plain

_IN_THE_GROUPS = ("lr", "learning_rate", "params")


def settings_of(optimizer: Any) -> dict[str, Any]:
    given = dict(getattr(optimizer, "defaults", None) or getattr(optimizer, "init_args", None) or {})
    given.update(given.pop("kwargs", {}))
    return {
        name: type(value).__name__ if isinstance(value, nn.Cell) else plain(value)
        for name, value in given.items()
        if name not in _IN_THE_GROUPS
    }


@dataclass(frozen=True)
class _Group:
    optimizer: Any
    rate: Rate
    weight_decay: Any
    tensors: int


class Groups:
    def __init__(self, optimizers: tuple[Any, ...]) -> None:
        self._groups = [group for optimizer in optimizers for group in _groups_of(optimizer)]
        self._next_steps = [_steps_done(group.optimizer) for group in self._groups]

    def first(self) -> tuple[ParameterGroup, ...]:
        return tuple(
            ParameterGroup(
                learning_rate=group.rate.at(step),
                schedule=group.rate.kind,
                weight_decay=float(group.weight_decay)
                if isinstance(group.weight_decay, (int, float))
                else None,
                tensors=group.tensors,
            )
            for group, step in zip(self._groups, self._next_steps)
        )

    def last(self, known: tuple[ParameterGroup, ...]) -> tuple[float | None, tuple[ParameterGroup, ...]]:
        if not known or len(known) != len(self._groups):
            return None, known
        starts, self._next_steps = self._next_steps, [_steps_done(each.optimizer) for each in self._groups]
        groups = tuple(map(_widened, known, self._groups, starts, self._next_steps))
        return self._groups[0].rate.at(max(self._next_steps[0] - 1, 0)), groups


def _widened(known: ParameterGroup, group: _Group, start: int, end: int) -> ParameterGroup:
    if group.rate.kind is None:
        # We see such a rate only now and then, so its range is not known.
        return known if group.rate.at(end) == known.learning_rate else replace(known, schedule="assigned")
    rates = [*group.rate.extremes(start, end), known.min_learning_rate, known.max_learning_rate]
    seen = [rate for rate in rates if rate is not None]
    return replace(
        known, min_learning_rate=min(seen, default=None), max_learning_rate=max(seen, default=None)
    )


def _steps_done(optimizer: Any) -> int:
    """The optimizer's own count, which a checkpoint restores and an overflow does not advance."""
    counter = getattr(optimizer, "global_step", None) if getattr(optimizer, "dynamic_lr", False) else None
    return 0 if counter is None or counter.has_init else int(counter.asnumpy().item())


def _groups_of(optimizer: Any) -> list[_Group]:
    if hasattr(optimizer, "param_groups"):
        return [
            _Group(optimizer, rate_of(group["lr"]), group.get("weight_decay"), len(group["params"]))
            for group in optimizer.param_groups
        ]
    parameters = optimizer.parameters
    rates = optimizer.learning_rate if optimizer.is_group_lr else itertools.repeat(optimizer.learning_rate)
    rate_by_parameter = dict(zip(map(id, parameters), rates))
    default = getattr(optimizer, "init_args", {}).get("weight_decay")
    return [
        _Group(
            optimizer,
            rate_of(rate_by_parameter[id(group["params"][0])]),
            group.get("weight_decay", default),
            len(group["params"]),
        )
        for group in _given_groups(optimizer, rate_by_parameter)
    ]


def _given_groups(optimizer: Any, rate_by_parameter: dict[int, Any]) -> list[dict[str, Any]]:
    """As the user gave them, where the optimizer's class kept that, and else told apart by their rates."""
    given = getattr(optimizer, "init_params", {}).get("params")
    if optimizer.is_group and isinstance(given, (list, tuple)):
        return [{**group, "params": list(group["params"])} for group in given if group.get("params")]
    by_rate: dict[int, list[Tensor]] = {}
    for parameter in optimizer.parameters:
        by_rate.setdefault(id(rate_by_parameter[id(parameter)]), []).append(parameter)
    return [{"params": parameters} for parameters in by_rate.values()]
