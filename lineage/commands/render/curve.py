"""A curve in a few lines of text."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from lineage.query.table.display import cell

_BLOCKS = " ▁▂▃▄▅▆▇█"
_EIGHTHS = len(_BLOCKS) - 1
_HEIGHT = 4
_WIDTH = 60


def curve_lines(steps: Sequence[int], values: Sequence[float], unit: str = "steps") -> Iterator[str]:
    """Draws the mean over each equal share of the steps as a bar, or as `x` if none of its values is finite.

    A share without points repeats the one before.
    """
    first, last = min(steps), max(steps)
    width = min(_WIDTH, len(steps) * 4)
    shares: list[list[float]] = [[] for _ in range(width)]
    for step, value in zip(steps, values):
        shares[(step - first) * (width - 1) // (last - first or 1)].append(value)
    means: list[float | None] = []
    for share in shares:
        finite = list(filter(math.isfinite, share))
        means.append(sum(finite) / len(finite) if finite else None if share else means[-1])
    known = [mean for mean in means if mean is not None]
    low, high = min(known, default=math.nan), max(known, default=math.nan)
    labels = {_HEIGHT - 1: cell("loss", high), 0: cell("loss", low)} if high > low else {0: cell("loss", low)}
    margin = max(map(len, labels.values()))

    def bar(mean: float | None, row: int) -> str:
        if mean is None:
            return " " if row else "x"
        level = 1 + round((mean - low) / (high - low or 1) * (_HEIGHT * _EIGHTHS - 1))
        return _BLOCKS[max(0, min(_EIGHTHS, level - row * _EIGHTHS))]

    for row in reversed(range(max(labels) + 1)):
        yield f"{labels.get(row, ''):>{margin}} │{''.join(bar(mean, row) for mean in means)}"
    yield f"{'':{margin}}  {unit} {first} to {last}"
