"""Where a job prints its results, progress and warnings."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

warn = logging.getLogger("lineage").warning


@dataclass(frozen=True)
class Console:
    say: Callable[[str], None]
    """Prints a line of results."""
    progress: Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
    """Opens a bar with a label and a total, and yields the function that advances it."""


@contextmanager
def silenced() -> Iterator[None]:
    """Turns off Python's logging in the block, ours and MindSpore's."""
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
