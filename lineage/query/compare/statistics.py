"""The mean and spread of a group's results, and whether two groups really differ."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lineage.query.table.display import Spread
from lineage.query.table.metrics import is_finite

_SIGNIFICANCE_LEVEL = 0.05
_ALWAYS_SIGNIFICANT_T = 13  # A t above this is significant even with one degree of freedom.
_INTEGRATION_STEPS = 500


def spread_of(values: Sequence[Any]) -> Spread | None:
    """Returns the mean and deviation of the finite numbers among the values, or None if there are none."""
    numbers = list(filter(is_finite, values))
    if not numbers:
        return None
    count = len(numbers)
    # Measured from the first, so that equal numbers have exactly their own mean.
    mean = numbers[0] + math.fsum(number / count - numbers[0] / count for number in numbers)
    std = math.hypot(*(number - mean for number in numbers)) / math.sqrt(count - 1) if count > 1 else None
    return Spread(mean, std, count, len(values))


def total_of(values: Sequence[Any]) -> Spread | None:
    """Returns a `Spread` with the sum of the finite numbers as its mean, or None if there are none."""
    numbers = list(filter(is_finite, values))
    return Spread(math.fsum(numbers), None, len(numbers), len(values)) if numbers else None


def too_close(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Tells whether chance may explain the difference of the means: Welch's t-test, two-sided, at 5%."""
    one, other = spread_of(first), spread_of(second)
    if not one or not other or one.std is None or other.std is None:
        return True
    errors = one.std / math.sqrt(one.n), other.std / math.sqrt(other.n)
    error, distance = math.hypot(*errors), abs(one.mean - other.mean)
    if distance >= _ALWAYS_SIGNIFICANT_T * error:
        return distance == 0
    freedom = 1 / sum((part / error) ** 4 / (each.n - 1) for part, each in zip(errors, (one, other)))
    return not _t_probability(distance / error, freedom) >= 1 - _SIGNIFICANCE_LEVEL


def _t_probability(t: float, freedom: float) -> float:
    """Integrates Student's distribution from -t to t, over the angle atan(t / sqrt(freedom))."""
    width = math.atan(t / math.sqrt(freedom)) / _INTEGRATION_STEPS
    area = width * sum(math.cos((each + 0.5) * width) ** (freedom - 1) for each in range(_INTEGRATION_STEPS))
    return 2 * area * math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)
