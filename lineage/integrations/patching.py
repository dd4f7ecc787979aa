"""Putting hooks into MindSpore, and switching one off when it fails."""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from lineage.errors import is_users

_F = TypeVar("_F", bound=Callable[..., Any])
_logger = logging.getLogger("lineage")


class _Thread(threading.local):
    is_muted = False
    """This thread is inside an optimizer, an export or our own code, where no call is the script's."""
    is_in_model = False
    """`Model` is running, and our callbacks see its steps and scores."""


thread = _Thread()


class Hook:
    """The patches that record one kind of thing. After a fault they only pass calls on."""

    def __init__(self, what: str) -> None:
        self.what = what
        self.is_off = False
        self.when_off: Callable[[], None] | None = None

    def guarded(self, function: _F) -> _F:
        """Wraps our part of a patch, which then returns None after a fault, and is hidden from hooks."""

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if self.is_off:
                return None
            was_muted, thread.is_muted = thread.is_muted, True
            try:
                return function(*args, **kwargs)
            except Exception as error:
                if is_users(error):
                    raise
                self.switch_off(error)
                return None
            finally:
                thread.is_muted = was_muted

        return cast(_F, call)

    @contextlib.contextmanager
    def installing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - inside the user's `import mindspore`
            self.switch_off(error)

    def switch_off(self, error: Exception) -> None:
        from lineage.redaction import redact

        if not self.is_off:
            self.is_off = True
            cause = f"{type(error).__name__}: {redact(str(error))}"
            _logger.warning("lineage: cannot record %s (%s); the script goes on", self.what, cause)
            if self.when_off:
                with contextlib.suppress(Exception):
                    self.when_off()


class Patch(NamedTuple):
    owner: Any
    name: str
    original: Any
    replacement: Any

    def apply(self) -> Patch:
        setattr(self.owner, self.name, self.replacement)
        return self

    def lift(self) -> None:
        setattr(self.owner, self.name, self.original)


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> Patch:
    """Replaces a method. `around` is given the original before the call's own arguments."""
    original = getattr(owner, name)
    return Patch(owner, name, original, _wrapped(original, around)).apply()


def wrap_functions(module: Any, arounds: Mapping[str, Callable[..., Any]]) -> None:
    """Replaces functions, also under every name that a module has imported them by."""
    new = {id(getattr(module, name)): _wrapped(getattr(module, name), each) for name, each in arounds.items()}
    for each in list(sys.modules.values()):
        with contextlib.suppress(AttributeError):
            names = object.__getattribute__(each, "__dict__")  # `vars` would make a lazy module load itself.
            # Going through all names of the thousands of installed modules would delay the start.
            for name in arounds if "-packages" in str(names.get("__file__")) else list(names):
                if id(names.get(name)) in new:
                    names[name] = new[id(names[name])]


def _wrapped(original: Callable[..., Any], around: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    return call


@contextlib.contextmanager
def flag(name: str) -> Iterator[None]:
    """Sets one of `thread`'s flags for a while."""
    before = getattr(thread, name)
    setattr(thread, name, True)
    try:
        yield
    finally:
        setattr(thread, name, before)
