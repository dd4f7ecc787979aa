"""A learning rate at any step, whether it is a constant, a list or a schedule cell."""

from __future__ import annotations

import copy
import functools
import inspect
import re
import time
import weakref
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.common.parameter import Parameter  # mindone's Trainer overwrites `mindspore.Parameter`.

from lineage.integrations.mindspore.describe.networks import is_builtin
from lineage.integrations.mindspore.describe.pipeline import kind_of
from lineage.values import host_array, mean_of, shortest_float32

_PROBES = 16
_BLOCK_STEPS = 1 << 16
_FREE_SEARCHES = 8
_SEARCH_PAUSE_SECONDS = 600.0
_COLLECTIVE = re.compile(r"(?i)all_?(reduce|gather|to_?all)\w*|reduce_?scatter\w*|broadcast|barrier")
_WAYS_TO_THE_RATE = ("get_lr", "learning_rate", "super", "construct")
_schedules: weakref.WeakKeyDictionary[Any, Rate] = weakref.WeakKeyDictionary()


class Rate:
    """A constant, which a callback or a scheduler may still assign to."""

    kind: str | None = None

    def __init__(self, source: Any) -> None:
        self._source = source
        self.latest: float | None = None
        """As `see` last found it."""
        self._seen: tuple[float, ...] = ()

    @property
    def has_scheduler(self) -> bool:
        return isinstance(self._source, dict) and "initial_lr" in self._source

    def at(self, step: int) -> float | None:
        # A torch-style group is a dict, whose rate a script may replace with another object.
        source = self._source["lr"] if isinstance(self._source, dict) else self._source
        return None if source is None or getattr(source, "has_init", False) else mean_of(source)

    @property
    def has_changed(self) -> bool:
        return self.at(0) != self.latest

    def see(self) -> bool:
        """Notes the rate as one that a step used. Returns whether it has changed."""
        before, self.latest = self.latest, self.at(0)
        if self.latest is not None:
            self._seen = min((*self._seen, self.latest)), max((*self._seen, self.latest))
        return before != self.latest

    def extremes(self, start: int, end: int) -> tuple[float | None, ...]:
        """Returns the lowest and highest rate of these steps."""
        return self._seen


class _RateList(Rate):
    kind = "list"

    def at(self, step: int) -> float | None:
        rates = host_array(self._source)
        return shortest_float32(float(rates[step])) if step < len(rates) else None

    def extremes(self, start: int, end: int) -> tuple[float | None, ...]:
        rates = host_array(self._source)[start:end]
        return (
            tuple(shortest_float32(float(rate)) for rate in (rates.min(), rates.max())) if len(rates) else ()
        )


class _UserSchedule(Rate):
    """A user's cell, which may branch on the step. Each call takes milliseconds, so there are few."""

    def __init__(self, source: Any) -> None:
        super().__init__(_eager_copy(source))
        self.kind = type(source).__name__
        self._may_keep_state = any(
            isinstance(each, Parameter) and each.size == 1 for each in _objects_in(source)
        )
        self._known: dict[int, float] = {}
        self._searches, self._searched_at = 0, 0.0

    def at(self, step: int) -> float | None:
        if step not in self._known:
            if self._source is None or (self._may_keep_state and self._known):
                return None
            if len(self._known) > _BLOCK_STEPS:
                self._known.clear()
            self._known[step] = mean_of(self._evaluate_at([step]))
        return self._known[step]

    def _evaluate_at(self, steps: Any) -> Any:
        result = self._source(ms.Tensor(np.array(steps, np.int32)))
        # Not through `host_array`, which would let an error of our call through as the user's.
        return result.asnumpy() if isinstance(result, ms.Tensor) else result

    def extremes(self, start: int, end: int) -> tuple[float | None, ...]:
        if self._source is None or self._may_keep_state or start >= end:
            return ()
        at: Any = self.at
        # The first two are known from the last reading.
        rates = [
            at(step) for step in sorted({max(each, 0) for each in (start - 2, start - 1, end - 2, end - 1)})
        ]
        is_monotonic = rates in (sorted(rates), sorted(rates, reverse=True))
        # A schedule with short cycles turns between any two readings, and would be searched at each.
        may_search = self._searches < _FREE_SEARCHES
        may_search = may_search or time.monotonic() - self._searched_at > _SEARCH_PAUSE_SECONDS
        if may_search and (self._searches < 2 or not is_monotonic):
            self._searches, self._searched_at = self._searches + 1, time.monotonic()
            return _search_extreme_rate(at, start, end - 1, min), _search_extreme_rate(
                at, start, end - 1, max
            )
        return (at(end - 1),)


