"""The shapes that a hyperparameter's effect may take, as vectors with one entry for each run."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lineage.query.compare.importance.result import ENOUGH_RUNS

Floats = NDArray[np.float64]

_MAX_CATEGORIES = 30
_MAX_WAVES = 10


@dataclass(frozen=True)
class Setting:
    """A run that lacks the setting is 0 in every shape, so it is no evidence either way."""

    levels: Sequence[Any]
    """The values that can be judged. Numbers are in rising order."""
    codes: NDArray[np.intp]
    """Each run's index into `levels`, or -1."""
    ordered: bool

    def shapes(self) -> Floats:
        """Returns one step for each category, or for numbers ever finer waves: a slope, a peak, and so on."""
        known = self.codes >= 0
        codes = self.codes[known]
        orders = np.arange(1, self._shape_count() + 1)[:, None]
        # Ranks make a logarithmic sweep and a linear one look alike.
        rows = np.cos(np.pi * orders * quantiles(codes)) if self.ordered else (codes == orders) * 1.0
        shapes = np.zeros((len(rows), len(known)))
        shapes[:, known] = rows - rows.mean(axis=1, keepdims=True)
        return shapes

    def pattern(self) -> bytes:
        """Returns a key that is equal for hyperparameters that these runs cannot tell apart."""
        if self._shape_count() < len(self.levels) - 1:
            mirrored = np.where(self.codes < 0, -1, len(self.levels) - 1 - self.codes)
            return b"order" + min(self.codes.tobytes(), mirrored.tobytes())
        seen = {-1: -1}
        return np.array([seen.setdefault(code, len(seen)) for code in self.codes.tolist()]).tobytes()

    def best(self, scores: Floats) -> tuple[Any, ...]:
        """Returns the value with the best mean rank. For a number with many values, the ends of a range."""
        codes, scores = self.codes[self.codes >= 0], scores[self.codes >= 0]
        if self._shape_count() == len(self.levels) - 1:
            return (self.levels[int(np.argmax(np.bincount(codes, scores) / np.bincount(codes)))],)
        if len(codes) < ENOUGH_RUNS:
            return ()  # Slices of a few runs are too coarse to place a peak.
        slices = (quantiles(codes) * (self._shape_count() + 1)).astype(np.intp)
        members = codes[_in_best_range(slices, scores)]
        return tuple(self.levels[code] for code in sorted({members.min(), members.max()}))

    def _shape_count(self) -> int:
        """Returns how many vectors describe the effect: fewer than its values, and few for few runs."""
        if not self.ordered:
            return len(self.levels) - 1
        affordable = max(2, round(0.6 * math.sqrt(np.count_nonzero(self.codes >= 0))))
        return min(len(self.levels) - 1, affordable, _MAX_WAVES)


def setting_of(values: Sequence[Any], *, optional: bool) -> Setting | None:
    """Encodes a hyperparameter's values. Returns None for one value throughout, or a new text in every run.

    Where a setting is `optional`, leaving it out is a choice like its other categories.
    """
    keys = list(map(_hashable_value, values))
    counts = Counter(keys)
    absent = counts.pop(None, 0)
    numbers = [key for key in counts if not isinstance(key, str)]
    # A few words among many numbers, such as "auto", must not turn a range into categories.
    ordered = len(numbers) == len(counts) > 1 or len(numbers) > max(_MAX_WAVES, len(counts) / 2)
    if optional:
        counts[None] = absent
    commonest = [key for key, count in counts.most_common(_MAX_CATEGORIES) if count > 1]
    levels = sorted(numbers) if ordered else commonest
    if len(levels) < 2:
        return None
    originals = dict(zip(keys, values))
    code_of = {key: code for code, key in enumerate(levels)}
    codes = np.array([code_of.get(key, -1) for key in keys], dtype=np.intp)
    return Setting([originals[key] for key in levels], codes, ordered)


def quantiles(values: NDArray[Any]) -> Floats:
    """Ranks between 0 and 1. Equal values share theirs."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - counts / 2)[places] / len(values)
    return ranks


def _in_best_range(slices: NDArray[np.intp], scores: Floats) -> NDArray[np.bool_]:
    """Returns which runs are in the best slice, or in its neighbours that are not clearly worse."""
    _, slices, counts = np.unique(slices, return_inverse=True, return_counts=True)
    means = np.bincount(slices, scores) / counts
    first = last = top = int(means.argmax())
    error = np.std(scores - means[slices]) * np.sqrt(1 / counts + 1 / counts[top])
    close = means[top] - means <= 2 * error
    while first > 0 and close[first - 1]:
        first -= 1
    while last + 1 < len(means) and close[last + 1]:
        last += 1
    return (slices >= first) & (slices <= last)


def _hashable_value(value: Any) -> Any:
    if value is None or (type(value) in (int, float) and value == value):
        return value
    return repr(value)
