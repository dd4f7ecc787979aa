"""Following the rate of each parameter group through one call of `train`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from lineage.capture.optimizers import Group, groups_of
from lineage.run import ParameterGroup
from lineage.values import host_array


class Groups:
    """Made just before the first step."""

    def __init__(self, optimizers: tuple[Any, ...]) -> None:
        self._groups = [group for optimizer in optimizers for group in groups_of(optimizer)]
        self._next_steps = [_steps_done(group.optimizer) for group in self._groups]

    def first(self) -> tuple[ParameterGroup, ...]:
        return tuple(
            ParameterGroup(
                group.rate.at(step), group.rate.kind, None, None, group.weight_decay, group.tensors
            )
            for group, step in zip(self._groups, self._next_steps)
        )

    def last(self, known: tuple[ParameterGroup, ...]) -> tuple[float | None, tuple[ParameterGroup, ...]]:
        if not known or len(known) != len(self._groups):
            return None, known
        starts, self._next_steps = self._next_steps, [_steps_done(each.optimizer) for each in self._groups]
        groups = tuple(map(_widened, known, self._groups, starts, self._next_steps))
        return self._groups[0].rate.at(max(self._next_steps[0] - 1, 0)), groups


def _widened(known: ParameterGroup, group: Group, start: int, end: int) -> ParameterGroup:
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
    return 0 if counter is None or counter.has_init else int(host_array(counter).item())
