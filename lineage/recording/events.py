"""How `Recorder`, the integrations and `lineage run` hear of each other, and know whose call is running."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any


class Event(Enum):
    """Each comment names the listener's arguments. A listener that returns True has done the call's work."""

    RUN_STARTED = auto()  # The `ActiveRun`, which now exists on disk.
    OPTIMIZER_JOINED = auto()  # The `ActiveRun`, which now trains one more network, as a GAN does.
    FLUSH = auto()  # None. Report what is pending, since something else is about to be recorded.
    SCRIPT_ENDED = auto()  # None. The last chance for a hint.
    METRICS_PRINTED = auto()  # A dict of the metrics in a printed line.
    # The user's own calls of `Recorder`: its `Recording`, and then the call's arguments.
    BLOCK_ENTERED = auto()
    BLOCK_EXITED = auto()
    DESCRIBE = auto()
    LOG_STEP = auto()
    LOG_SCALARS = auto()
    LOG_EPOCH = auto()
    LOG_METRICS = auto()


listeners: dict[Event, list[Callable[..., Any]]] = {}


def emit(event: Event, /, *args: Any, **kwargs: Any) -> bool:
    """Calls every listener. Returns whether one of them has done the call's work."""
    results = [listener(*args, **kwargs) for listener in listeners.get(event, ())]
    return any(results)


class _ThreadFlags(threading.local):
    is_muted = False
    """This thread is inside an optimizer, an export or our own code, where no call is the script's."""
    is_in_trainer = False
    """A trainer that reports its own steps and metrics is running, so nobody infers them from tensors."""


thread = _ThreadFlags()


@contextlib.contextmanager
def flag(name: str) -> Iterator[None]:
    """Sets one of `thread`'s flags for the length of the block."""
    before = getattr(thread, name)
    setattr(thread, name, True)
    try:
        yield
    finally:
        setattr(thread, name, before)
