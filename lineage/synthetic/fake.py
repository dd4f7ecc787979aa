"""A fake run, with what only its maker knows about it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lineage.run import Run
from lineage.summary.encode import encode_run
from lineage.summary.names import lineage_name


class File(NamedTuple):
    name: str
    content: bytes


def lineage_file(run: Run) -> File:
    return File(lineage_name(run.started or 0, run.id or "0", run.host), encode_run(run))


@dataclass(frozen=True)
class Fake:
    run: Run
    answers: Mapping[str, Any] = field(default_factory=dict)
    """For the manifest, beside the run's own values."""
    spoil: Callable[[File], File] | None = None
    """What happens to its lineage file."""


@dataclass(frozen=True)
class Slot:
    """A run's place in a generation, which is all that its values depend on."""

    seed: int
    name: str
    number: int

    @property
    def key(self) -> str:
        return f"{self.seed}/{self.name}"
