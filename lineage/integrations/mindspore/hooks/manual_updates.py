"""Notices weights that change by gradients which no optimizer is seen to apply, as under scipy's L-BFGS."""

from __future__ import annotations

from collections.abc import Callable


class ManualUpdates:
    """`weights` reads from the device, so it is called only after far more gradients than a step takes."""

    def __init__(self, weights: Callable[[], tuple[str, ...]]) -> None:
        self._weights = weights
        self._most_in_a_step = 1
        self._before: tuple[str, ...] = ()

    def note_step(self, gradients: int) -> None:
        self._most_in_a_step, self._before = max(self._most_in_a_step, gradients), ()

    def note_gradient(self, since_step: int) -> None:
        if since_step == 2 * self._most_in_a_step + 2:
            self._before = self._weights()

    def note_load(self) -> None:
        self._before = ()

    @property
    def have_happened(self) -> bool:
        """Whether the weights have changed since the last step, and not by a load."""
        return bool(self._before) and self._weights() != self._before
