"""Turns samples of a job into peaks and into few points. It starts no thread, and is told the time.

Samples are frequent, so that no peak is missed. Points grow rarer with the job's age, and each sums up the
samples since the last.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING

from lineage.run import Resources

if TYPE_CHECKING:  # The report reads this module's names, and has no need of psutil.
    from lineage.monitoring.cards import Card

MEMORY = "system.memory_gib"
_GIB = 1 << 30
_LONGEST_PAUSE_SECONDS = 600
_LONGEST_PAUSE_SECONDS_PER_CARD = 240
_NOTABLE_RISE = 1.05


class Samples:
    """A job's peak resources and the points of its curves. Times are seconds since the sampling began."""

    def __init__(self, limit: int | None) -> None:
        self.resources = Resources(memory_limit=limit)
        self.points: list[tuple[float, dict[str, float]]] = []
        self._memory_peak = 0
        self._usual_memory = 0.0
        self._cpu_seconds = 0.0
        self._cpu_since_point = self._cpu_measured = (0.0, 0.0)
        self._sampled_at = self._cards_plotted_at = 0.0
        self._cards: dict[str, list[float]] = defaultdict(list)
        self._counted: tuple[float, int, int | None] | None = None
        self._counted_at_point: tuple[float, int, int | None] | None = None

    def add_peaks(self, **peaks: float | None) -> None:
        """Raises each named field of `resources` to the given value, if that is higher."""
        known = self.resources
        higher = {
            key: its for key, its in peaks.items() if its is not None and its >= (getattr(known, key) or 0)
        }
        self.resources = replace(known, **higher)  # type: ignore[arg-type]

    def add_peaks_of(self, earlier: Resources) -> None:
        """Takes in the peaks of an earlier attempt."""
        names = [each.name for each in fields(earlier) if each.name.startswith("peak_")]
        self.add_peaks(**{name: getattr(earlier, name) for name in names})

    def count(self, now: float, steps: int, rows: int | None) -> None:
        """Notes the training's total steps and rows, from which its speed is worked out."""
        if not self._counted or steps != self._counted[1]:
            self._counted = now, steps, rows
            self._counted_at_point = self._counted_at_point or self._counted

    def forget_counts(self) -> None:
        """Forgets those totals, so that a pause between trainings does not count as a slow step."""
        self._counted = self._counted_at_point = None

    def add_host(self, now: float, memory: int, cpu_seconds: float) -> bool:
        """Adds a sample. Returns whether memory rose above the job's usual, as before it runs out."""
        self._sampled_at = now
        self._cpu_seconds += cpu_seconds
        self._memory_peak = max(self._memory_peak, memory)
        self.resources = replace(self.resources, last_memory=memory)
        self.add_peaks(peak_memory=memory)
        then, used = self._cpu_measured
        if now - then >= 1:  # The kernel counts in ticks, so a shorter interval would overstate.
            self._cpu_measured = now, self._cpu_seconds
            self.add_peaks(peak_cpu=round((self._cpu_seconds - used) / (now - then), 2))
        is_rise = 0 < self._usual_memory * _NOTABLE_RISE < memory
        if is_rise or not self._usual_memory:
            self._usual_memory = memory
        if now - self._cpu_since_point[0] >= min(max(1, now / 100), _LONGEST_PAUSE_SECONDS):
            self.plot_host()
        elif is_rise:
            self.points.append((now, {MEMORY: self._memory_peak / _GIB}))
        return is_rise

    def plot_host(self) -> None:
        """Adds a point for memory, CPU and speed since the last one, if a second has passed."""
        now, (then, used) = self._sampled_at, self._cpu_since_point
        if now - then < 1:
            return
        values = {
            MEMORY: self._memory_peak / _GIB,
            "system.cpu_cores": (self._cpu_seconds - used) / (now - then),
        }
        before, last = self._counted_at_point, self._counted
        if before and last and last[1] > before[1] and (seconds := last[0] - before[0]) > 0:
            values["system.step_seconds"] = seconds / (last[1] - before[1])
            if before[2] is not None and last[2] is not None:
                values["system.rows_per_second"] = (last[2] - before[2]) / seconds
        self.points.append((now, values))
        # What is usual sinks slowly: memory that goes up and down every epoch must not fill the file.
        self._usual_memory = max(self._memory_peak, 0.95 * self._usual_memory)
        self._cpu_since_point, self._counted_at_point, self._memory_peak = (now, self._cpu_seconds), last, 0

    def add_cards(self, now: float, cards: Sequence[Card]) -> None:
        """Adds a sample of each card, and a point if one is due."""
        for card in cards:
            self.add_peaks(
                peak_device_use=card.use, peak_device_memory=card.memory, peak_device_power=card.power
            )
            gib = card.memory and card.memory / _GIB
            for name, value in (("use_percent", card.use), ("memory_gib", gib), ("power_watts", card.power)):
                if value is not None:
                    self._cards[f"system.{card.name}.{name}"].append(value)
        pause = min(now / 15, _LONGEST_PAUSE_SECONDS_PER_CARD * len(cards))
        if cards and now - self._cards_plotted_at >= pause:
            self.plot_cards(now)

    def plot_cards(self, now: float) -> None:
        """Adds a point with each card's mean use and power, and its peak memory, since the last one."""
        if self._cards:
            values = {
                tag: max(its) if tag.endswith("_gib") else math.fsum(its) / len(its)
                for tag, its in self._cards.items()
            }
            self.points.append((now, values))
            self._cards.clear()
            self._cards_plotted_at = now
