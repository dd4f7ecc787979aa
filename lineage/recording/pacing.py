"""When a training's values may be read. A read makes the host wait for the device, so the clock decides."""

from __future__ import annotations

import time

_FREE_SECONDS = 60.0
_USUAL_POINT_SECONDS, _USUAL_READ_SECONDS, _LONGEST_SECONDS = 5.0, 15.0, 60.0


class Pace:
    """Pauses grow with the training's age, so that a week's curve has thousands of points."""

    def __init__(self) -> None:
        self._born = time.monotonic()
        self.next_point = 0.0
        """When a step's loss is next kept for the curve, unread."""
        self.next_read = 0.0
        self._epoch_read_at = 0.0

    @property
    def age(self) -> float:
        return time.monotonic() - self._born

    def point_taken(self) -> None:
        """Schedules the next point of the loss curve."""
        self.next_point = time.monotonic() + self._interval_seconds(self.age / 10, _USUAL_POINT_SECONDS)

    def was_read(self) -> None:
        """Schedules the next point, and the next read from the device."""
        self.point_taken()
        is_young = self.age < _FREE_SECONDS - _USUAL_POINT_SECONDS
        self.next_read = (
            0 if is_young else time.monotonic() + self._interval_seconds(self.age, _USUAL_READ_SECONDS)
        )

    def may_read_epoch(self) -> bool:
        """Returns True for each epoch's end in the first minute, and then once a minute."""
        now = time.monotonic()
        is_due = self.age < _FREE_SECONDS or now - self._epoch_read_at >= _LONGEST_SECONDS
        self._epoch_read_at = now if is_due else self._epoch_read_at
        return is_due

    def _interval_seconds(self, growing: float, usual: float) -> float:
        """Returns `growing` up to `usual`, but at least a second and a thousandth of the training's age."""
        return min(max(1.0, min(growing, usual), self.age / 1000), _LONGEST_SECONDS)
