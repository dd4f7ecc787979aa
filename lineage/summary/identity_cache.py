"""Caching by identity, for parts of a run that hold dicts and so cannot be hashed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_MAX_ENTRIES = 1024


def cached_by_identity(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Caches a function by the identity of its first argument, and the values of the others.

    The runs of a sweep, and the saves of one training, share the same code and pipeline objects.
    """
    cache: dict[tuple[Any, ...], tuple[object, _Result]] = {}

    def cached(part: object, *rest: str) -> _Result:
        entry = cache.get((id(part), rest))
        if entry is None:
            if len(cache) >= _MAX_ENTRIES:
                cache.clear()
            # The entry holds `part`, so that no other object can get its id.
            entry = cache[id(part), rest] = part, function(part, *rest)
        return entry[1]

    return cached
