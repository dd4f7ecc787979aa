"""The one way in which an integration patches a library, survives its own faults, and is undone."""

from __future__ import annotations

import contextlib
import functools
import importlib
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from lineage.errors import is_users
from lineage.provenance.file_access.exclusions import STANDARD_LIBRARY
from lineage.recording.events import Event, flag, listeners, thread

_F = TypeVar("_F", bound=Callable[..., Any])
_MISSING = object()
_logger = logging.getLogger("lineage")
installed: dict[str, Hook] = {}
"""By their keys in `INTEGRATIONS`."""


def install(name: str) -> None:
    """Installs one of `INTEGRATIONS`, unless that is done. `module:function` names another than `install`."""
    if name not in installed:
        hook = installed[name] = Hook(f"what {name} sees")
        with hook.installing(), flag("is_muted"):
            module, _, function = name.partition(":")
            getattr(importlib.import_module(f"lineage.integrations.{module}"), function or "install")(hook)


class Patch(NamedTuple):
    owner: Any
    name: str
    original: Any
    replacement: Any

    def apply(self) -> None:
        setattr(self.owner, self.name, self.replacement)

    def lift(self) -> None:
        if self.original is _MISSING:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, self.original)


class Hook:
    """The patches that record one kind of thing, named by `what`. After a fault they only pass calls on.

    With LINEAGE_STRICT_HOOKS set, as it is in the tests, a fault raises instead.
    """

    def __init__(self, what: str) -> None:
        self.what = what
        self.is_off = False
        self.when_off: Callable[[], None] | None = None
        self._undoing: list[Callable[[], None]] = []

    def part(self, what: str) -> Hook:
        """Returns a hook that fails on its own, and is undone with this one."""
        part = Hook(what)
        self._undoing.append(part.undo)
        return part

    def undo(self) -> None:
        self.is_off = True
        while self._undoing:
            self._undoing.pop()()

    def set(self, owner: Any, name: str, value: Any) -> Patch:
        """Sets an attribute of a class or module."""
        patch = Patch(owner, name, vars(owner).get(name, _MISSING), value)
        patch.apply()
        self._undoing.append(patch.lift)
        return patch

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> Patch:
        """Replaces a method. `around` is given the original before the call's own arguments."""
        return self.set(owner, name, _make_wrapper(getattr(owner, name), around))

    def wrap_functions(self, module: Any, arounds: Mapping[str, Callable[..., Any]]) -> None:
        """Replaces functions, also under every name that a module has imported them by."""
        originals = {name: getattr(module, name) for name in arounds}
        new = {id(each): _make_wrapper(each, arounds[name]) for name, each in originals.items()}
        for each in list(sys.modules.values()):
            try:
                names = object.__getattribute__(each, "__dict__")  # `vars` would load a lazy module.
            except AttributeError:
                continue
            # Going through all names of the thousands of installed modules would delay the start.
            is_installed = "-packages" in (path := str(names.get("__file__"))) or path.startswith(
                STANDARD_LIBRARY
            )
            for name in arounds if is_installed else list(names):
                if id(names.get(name)) in new:
                    self._undoing.append(functools.partial(names.__setitem__, name, names[name]))
                    names[name] = new[id(names[name])]

    def on(self, event: Event, listener: Callable[..., Any]) -> None:
        """Listens to an event, inside `guarded`."""
        listeners.setdefault(event, []).append(guarded := self.guarded(listener))
        self._undoing.append(functools.partial(listeners[event].remove, guarded))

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
    def installing(self) -> Iterator[Hook]:
        """Switches this hook off after a fault in the block, which does not reach the user's `import`."""
        try:
            yield self
        except Exception as error:  # noqa: BLE001 - the border around recording
            self.switch_off(error)

    def switch_off(self, error: Exception) -> None:
        from lineage.redaction import redact

        if os.environ.get("LINEAGE_STRICT_HOOKS"):
            raise error
        if not self.is_off:
            self.is_off = True
            cause = f"{type(error).__name__}: {redact(str(error))}"
            _logger.warning("lineage: cannot record %s (%s); the script goes on", self.what, cause)
            if self.when_off:
                with contextlib.suppress(Exception):
                    self.when_off()


def _make_wrapper(original: Callable[..., Any], around: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a stand-in for `original` that calls `around(original, ...)`."""

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    return call
