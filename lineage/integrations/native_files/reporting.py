"""Patches that tell the log of file access which path a call is given, and change nothing else."""

from __future__ import annotations

import importlib
import os
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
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


def report_all_as_read(*args: Any, **kwargs: Any) -> None:
    """Notes each argument that is a path, or a list of paths."""
    for given in (*args, *kwargs.values()):
        for path in given if isinstance(given, list) else [given]:
            report(path, READ)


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


def watch(hook: Hook, module_name: str, reporters: Mapping[str, Callable[..., None]]) -> None:
    """Calls each reporter with the arguments of a module's function, class or `Class.method`, before that.

    Name a class alone if it is native, so that its `__init__` cannot be replaced. A function or such a class
    that this version of the library lacks is passed over.
    """
    module, functions = importlib.import_module(module_name), {}
    for name, reporter in reporters.items():
        kind, _, method = name.partition(".")
        if method:
            hook.wrap(getattr(module, kind), method, _wrapper_that_reports_first(hook, reporter))
        elif isinstance(getattr(module, name, None), type):
            hook.set(module, name, _ClassProxy(getattr(module, name), hook.guarded(reporter)))
        elif hasattr(module, name):
            functions[name] = _wrapper_that_reports_first(hook, reporter)
    if functions:
        hook.wrap_functions(module, functions)


def _wrapper_that_reports_first(hook: Hook, reporter: Callable[..., None]) -> Callable[..., Any]:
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
        return pkgutil.resolve_name, (f"{self.__wrapped__.__module__}:{self.__wrapped__.__name__}",)
