"""What recording needs to know of the model that is trained. Each integration has a subclass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lineage.run import Dataset, ParameterGroup


class ModelInfo:
    """As it stands, a training that was not described, of which nothing is known."""

    has_epochs = True
    """False where it is known that the steps are no passes over data."""
    may_skip = False
    """Whether a reported step may make no update or several, so that `new_updates` gives the steps."""

    def __init__(self) -> None:
        self.facts: Mapping[str, Any] = {}
        """Fields of `Training`."""
        self.dataset = Dataset()
        self.device: str | None = None
        self.knows_loss = True
        self.rate_is_due = False
        """Whether `see_rates` wants to be called at this step."""

    def continues(self, earlier: ModelInfo) -> bool:
        """Returns whether this is the same network with the same optimizer."""
        return False

    def shares_network(self, earlier: ModelInfo) -> bool:
        """Returns whether it is the very same network object, whatever the optimizer."""
        return False

    def absorb(self, earlier: ModelInfo) -> None:
        """Makes it stand for the earlier one's networks and optimizers too."""

    def digest(self) -> str | None:
        """Returns a digest of all the weights, which it reads from the device."""
        return None

    def see_rates(self) -> float | None:
        """Notes this step's learning rates, which the user may have assigned. Returns the first group's."""
        return None

    def sinks(self) -> bool:
        """Returns whether one step of a hand-written loop stands for many on the device."""
        return False

    def new_updates(self) -> int:
        """Returns how many updates the optimizer has counted since `start`, or since the last call."""
        return 0

    def weights(self) -> tuple[str, ...]:
        """Returns the hashes of a sample of the network's tensors."""
        return ()

    def sampled_tensors(self) -> list[str]:
        """Returns the names, as in a checkpoint, of the tensors that `weights` hashes."""
        return []

    def start(self) -> None:
        """Prepares for the first step of each call, when all checkpoints have been loaded."""

    def first_rates(self) -> tuple[ParameterGroup, ...]:
        """Returns the parameter groups with their learning rates before the first step."""
        return ()

    def last_rates(
        self, groups: tuple[ParameterGroup, ...]
    ) -> tuple[float | None, tuple[ParameterGroup, ...]]:
        """Returns the last step's learning rate if that is certain, and the groups with their new ranges."""
        return None, groups

    def rows_in(self, steps: int) -> int | None:
        """Returns the rows in an epoch's first `steps` steps, if the pipeline tells."""
        return None

    def release(self) -> None:
        """Lets go of the user's objects, which may hold a device's memory."""