class _BuiltinSchedule(_UserSchedule):
    """MindSpore's own work on arrays, so one call gives the rates of many steps."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self._block = functools.lru_cache(maxsize=2)(self._block_of_rates)

    def _block_of_rates(self, first: int) -> Any:
        return self._evaluate_at(np.arange(first, first + _BLOCK_STEPS))

    def at(self, step: int) -> float | None:
        return self.extremes(step, step + 1)[0]

    def extremes(self, start: int, end: int) -> tuple[float | None, ...]:
        firsts = range(start - start % _BLOCK_STEPS, end, _BLOCK_STEPS) if start < end else ()
        blocks = (self._block(first)[max(start - first, 0) : end - first] for first in firsts)
        return tuple(shortest_float32(float(rate)) for each in blocks for rate in (each.min(), each.max()))


def _eager_copy(schedule: Any) -> Any:
    """Returns a copy that runs as plain Python, or None if no copy is safe to call.

    Calling a cell compiles it, and with `parameter_broadcast` that is a collective which the other ranks
    never join. Calling the user's own cell would also advance any count that it keeps.
    """
    if not all(map(_is_safe_to_call, _objects_in(schedule))):
        return None
    copied = copy.deepcopy(schedule)
    for cell in _objects_in(copied):
        if isinstance(cell, nn.Cell):
            object.__setattr__(cell, "__class__", _eager_class(cell.__class__))
    return copied


def _objects_in(schedule: Any) -> list[Any]:
    """Returns the cell and all that it holds, also in lists and dicts, which MindSpore skips."""
    waiting, found = [schedule], {}
    while waiting:
        if id(each := waiting.pop()) in found:
            continue
        found[id(each)] = each
        if isinstance(each, nn.Cell):
            waiting += vars(each).values()
        elif isinstance(each, (dict, list, tuple)):
            waiting += each.values() if isinstance(each, dict) else each
    return list(found.values())


def _is_safe_to_call(held: Any) -> bool:
    """Returns whether the copy can use it without communicating, and without running an initializer."""
    if isinstance(held, nn.Cell):
        names = (name for each in _user_methods(type(held)).values() for name in each.__code__.co_names)
        return not any(map(_COLLECTIVE.fullmatch, names))
    if isinstance(held, ms.Tensor):
        return not held.has_init
    return not type(held).__module__.endswith(".comm_ops")


def _user_methods(kind: type) -> dict[str, Any]:
    """Returns the methods that the user wrote, without their `jit`."""
    own = (base for base in reversed(kind.__mro__) if not is_builtin(base))
    members = {name: each for base in own for name, each in vars(base).items() if not name.startswith("__")}
    bare = {name: inspect.unwrap(each) for name, each in members.items() if inspect.isfunction(each)}
    return {name: each for name, each in bare.items() if inspect.isfunction(each)}


@functools.lru_cache(maxsize=64)
def _eager_class(kind: type) -> type:
    """Returns a subclass whose call is its `construct`, and whose methods are without their `jit`."""
    members = _user_methods(kind)
    members["__call__"] = lambda self, *args, **kwargs: self.construct(*args, **kwargs)
    return type(kind.__name__, (kind,), members)


def _search_extreme_rate(at: Callable[[int], float], first: int, last: int, best: Any) -> float:
    """Probes evenly, and again around the best probe, down to single steps."""
    stride = max(1, (last - first) // _PROBES)
    step = best([*range(first, last, stride), last], key=at)
    if stride == 1:
        return at(step)
    found: float = best(
        at(step), _search_extreme_rate(at, max(first, step - stride), min(last, step + stride), best)
    )
    return found


def uses_its_rate(optimizer: Any) -> bool:
    """Returns False for a user's optimizer whose code never asks for the rate that its base class holds."""
    if kind_of(optimizer) != "Optimizer":
        return True
    names = {name for each in _user_methods(type(optimizer)).values() for name in each.__code__.co_names}
    return not names.isdisjoint(_WAYS_TO_THE_RATE)


def rate_of(source: Any) -> Rate:
    """Returns the `Rate` for what an optimizer holds: a constant, a list or a schedule cell."""
    kind = type(source).__name__
    if kind == "_IteratorLearningRate":
        return _RateList(source.learning_rate)
    if kind == "_ConvertToCell":
        return Rate(source.learning_rate)
    if not isinstance(source, nn.Cell):
        return Rate(source)
    if source not in _schedules:
        is_elementwise = type(source).__module__ == "mindspore.nn.learning_rate_schedule"
        _schedules[source] = (_BuiltinSchedule if is_elementwise else _UserSchedule)(source)
    return _schedules[source]
