"""What a run's curves and console tell of how it went, beyond its status."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass

from lineage.errors import LineageError
from lineage.query.table.console import read_console
from lineage.run import Run, Status
from lineage.storage.mirror import with_local_files
from lineage.summary.curves import Series, read_series

_LAST_LINES = 8
_logger = logging.getLogger("lineage")


@dataclass(frozen=True)
class NotFinite:
    """Where a loss curve became NaN or infinite for good, or else where it first was."""

    curve: str
    step: int
    value: float
    recovered: bool


@dataclass(frozen=True)
class Health:
    curves: Mapping[str, Series]
    loss_name: str = "loss"
    """The loss curve to draw: of several, one that is not finite."""
    not_finite: NotFinite | None = None
    last_lines: tuple[str, ...] = ()
    """Of the console, if the run failed or died."""


def health_of(run: Run) -> Health:
    """Reads the run's curves and console, also from a bucket. What cannot be read costs a warning."""
    curves: dict[str, Series] = {}
    lines: list[str] = []
    try:
        curves = read_series(with_local_files([run])[0], not_finite=True)
        if run.status in (Status.FAILED, Status.KILLED, Status.SILENT):
            lines = list(filter(str.strip, (read_console(run) or "").split("\n")))
    except (OSError, LineageError) as error:
        _logger.warning("%s: its curves or its console cannot be read: %s", run.name, error)
    losses = sorted(name for name in curves if name.partition(".")[0] == "loss")
    faults = filter(None, (_find_nan_or_infinity(name, curves[name]) for name in losses))
    fault = min(faults, key=lambda each: (each.recovered, each.step), default=None)
    return Health(
        curves, fault.curve if fault else min(losses, default="loss"), fault, tuple(lines[-_LAST_LINES:])
    )


def _find_nan_or_infinity(name: str, curve: Series) -> NotFinite | None:
    finite = list(map(math.isfinite, curve.values))
    if all(finite):
        return None
    if finite[-1]:
        place = finite.index(False)
        return NotFinite(name, curve.steps[place], curve.values[place], recovered=True)
    # A loss often overflows before it turns NaN, so the step is that of its last state.
    last, place = repr(curve.values[-1]), len(finite) - 1
    while place and repr(curve.values[place - 1]) == last:
        place -= 1
    return NotFinite(name, curve.steps[place], curve.values[place], recovered=False)
