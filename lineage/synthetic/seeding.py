"""Random values and hashes that depend only on the seed and a run's name."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")


class Slot(NamedTuple):
    """A run's place in a generation. Its values depend on nothing else."""

    seed: int
    name: str
    number: int

    @property
    def key(self) -> str:
        return f"{self.seed}/{self.name}"


class SeededRandom:
    """Uses only `Random.random`, the one method whose sequence is the same in every version of Python."""

    def __init__(self, key: str) -> None:
        self.fraction = random.Random(key).random

    def pick(self, choices: Sequence[_T]) -> _T:
        """Draws one of the choices."""
        return choices[int(self.fraction() * len(choices))]

    def noise(self) -> float:
        """Draws a bell-shaped value with mean 0 and deviation 1, and never beyond 3."""
        return 2 * (self.fraction() + self.fraction() + self.fraction()) - 3


def hashes(key: str, count: int) -> tuple[str, ...]:
    """Returns hashes of sixteen hexadecimal digits, like those of tensors."""
    return tuple(hashlib.shake_128(key.encode()).digest(8 * count).hex(" ", 8).split())


def digest(content: str) -> str:
    """Returns the digest of a file that holds this text."""
    return f"sha256:{hashlib.sha256(content.encode()).hexdigest()}"


def rounded(value: float, digits: int = 6) -> float:
    """Rounds to significant digits. This also hides the last bit, on which maths libraries disagree."""
    return float(f"{value:.{digits}g}")
