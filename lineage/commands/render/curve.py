"""A curve in a few lines of text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lineage.query.table.display import cell

_BLOCKS = " ▁▂▃▄▅▆▇█"
_EIGHTHS = len(_BLOCKS) - 1
_HEIGHT = 4
_WIDTH = 60


def curve_lines(steps: Sequence[int], values: Sequence[float]) -> Iterator[str]:
    """Each column is the mean over an equal share of the steps. An empty one repeats the one before."""
    first, last = min(steps), max(steps)
    width = min(_WIDTH, len(steps) * 4)
    shares: list[list[float]] = [[] for _ in range(width)]
    for step, value in zip(steps, values):
        shares[(step - first) * (width - 1) // (last - first or 1)].append(value)
    means: list[float] = []
    for share in shares:
        means.append(sum(share) / len(share) if share else means[-1])
    low, high = min(means), max(means)
    levels = [1 + round((mean - low) / (high - low or 1) * (_HEIGHT * _EIGHTHS - 1)) for mean in means]
    labels = {_HEIGHT - 1: cell("loss", high), 0: cell("loss", low)} if high > low else {0: cell("loss", low)}
    margin = max(map(len, labels.values()))
    for row in reversed(range(max(labels) + 1)):
        bars = "".join(_BLOCKS[max(0, min(_EIGHTHS, level - row * _EIGHTHS))] for level in levels)
        yield f"{labels.get(row, ''):>{margin}} │{bars}"
    yield f"{'':{margin}}  steps {first} to {last}"
