"""Patches that tell the log of file access which path a call is given, and change nothing else."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from lineage.integrations.patching import Hook
from lineage.provenance.file_access.hook import installed_hook

READ, WRITE, UPDATE = os.O_RDONLY, os.O_WRONLY | os.O_CREAT, os.O_RDWR | os.O_CREAT


@dataclass(frozen=True)
class Argument:
    """The argument of a call that may be a path. For a method, `self` has position 0."""

    position: int
    name: str
    flags: int = READ

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        report(args[self.position] if len(args) > self.position else kwargs.get(self.name), self.flags)


def report(path: object, flags: int) -> None:
    """Notes a file that is about to be opened. Anything that is no path, such as a buffer, is passed over."""
    if isinstance(path, (str, os.PathLike)) and (hook := installed_hook()):
        is_uri = isinstance(path, str) and path.startswith("file://")
        hook.report(unquote(urlsplit(str(path)).path) if is_uri else path, flags)


def report_folder(path: str) -> None:
    """Notes a folder that is read as a whole."""
    if hook := installed_hook():
        hook.report_folder(path)


def mark_as_covered(hook: Hook, library: str) -> None:
    """Says that the library's files are known, for as long as its patches work."""
    if log := installed_hook():
        log.send("covered", library)
        hook.when_off = lambda: log.send("unseen", f"watching the files of {library} failed")


def flags_of(mode: object) -> int:
    """Returns the flags for a mode such as `r`, `wb` or `r+`. To h5py, `a` means reading too."""
    text = str(mode or "r")
    return UPDATE if "+" in text or "a" in text else READ if text.startswith("r") else WRITE


def before_functions(hook: Hook, module: Any, reporters: Mapping[str, Callable[..., None]]) -> None:
    """Calls each reporter with its function's arguments. One that this version lacks is passed over."""
    present = {
        name: _patch_calling_first(hook, each) for name, each in reporters.items() if hasattr(module, name)
    }
    hook.wrap_functions(module, present)


def before_method(hook: Hook, kind: type, name: str, reporter: Callable[..., None]) -> None:
    """Calls the reporter with a method's arguments, before the method."""
    hook.wrap(kind, name, _patch_calling_first(hook, reporter))


def before_native_class(hook: Hook, module: Any, name: str, reporter: Callable[..., None]) -> None:
    """Calls the reporter before an object is made, for a class whose `__init__` cannot be replaced."""
    if hasattr(module, name):
        hook.set(module, name, _ClassProxy(getattr(module, name), hook.guarded(reporter)))


def _patch_calling_first(hook: Hook, reporter: Callable[..., None]) -> Callable[..., Any]:
    guarded = hook.guarded(reporter)

    def around(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        guarded(*args, **kwargs)
        return original(*args, **kwargs)

    return around


class _ClassProxy:
    """Stands for a class in calls, in `isinstance`, in annotations, and as a base class."""

    def __init__(self, kind: Any, reporter: Callable[..., None]) -> None:
        self.__wrapped__, self._reporter = kind, reporter

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._reporter(*args, **kwargs)
        return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self.__wrapped__)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self.__wrapped__)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self.__wrapped__,)

    def __or__(self, other: Any) -> Any:
        return self.__wrapped__ | other

    def __ror__(self, other: Any) -> Any:
        return other | self.__wrapped__

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (_Module(self.__wrapped__.__module__), self.__wrapped__.__name__)


class _Module(NamedTuple):
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)
