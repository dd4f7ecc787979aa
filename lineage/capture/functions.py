"""A user's function or object in a pipeline, by its name and a digest of its source. It is never called."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import textwrap
import types
from typing import Any

from lineage.run import Operation
from lineage.values import plain

_MAX_SETTING_ITEMS = 16


def describe_code(thing: Any) -> Operation:
    """Its parameters are `digest`, and the plain values that it was bound to or built with."""
    if isinstance(thing, functools.partial):
        inner = describe_code(thing.func)
        bound = {**{f"argument_{index}": each for index, each in enumerate(thing.args)}, **thing.keywords}
        return Operation(inner.name, {**inner.params, **_settings(bound)})
    if isinstance(thing, types.MethodType):
        owner = describe_code(thing.__self__)
        return Operation(f"{owner.name}.{thing.__name__}", owner.params)
    if isinstance(thing, types.FunctionType):
        function = inspect.unwrap(thing)
        function = function if isinstance(function, types.FunctionType) else thing
        return Operation(
            thing.__name__, {**_settings(_bound_values(function)), "digest": _digest((function.__code__,))}
        )
    if isinstance(thing, types.GeneratorType):
        return Operation(thing.__name__, {"digest": _digest((thing.gi_code,))})
    codes = _methods(type(thing))
    if not codes:
        return Operation(thing.__name__ if inspect.isroutine(thing) else type(thing).__name__)
    # Other attributes are state, such as a counter, which would make equal pipelines differ.
    arguments = {name for code in codes if code.co_name == "__init__" for name in inspect.getargs(code).args}
    held = {name.lstrip("_"): each for name, each in getattr(thing, "__dict__", {}).items()}
    settings = _settings({name: each for name, each in held.items() if name in arguments})
    return Operation(type(thing).__name__, {**settings, "digest": _digest(codes)})


def _bound_values(function: types.FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ())))
    return {**closure_of(function), **defaults, **(function.__kwdefaults__ or {})}


def closure_of(function: types.FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # Not assigned yet.
            values[name] = cell.cell_contents
    return values


def _methods(kind: type) -> tuple[types.CodeType, ...]:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    functions = (each.__func__ if isinstance(each, (staticmethod, classmethod)) else each for each in members)
    return tuple(each.__code__ for each in functions if isinstance(each, types.FunctionType))


def _settings(values: dict[str, Any]) -> dict[str, Any]:
    return {name: plain(value) for name, value in values.items() if _is_setting(value)}


def _is_setting(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return 0 < len(value) <= _MAX_SETTING_ITEMS and all(isinstance(each, (int, float)) for each in value)
    return isinstance(value, (int, float)) or (isinstance(value, str) and len(value) <= 200)


def _digest(codes: tuple[types.CodeType, ...]) -> str:
    sources = (_source(code, code.co_filename) for code in codes)
    return hashlib.sha256("\n".join(sources).encode(errors="replace")).hexdigest()[:16]


@functools.lru_cache(maxsize=1024)
def _source(code: types.CodeType, file_name: str) -> str:
    """Equal code in two files may have different text, so the cache goes by the file's name too."""
    # What `inspect` gives for a lambda is the whole line around it.
    if code.co_name != "<lambda>":
        with contextlib.suppress(OSError, SyntaxError):
            return textwrap.dedent(inspect.getsource(code))
    return _compiled(code)


def _compiled(value: Any) -> str:
    if isinstance(value, types.CodeType):
        return f"{value.co_code.hex()} {value.co_names} {[_compiled(each) for each in value.co_consts]}"
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
