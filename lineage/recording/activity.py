"""What a recorder is doing in a folder, and what the user gave it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any


class Kind(Enum):
    BLOCK = auto()
    TRAINING = auto()
    EVALUATION = auto()


@dataclass(eq=False)
class Settings:
    """What the user gave to one recorder."""

    folder: Path
    strict: bool
    parent: str | None
    values: dict[str, Any]
    secrets: frozenset[str]
    """Those that `values` names."""
    waiting: dict[str, Any] = field(default_factory=dict)
    """Values that were logged before their run began."""


@dataclass(eq=False)
class Activity:
    kind: Kind
    settings: Settings
