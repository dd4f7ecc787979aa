"""The user's values, found in what argparse returned, in settings files, and among the script's variables."""

from __future__ import annotations

import argparse
import ast
import configparser
import contextlib
import json
import linecache
import os
import re
import sys
from collections.abc import Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any

from lineage.integrations.hyperparameters.argparse import parsed
from lineage.integrations.hyperparameters.constants import Constants
from lineage.provenance.code import is_local
from lineage.provenance.snapshot.watcher import opened_settings
from lineage.settings_objects import is_settings, members_of
from lineage.values import flatten, plain

_SETTINGS_VARIABLE = re.compile(
    r"(?i)(^|_)(args|cfg|conf|configs?|flags|h?params|hp|hps|hyper_?param\w*|opts?|options|settings)$"
)
_MAX_LEAVES = 1000
_LEAF = (bool, int, float, str, type(None), os.PathLike)


def script_frames() -> Iterator[FrameType]:
    """The calls under way in the user's own code, the innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_globals.get("__name__") == "__main__" or _is_users(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def _is_users(path: str) -> bool:
    return not path.startswith("<") and is_local(path)


def found_values() -> dict[str, Any]:
    """Arguments and constants stand under their own names, and the rest under that of its object or file."""
    main = vars(sys.modules["__main__"])
    variables = dict(_variables(main))
    arguments = [
        each for path, each in parsed if path == main.get("__file__") or path[:1] == "<" or is_local(path)
    ]
    arguments += [each for each in variables.values() if type(each) is argparse.Namespace]
    objects = {
        name: _read(each) for name, each in variables.items() if not any(each is one for one in arguments)
    }
    values = {name: each for name, each in objects.items() if each != {}}
    flat = {key: value for each in arguments for key, value in _read(each).items()}
    # A project that merges its file and its flags in one object goes by that object.
    for name, each in list(values.items()):
        if flat and isinstance(each, dict) and _SETTINGS_VARIABLE.search(name) and flat.keys() <= each.keys():
            flat = values.pop(name)
    # `lr = args.lr * devices` is what the training uses, and must not be lost behind the argument.
    hidden = {name: each for name, each in values.items() if flat.get(name, each) != each}
    hidden = {name: each for name, each in hidden.items() if not isinstance(each, dict)}
    values.update(flat, **({"globals": hidden} if hidden else {}))
    for path, content in opened_settings().items():
        held = _read(_parsed(path, content))
        known = [values, *(each for each in values.values() if isinstance(each, dict))]
        if isinstance(held, dict) and not any(held.keys() <= each.keys() for each in known):
            folder, name = os.path.split(os.path.splitext(path)[0])
            values.setdefault(name if name not in values else f"{os.path.basename(folder)}_{name}", held)
    return values


def _variables(main: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    constants = Constants(_main_source(main))
    for name, value in list(main.items()):
        if not name.startswith("_") and name not in ("In", "Out") and _is_setting(name, value, constants):
            yield name, value
    # `def main(cfg)`, as with Hydra, or `args = parse()` in a function.
    for frame in reversed(list(script_frames())):
        for name, value in list(frame.f_locals.items()):
            is_named = frame.f_locals is not main and _SETTINGS_VARIABLE.search(name)
            if is_named and name[0] != "_" and not isinstance(value, ModuleType) and _holds_settings(value):
                yield name, value


def _holds_settings(value: Any) -> bool:
    return not type(value).__module__.startswith(("mindspore.", "lineage.")) and is_settings(value)


def _is_setting(name: str, value: Any, constants: Constants) -> bool:
    if isinstance(value, ModuleType):
        is_own = _is_users(vars(value).get("__file__") or "<")
        return is_own and bool(_SETTINGS_VARIABLE.search(value.__name__.rpartition(".")[2]))
    if name in constants.changing:
        return False
    if type(value) in (list, tuple):
        return (
            name in constants.fixed
            and 0 < len(value) <= 32
            and all(isinstance(each, _LEAF) for each in value)
        )
    if isinstance(value, _LEAF) or (
        type(value).__module__ == "numpy" and getattr(value, "shape", None) == ()
    ):
        return value is not None and (name in constants.fixed or _is_imported(name, value, constants))
    if isinstance(value, Mapping) and type(value).__module__ in ("builtins", "collections", "os"):
        return type(value) is dict and (name in constants.fixed or bool(_SETTINGS_VARIABLE.search(name)))
    if isinstance(value, type):
        is_own = value.__module__ == "__main__" or _is_users(
            getattr(sys.modules.get(value.__module__), "__file__", "<")
        )
        # A class's defaults would contradict the object that was made of it.
        has_object = any(type(each) is value for each in list(vars(sys.modules["__main__"]).values()))
        return is_own and not has_object and is_settings(value) and not hasattr(value, "__dataclass_fields__")
    return _holds_settings(value) and not (isinstance(value, tuple) and not _SETTINGS_VARIABLE.search(name))


def _is_imported(name: str, value: Any, constants: Constants) -> bool:
    """Whether a name is a constant of another module of the user's, as in `from config import LR`."""
    for module_name, original in constants.imported(name):
        path = getattr(sys.modules.get(module_name), "__file__", None) or "<"
        if _is_users(path) and original in Constants("".join(linecache.getlines(path))).fixed:
            return True
    return False


def _main_source(main: dict[str, Any]) -> str:
    if "_ih" in main and "__file__" not in main:  # IPython's cells, with their magic turned into Python.
        return "\n".join(cell for cell in main["_ih"] if _parses(cell))
    words = getattr(sys, "orig_argv", [])
    return "".join(linecache.getlines(main.get("__file__") or "")) or (
        words[words.index("-c") + 1] if "-c" in words[:-1] else ""
    )


def _parses(source: str) -> bool:
    with contextlib.suppress(SyntaxError, ValueError):
        return bool(ast.parse(source))
    return False


def _read(value: Any) -> Any:
    """A value in plain types, without a mapping's tensors. Empty if it is too large to be settings."""
    members = (
        None
        if isinstance(value, (*_LEAF, list, tuple)) and not hasattr(value, "_fields")
        else members_of(value)
    )
    if members is None:
        return plain(value, paths=True)
    if len(members) > _MAX_LEAVES or any(hasattr(type(each), "asnumpy") for each in members.values()):
        members = {
            key: each
            for key, each in members.items()
            if isinstance(each, _LEAF) and len(members) <= _MAX_LEAVES
        }
    read = plain(members, paths=True)
    return read if len(flatten(read)) <= _MAX_LEAVES else {}


def _parsed(path: str, content: bytes) -> Any:
    """A settings file's values, parsed by the library that the script has loaded. None if that fails."""
    with contextlib.suppress(Exception):
        ending = os.path.splitext(path)[1].lower()
        if ending == ".json":
            return json.loads(content)
        if ending in (".yaml", ".yml"):
            # The model zoo's files go on with help texts, as further documents.
            return next(sys.modules["yaml"].safe_load_all(content))
        text = content.decode("utf-8-sig")
        if ending == ".toml":
            return next(
                sys.modules[name] for name in ("tomllib", "tomli", "toml") if name in sys.modules
            ).loads(text)
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(text)
        return {name: dict(section) for name, section in parser.items() if section}
    return None
