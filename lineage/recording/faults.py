"""The border around recording: a fault inside it costs a part of the record, and never the training."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from lineage.errors import LineageError, is_users
from lineage.redaction import redact

_T = TypeVar("_T")
_logger = logging.getLogger("lineage")


class Faults:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.strict = False
        self.is_unwinding = False
        """The user's exception is on its way, and nothing may take its place."""
        self._said: set[str] = set()

    @contextlib.contextmanager
    def guard(self, part: str, *, may_raise: bool = True) -> Iterator[None]:
        """Turns a fault in the block into a warning. With `strict` and `may_raise`, raises LineageError."""
        try:
            yield
        except Exception as error:
            may_raise = may_raise and not self.is_unwinding
            if is_users(error) or isinstance(error, _RaisedFaultError):
                if may_raise:
                    raise
                return
            message = f"cannot record {part} ({type(error).__name__}: {redact(str(error))})"
            if self.strict and may_raise:
                raise _RaisedFaultError(f"{self.folder}: {message}") from error
            self.warn_once(part, f"{message}; the training goes on")

    def attempt(self, part: str, find: Callable[[], _T]) -> _T | None:
        """Returns the result of `find`, or None after a fault, which is handled as in `guard`."""
        with self.guard(part):
            return find()
        return None

    def warn_once(self, topic: str, message: str, level: int = logging.WARNING) -> None:
        if topic not in self._said:
            self._said.add(topic)
            _logger.log(level, "%s: %s", self.folder, message)


class _RaisedFaultError(LineageError):
    """Passes through the guards further out unchanged."""
