"""Holding back warnings that would only be noise."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator

_logger = logging.getLogger("lineage")


@contextlib.contextmanager
def only_warnings(wanted: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    """Drops the package's log records for which `wanted` is false."""
    _logger.addFilter(wanted)
    try:
        yield
    finally:
        _logger.removeFilter(wanted)


def each_warning_once(said: set[str]) -> contextlib.AbstractContextManager[None]:
    """Drops the warnings that are in `said`, and adds new ones to it. For code that polls runs."""

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    return only_warnings(is_new)
