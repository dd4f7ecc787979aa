"""What a check can find."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal["chokes", "damaged", "dropped", "misread", "hidden"]


@dataclass(frozen=True)
class Finding:
    """One fault.

    chokes: it breaks MindInsight for other runs too.
    damaged: the file cannot be read whole, by any reader.
    dropped: MindInsight reads the folder, and shows no row for it.
    misread: MindInsight shows a row, but not all of it or not the right one.
    hidden: MindInsight never gets to the folder.
    """

    kind: Kind
    run: str
    """The folder, relative to the base."""
    file: str | None
    """Its name in that folder, where one file is at fault."""
    cause: str


class ChokeError(Exception):
    """MindInsight raises here, and stops loading."""


class DropError(Exception):
    """MindInsight gives up on the file, and goes on."""
