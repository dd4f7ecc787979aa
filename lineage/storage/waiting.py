"""How long a silent server is waited for, and the warning meanwhile.

Times are multiples of LINEAGE_STORAGE_TIMEOUT. Silence counts from the last answer to any of this process's
requests, so a link that is only slow is not given up.
"""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator

from lineage.process.threads import start_ticking
from lineage.variables import TIMEOUT

_WARN_AFTER, _WARN_AGAIN_AFTER = 0.75, 6
_QUERY_PATIENCE, _JOB_PATIENCE = 1.5, 7.5

_answered = _warned = float("-inf")
_queries: set[object] = set()


def note_answer() -> None:
    """Notes that the server has just answered, or sent some bytes."""
    global _answered
    _answered = time.monotonic()


def silence(since: float) -> float:
    """Returns the seconds since that time, or since the server's last answer if that is later."""
    return time.monotonic() - max(since, _answered)


@contextlib.contextmanager
def as_query() -> Iterator[None]:
    """Gives up on a silent server sooner than a job does, since a person waits for the block."""
    _queries.add(query := object())
    try:
        yield
    finally:
        _queries.discard(query)


def has_waited_enough(first_try: float, last_try: float) -> bool:
    """Returns whether to stop after a failed try, whatever the number of retries allows."""
    timeout = TIMEOUT.read()
    if _queries:
        return silence(first_try) >= _QUERY_PATIENCE * timeout
    timed_out = silence(last_try) >= _WARN_AFTER * timeout
    return timed_out and silence(first_try) >= _JOB_PATIENCE * timeout


@contextlib.contextmanager
def warning_of_silence(action: str) -> Iterator[None]:
    """Warns while the server is silent during the block. `action` completes "still trying to ..."."""
    began, timeout = time.monotonic(), TIMEOUT.read()

    def warn_if_due() -> None:
        global _warned
        seconds, now = silence(began), time.monotonic()
        if seconds >= _WARN_AFTER * timeout and now - _warned >= _WARN_AGAIN_AFTER * timeout:
            _warned = now
            message = "no answer from the server for %.0f s; still trying to %s"
            logging.getLogger("lineage").warning(message, seconds, action)

    stop_watching = start_ticking(warn_if_due, lambda age: timeout / 20)
    try:
        yield
    finally:
        stop_watching()
