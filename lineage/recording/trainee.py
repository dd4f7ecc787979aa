"""What recording needs to know of the things that are trained. `lineage.capture` tells it for MindSpore."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lineage.run import Dataset, ParameterGroup


class Trainee:
    """As it stands, a training that was not described, of which nothing is known."""

    def __init__(self) -> None:
        self.facts: Mapping[str, Any] = {}
        """Fields of `Training`."""
        self.dataset = Dataset()
        self.device: str | None = None

    def continues(self, earlier: Trainee) -> bool:
        """Whether this is the same network with the same optimizer."""
        return False

    def weights(self) -> tuple[str, ...]:
        return ()

    def sampled_tensors(self) -> list[str]:
        """The names in a checkpoint of the tensors that `weights` hashes."""
        return []

    def start(self) -> None:
        """Just before the first step of each call, when all checkpoints have been loaded."""

    def first_rates(self) -> tuple[ParameterGroup, ...]:
        """The groups as they are before a step."""
        return ()

    def last_rates(
        self, groups: tuple[ParameterGroup, ...]
    ) -> tuple[float | None, tuple[ParameterGroup, ...]]:
        """The first group's rate at the last step, and the groups with all steps since the last call."""
        return None, groups

    def rows_in(self, steps: int) -> int | None:
        """In the first steps of an epoch, where the pipeline tells."""
        return None

    def release(self) -> None:
        """Lets go of the user's objects, which may hold a device's memory."""
