"""Reading the objects that projects keep their configs in, without importing the libraries behind them."""

from __future__ import annotations

import argparse
import collections
import contextlib
import dataclasses
import inspect
import re
import sys
import types
from collections.abc import Iterable, Mapping, Set, ValuesView
from typing import Any

_CONFIG_NAME = re.compile(
    r"(?i:config|cfg|settings|hparams|hyper_?param)|(?:Conf|Args|Arguments|Opts?|Options|Params)(?![a-z])"
    r"|^(?:conf|args|opts?|options|params)$"
)
_DATA_LIBRARIES = ("numpy", "h5py", "zarr", "xarray", "shelve", "datasets", "pandas")
_RESOLVER = re.compile(r"\$\{\s*(?!oc\.|hydra:|now:)[\w.]+:")
_STORE_NAME = re.compile(r"_(d|dict|data|store|values|items|cfg|conf|config|settings|args|options|params)_*$")


def is_record(value: Any) -> bool:
    """Tell whether its class says that it is named values: a mapping, dataclass, Namespace and the like."""
    kind = type(value)
    return not _is_from_data_library(kind) and (
        isinstance(value, (Mapping, argparse.Namespace, types.SimpleNamespace))
        or _declared_fields(kind) is not None
        or _inherits_from(kind, "pydantic", "BaseModel")
        or _inherits_from(kind, "ml_collections", "ConfigDict")
    )


def is_settings(value: Any) -> bool:
    """Tell whether it is a record, or a class or object that is named like a config."""
    return is_record(value) or (_is_named_as_config(value) and members_of(value) is not None)


def is_nested_settings(value: Any, parents: tuple[Any, ...]) -> bool:
    """Tell whether an object in a config is a config too, and not a network, a logger or a tokenizer."""
    kind = type(value)
    if isinstance(value, type):
        holder = parents[-1] if parents else None
        owners = (holder if isinstance(holder, type) else type(holder)).__mro__
        is_inner = any(value.__qualname__.startswith(f"{each.__qualname__}.") for each in owners)
        return is_inner or _is_named_as_config(value)
    if _is_named_as_config(value) or any(kind is type(each) for each in parents):
        return True
    # Of the others, only a bare holder of attributes: it does nothing, and has no text of its own.
    methods = (each for base in kind.__mro__[:-1] for each in vars(base).items())
    return all(name == "__init__" or not callable(member) for name, member in methods)


def members_of(value: Any) -> Mapping[Any, Any] | None:
    """Return its named values, or None for what has none, such as text, a list, a function or a network."""
    kind = type(value)
    if _is_from_data_library(kind):
        return None
    if isinstance(value, Mapping):
        if _inherits_from(kind, "configparser", "SectionProxy"):
            return _interpolate_ini(value)
        is_lazy = _inherits_from(kind, "omegaconf", "DictConfig")
        return _resolve_omegaconf(value, list(value)) if is_lazy else value
    if isinstance(value, (argparse.Namespace, types.SimpleNamespace)):
        return vars(value)
    if (fields := _declared_fields(kind)) is not None:
        return {name: getattr(value, name, None) for name in fields}
    if _inherits_from(kind, "pydantic", "BaseModel"):
        return dict(iter(value))
    if _inherits_from(kind, "ml_collections", "ConfigDict"):
        return dict(value.items())
    if _inherits_from(kind, "absl", "FlagValues"):
        return {name: value[name].value for name in value}
    return _public_attributes(value)


def is_list(value: Any) -> bool:
    """Tell whether it is a list or the like. A user's own sequence may load a sample for each item."""
    lists = list, tuple, range, Set, collections.deque, collections.UserList, ValuesView
    return isinstance(value, lists) or _inherits_from(type(value), "omegaconf", "ListConfig")


def items_of(value: Any) -> Iterable[Any]:
    is_lazy = _inherits_from(type(value), "omegaconf", "ListConfig")
    return _resolve_omegaconf(value, range(len(value))).values() if is_lazy else value


