"""A learning rate at any step, whether it is a constant, a list or a schedule cell."""

from __future__ import annotations

import contextlib
import copy
import functools
import weakref
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import nn

from lineage.values import host_array, mean_of, shortest_float32

_PROBES = 16
_schedules: weakref.WeakKeyDictionary[Any, Rate] = weakref.WeakKeyDictionary()


class Rate:
    """A constant, which a callback or a scheduler may still assign to."""

    kind: str | None = None

    def __init__(self, source: Any) -> None:
        self._source = source

    def at(self, step: int) -> float | None:
        # A torch-style group is a dict, whose rate a script may replace with another object.
        source = self._source["lr"] if isinstance(self._source, dict) else self._source
        return None if source is None else mean_of(source)

    def extremes(self, start: int, end: int) -> tuple[float | None, ...]:
        """The lowest and highest rate of these steps."""
        return ()


class _Table(Rate):
    kind = "list"

    def at(self, step: int) -> float | None:
        rates = host_array(self._source)
        return shortest_float32(float(rates[step])) if step < len(rates) else None

    def extremes(self, start: int, end: int) -> tuple[float | None, ...]:
        rates = host_array(self._source)[start:end]
        return (
            tuple(shortest_float32(float(rate)) for rate in (rates.min(), rates.max())) if len(rates) else ()
        )


class _Schedule(Rate):
    """Only a copy of the cell is ever called, so that one that keeps a count is not advanced."""

    def __init__(self, source: Any) -> None:
        super().__init__(copy.deepcopy(source))
        self.kind = type(source).__name__
        self._may_keep_state = any(each.size == 1 for each in source.get_parameters())
        self._evaluate: Any = None

    def at(self, step: int) -> float | None:
        if self._may_keep_state and self._evaluate:
            return None
        position = ms.Tensor([step], ms.int32)
        if self._evaluate:
            return _read_own(self._evaluate(position))
        self._evaluate = self._source
        # Optimizers compile their schedule, and some do not run otherwise. But one rank alone must not
        # compile for a model that is split over devices.
        if ms.get_auto_parallel_context("parallel_mode") in ("stand_alone", "data_parallel"):
            with contextlib.suppress(RuntimeError, TypeError, ValueError):
                compiled = _Compiled(self._source)
                rate, self._evaluate = _read_own(compiled(position)), compiled
                return rate
        return _read_own(self._source(position))

    def extremes(self, start: int, end: int) -> tuple[float | None, ...]:
        if self._may_keep_state or start >= end:
            return ()
        at: Any = functools.cache(self.at)
        return _search(at, start, end - 1, min), _search(at, start, end - 1, max)


def _read_own(result: Any) -> float:
    """Reads a tensor that we computed. `mean_of` would let its error through as the user's."""
    return mean_of(result.asnumpy() if isinstance(result, ms.Tensor) else result)


class _Compiled(nn.Cell):  # type: ignore[misc]
    def __init__(self, schedule: Any) -> None:
        super().__init__(auto_prefix=False)
        self.schedule = schedule

    @ms.jit  # type: ignore[untyped-decorator]
    def construct(self, step: Any) -> Any:
        return self.schedule(step)


def _search(at: Callable[[int], float], first: int, last: int, best: Any) -> float:
    """Probes evenly, and again around the best probe, down to single steps."""
    stride = max(1, (last - first) // _PROBES)
    step = best([*range(first, last, stride), last], key=at)
    if stride == 1:
        return at(step)
    found: float = best(at(step), _search(at, max(first, step - stride), min(last, step + stride), best))
    return found


def rate_of(source: Any) -> Rate:
    kind = type(source).__name__
    if kind == "_IteratorLearningRate":
        return _Table(source.learning_rate)
    if kind == "_ConvertToCell":
        return Rate(source.learning_rate)
    if not isinstance(source, nn.Cell):
        return Rate(source)
    if source not in _schedules:
        _schedules[source] = _Schedule(source)
    return _schedules[source]
