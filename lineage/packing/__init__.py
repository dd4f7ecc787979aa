"""Handing a model over: one zip with the file, the records of all that led to it, a card and a report."""

from lineage.packing.archive import Packed, pack

__all__ = ["Packed", "pack"]
