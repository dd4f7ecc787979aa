"""Which update a batch belongs to, where a compiled step accumulates and only the optimizer counts."""

from __future__ import annotations


def updates_after(batch: int, batches: int, updates: int) -> int | None:
    """Returns how many of `updates` came after that of a batch, counted from 1, or -1 if that is to come.

    Returns None while `batches` and `updates` fit several sizes of accumulation.
    """
    size = batches // updates if updates else 0
    if not size or (size - 1) * (updates + 1) > batches:
        return None
    return batches // size - (batch + size - 1) // size
