"""A reading of an accelerator card, and which cards belong to a job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lineage.monitoring.processes import JobProcesses


@dataclass(frozen=True)
class Card:
    name: str
    """Such as `npu0` or `gpu3`."""
    use: float | None
    """In percent."""
    memory: int | None
    """In bytes."""
    power: float | None
    """In watts."""
    pids: frozenset[int] = frozenset()


def cards_of(job: JobProcesses, cards: Sequence[Card], device: str) -> list[Card]:
    """Returns the cards that the job computes on, or none if that cannot be told.

    `device` is how the name begins of a device file that every process on such a card maps.
    """
    pids = {each.pid for each in job.members}
    if listed := [card for card in cards if card.pids & pids]:
        return listed
    # In a container a driver lists the host's process ids, or none. The cards in use are still
    # the job's, if it has a process on a card for each of them.
    in_use = [card for card in cards if card.pids] or list(cards)
    return in_use if in_use and len(in_use) <= job.count_users_of(device) else []
