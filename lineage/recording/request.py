"""What the user asked to have recorded, and the variables that carry it from `lineage run` to its command."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from lineage.errors import LineageError


@dataclass(frozen=True)
class Request:
    base: str
    """The absolute folder that new runs are made in."""
    name: str | None = None
    metrics: Mapping[str, re.Pattern[str]] = field(default_factory=dict)
    may_use_base: bool = False
    """Whether `base` may itself be the first run's folder."""
    inputs: tuple[str, ...] = ()
    """Absolute paths that the user declares, as are the outputs."""
    outputs: tuple[str, ...] = ()
    strace: bool = False
    stdin: str | None = None
    """The file that the command's input is redirected from."""
    stdout: str | None = None

    @property
    def options(self) -> tuple[str, ...]:
        """The words with which `lineage run` watches files in the same way again."""
        declared = (
            *(f"--input={each}" for each in self.inputs),
            *(f"--output={each}" for each in self.outputs),
        )
        return (*declared, "--strace") if self.strace else declared

    @property
    def metric_words(self) -> tuple[str, ...]:
        """The metrics' patterns as `--metric` takes them."""
        return tuple(f"{name}={each.pattern}" for name, each in self.metrics.items())

    def check_base(self) -> None:
        """Raises LineageError now if runs cannot be written later. It does not make the folder."""
        existing = self.base
        while not os.path.lexists(existing):
            existing = os.path.dirname(existing)
        if not (os.path.isdir(existing) and os.access(existing, os.W_OK | os.X_OK)):
            raise LineageError(
                f"{existing} is not a folder that can be written to: choose another for the runs"
            )

    def variables(self) -> dict[str, str]:
        """Returns the environment variables that carry the request to the command."""
        return {
            "LINEAGE_RUN_DIR": self.base,
            "LINEAGE_RUN_NAME": self.name or "",
            "LINEAGE_RUN_METRICS": json.dumps(self.metric_words),
        }

    @classmethod
    def from_variables(cls) -> Request:
        """Returns the request that `lineage run` passed on, or the defaults without one."""
        return cls(
            os.environ.get("LINEAGE_RUN_DIR") or os.path.abspath("runs"),
            os.environ.get("LINEAGE_RUN_NAME") or None,
            patterns_of(json.loads(os.environ.get("LINEAGE_RUN_METRICS") or "[]")),
        )


def patterns_of(words: Iterable[str]) -> dict[str, re.Pattern[str]]:
    """Returns compiled patterns by name, from words like `NAME=REGEX`. Raises LineageError."""
    patterns = {}
    for word in words:
        name, _, text = word.partition("=")
        if not (text and name.strip() and name.isprintable()):
            raise LineageError(f"{word!r} is not NAME=REGEX, as in 'accuracy=Accuracy: ([0-9.]+)'")
        if name in patterns:
            raise LineageError(f"the metric {name} is given twice: join its patterns with |")
        try:
            patterns[name] = re.compile(text)
        except re.error as error:
            raise LineageError(f"the pattern for {name} is no regular expression: {error}") from None
        if not patterns[name].groups:
            raise LineageError(
                f"the pattern for {name} needs ( ) around the number, as in 'Accuracy: ([0-9.]+)'"
            )
    return patterns