def _resolve_omegaconf(config: Any, keys: Iterable[Any]) -> dict[Any, Any]:
    """Return OmegaConf's values. One that cannot be resolved, such as `???`, stays as written."""
    omegaconf = sys.modules["omegaconf"]
    written = omegaconf.OmegaConf.to_container(config, resolve=False)
    values = {key: written[key] for key in keys}
    for key, value in values.items():
        # A resolver such as `${random:}` would give us another value than the script, and change its next.
        if not (isinstance(value, str) and _RESOLVER.search(value)):
            with contextlib.suppress(omegaconf.errors.OmegaConfBaseException):
                values[key] = config[key]
    return values


def _interpolate_ini(section: Any) -> dict[str, Any]:
    """Return an INI section's values. What cannot be interpolated, as a log's format, stays as written."""
    values = {}
    for key in section:
        try:
            values[key] = section[key]
        except sys.modules["configparser"].Error:
            values[key] = section.get(key, raw=True)
    return values


def _declared_fields(kind: type) -> Iterable[str] | None:
    """Return the fields of a dataclass, a named tuple, or a class made with attrs or msgspec."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if hasattr(kind, "__attrs_attrs__"):
        return [field.name for field in kind.__attrs_attrs__]
    return getattr(kind, "_fields" if issubclass(kind, tuple) else "__struct_fields__", None)


def _public_attributes(value: Any) -> dict[str, Any] | None:
    """Return the public values of a module, a class, or an object and its class. No property is run."""
    if isinstance(value, types.ModuleType):
        return {name: each for name, each in _only_public(vars(value)).items() if not _is_definition(each)}
    kind = value if isinstance(value, type) else type(value)
    if not _may_be_config(value, kind):
        return None
    shared = {name: each for base in reversed(kind.__mro__[:-1]) for name, each in vars(base).items()}
    own = {} if value is kind else dict(getattr(value, "__dict__", {}))
    found = {name: each for name, each in shared.items() if not hasattr(type(each), "__get__")}
    for name, member in shared.items():
        if isinstance(member, types.MemberDescriptorType) and value is not kind:
            with contextlib.suppress(AttributeError):  # A slot that was never set.
                own[name] = member.__get__(value)
    # Classes that check their settings keep each behind a property, under its name with an underscore.
    checked = (name for name, member in shared.items() if isinstance(member, property))
    found.update({name: own[f"_{name}"] for name in checked if f"_{name}" in own})
    # A wrapper, such as mmengine's `Config`, answers from a private dict.
    if "__getattr__" in shared or "__getitem__" in shared:
        for name, held in own.items():
            if str(name).startswith("_") and isinstance(held, Mapping) and _STORE_NAME.search(name):
                found.update(members_of(held) or {})
    return _only_public({**found, **own})


def _may_be_config(value: Any, kind: type) -> bool:
    """Rule out text, lists, arrays, functions, built-in classes and MindSpore's networks."""
    if any(base.__module__.startswith("mindspore.") for base in kind.__mro__):
        return _is_named_as_config(value)
    if value is kind:
        return str(kind.__module__) != "builtins"
    is_other = isinstance(value, (str, bytes, int, float, BaseException)) or is_list(value)
    is_other = is_other or inspect.isroutine(value) or hasattr(kind, "shape") or hasattr(kind, "__fspath__")
    return not is_other and (hasattr(value, "__dict__") or hasattr(kind, "__slots__"))


def _only_public(members: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the names that start with an underscore."""
    return {name: each for name, each in members.items() if not str(name).startswith("_")}


def _is_definition(member: Any) -> bool:
    """Tell whether a config module has imported or defined a member, rather than set it."""
    if isinstance(member, type):
        return not _is_named_as_config(member) or not _public_attributes(member)
    is_import = inspect.ismodule(member) or type(member).__module__ in ("__future__", "typing", "logging")
    return is_import or inspect.isroutine(member) or type(member).__name__ in ("ArgumentParser", "_Environ")


def _is_named_as_config(value: Any) -> bool:
    kind = value if isinstance(value, type) else type(value)
    return any(_CONFIG_NAME.search(base.__name__) for base in kind.__mro__)


def _is_from_data_library(kind: type) -> bool:
    """Tell whether it is a class of numpy, h5py or the like, whose mappings load data for each key."""
    return any(str(base.__module__).partition(".")[0] in _DATA_LIBRARIES for base in kind.__mro__)


def _inherits_from(kind: type, package: str, name: str) -> bool:
    return package in sys.modules and any(
        base.__name__ == name and base.__module__.partition(".")[0] == package for base in kind.__mro__
    )
