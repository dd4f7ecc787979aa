"""The user's own curves. Values are read later, in bulk, since reading makes the host wait for the device."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from lineage.errors import LineageError
from lineage.recording.faults import Faults
from lineage.recording.writer import Writer
from lineage.values import mean_of, plain

_ALL_KEPT = 10_000
_MAX_UNREAD = 1000
_MAX_NAMES = 1000


def is_kept(number: int) -> bool:
    """Returns whether a curve keeps its nth point: all to 10,000, every second to 20,000, and so on."""
    return not number % (1 << ((number - 1) // _ALL_KEPT).bit_length())


class Scalars:
    def __init__(self, faults: Faults, writer: Writer) -> None:
        self._faults, self._writer = faults, writer
        self._counts: dict[Any, int] = {}
        self._unread: list[tuple[int, float, Any, Any]] = []
        self._last_skipped: dict[Any, tuple[int, float, Any, Any]] = {}
        self._plotted: set[str] = set()
        self._taken: set[str] = set()

    def make_way_for(self, tags: Iterable[str]) -> None:
        """Reserves curve names for the run. A user's scalar of such a name becomes `scalars.NAME`."""
        self._taken.update(tags)
        if clashing := self._plotted & self._taken:
            self._plotted -= clashing
            with self._faults.guard("the scalars"):
                for tag, series in self._writer.take_curves().items():
                    self._writer.plot_series(self._curve_name(tag) if tag in clashing else tag, series)

    def _curve_name(self, name: str) -> str:
        return f"scalars.{name}" if name in self._taken or name.startswith("system.") else name

    def add(self, step: int, values: Mapping[Any, Any]) -> bool:
        """Keeps the values unread. Returns whether so many have gathered that they should be read."""
        now, counts = time.time(), self._counts
        for name, value in values.items():
            if type(value) is not float:
                if isinstance(value, Mapping):
                    self.add(step, {f"{name}.{key}": member for key, member in value.items()})
                    continue
                value = _copy_if_mutable(value)
            count = counts.get(name, 0) + 1
            if count == 1 and len(counts) >= _MAX_NAMES:
                raise LineageError(f"a run keeps {_MAX_NAMES} curves, and {name!r} is one more")
            counts[name] = count
            at = step or count - 1  # A loop may log scalars and no steps.
            if count <= _ALL_KEPT or is_kept(count):
                self._unread.append((at, now, name, value))
                self._last_skipped.pop(name, None)
            else:
                self._last_skipped[name] = at, now, name, value
        return len(self._unread) > _MAX_UNREAD

    def move(self, to: Callable[[int], int]) -> None:
        """Corrects the steps of the points that are not yet read."""
        self._unread = [(to(each[0]), *each[1:]) for each in self._unread]
        self._last_skipped = {key: (to(each[0]), *each[1:]) for key, each in self._last_skipped.items()}

    def read(self, *, to_the_end: bool = False) -> None:
        unread, self._unread = self._unread, []
        if to_the_end:
            unread += self._last_skipped.values()
            self._last_skipped = {}
        for step, at, name, value in unread:
            try:
                tag = self._curve_name(plain(str(name)))
                self._writer.plot(step, {tag: mean_of(value)}, at)
                self._plotted.add(tag)
            except Exception:
                with self._faults.guard(f"the scalar {name!r}"):
                    raise


def _copy_if_mutable(value: Any) -> Any:
    """Copies a Parameter on its device, or reads an array, since both may be changed in place."""
    kind = type(value)
    if kind.__module__ == "numpy":
        return mean_of(value)
    return value * 1 if hasattr(kind, "set_data") else value
