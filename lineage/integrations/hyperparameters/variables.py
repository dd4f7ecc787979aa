"""The script's variables that hold hyperparameters: constants among its globals, and config objects."""

from __future__ import annotations

import argparse
import ast
import contextlib
import linecache
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any

from lineage.integrations.hyperparameters.constants import Constants
from lineage.provenance.user_code import is_local
from lineage.settings_objects import is_settings

CONFIG_NAME = re.compile(
    r"(?i)(^|_)(args|cfg|conf|configs?|flags|h?params|hp|hps|hyper_?param\w*|opts?|options|settings)$"
)
SCALAR = (bool, int, float, str, type(None), os.PathLike)
Keys = Collection[Collection[Any]]


def script_frames() -> Iterator[FrameType]:
    """Yields the calls under way in the user's own code, the innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_globals.get("__name__") == "__main__" or _is_user_file(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def main_file() -> str:
    """Returns the script's path, or ''. Python deletes its `__file__` before the exit handlers run."""
    main = vars(sys.modules["__main__"])
    return str(main.get("__file__") or getattr(main.get("__loader__"), "path", ""))


def global_values(frames: list[FrameType], file_keys: Keys) -> Iterator[tuple[str, Any]]:
    """Yields the globals that are hyperparameters. `file_keys` are the keys of each config file."""
    main = vars(sys.modules["__main__"])
    constants = Constants(_source_of_script_or_cells(main))
    scopes = [frame.f_locals for frame in frames if frame.f_locals is not frame.f_globals]
    for name, value in list(main.items()):
        # In `def train(lr)` the global `lr` is only a default, or another job's.
        is_shadowed = any(scope.get(name, value) is not value for scope in scopes)
        if name.startswith("_") or name in ("In", "Out") or is_shadowed:
            continue
        if name in constants.changing:  # As in `for config in configs`, while that loop runs.
            yield from [(name, value)] if frames and _is_config(name, value, file_keys) else []
        elif _is_hyperparameter(name, value, constants) or _is_config(name, value, file_keys):
            yield name, value


def local_configs(frame: FrameType, file_keys: Keys) -> Iterator[tuple[str, Any]]:
    """Yields the config objects of a running function, as in `def main(cfg)`."""
    for name, value in list(frame.f_locals.items()) if frame.f_locals is not frame.f_globals else ():
        if name[0] != "_" and name != "self" and _is_config(name, value, file_keys):
            yield name, value


def _is_user_file(path: str) -> bool:
    return not path.startswith("<") and is_local(path)


def _is_config(name: str, value: Any, file_keys: Keys) -> bool:
    """Recognises a config by its type, by its name, or by its having all the keys of a file that was read."""
    kind = type(value)  # `isinstance` would wake a lazy proxy.
    if kind is argparse.Namespace or kind.__name__ == "DictConfig":
        return True
    if issubclass(kind, dict) and any(all(key in value for key in keys) for keys in file_keys):
        return True
    is_named_so = bool(CONFIG_NAME.search(name)) and not issubclass(kind, (ModuleType, type))
    return is_named_so and _is_config_object(value)


def _is_config_object(value: Any) -> bool:
    # A Trainer's integration logs these, without the folder whose name holds the time and the host.
    if any(kind.__name__ == "TrainingArguments" for kind in type(value).__mro__):
        return False
    return not type(value).__module__.startswith(("mindspore.", "lineage.")) and is_settings(value)


def _is_hyperparameter(name: str, value: Any, constants: Constants) -> bool:
    if isinstance(value, ModuleType):
        is_own = _is_user_file(vars(value).get("__file__") or "<")
        return is_own and bool(CONFIG_NAME.search(value.__name__.rpartition(".")[2]))
    if type(value) in (list, tuple):
        return name in constants.fixed and len(value) > 0 and all(isinstance(each, SCALAR) for each in value)
    if isinstance(value, SCALAR) or (type(value).__module__ == "numpy" and getattr(value, "shape", 0) == ()):
        return value is not None and (name in constants.fixed or _is_imported_constant(name, constants))
    if isinstance(value, Mapping) and type(value).__module__ in ("builtins", "collections", "os"):
        return type(value) is dict and name in constants.fixed
    if isinstance(value, type):
        path = getattr(sys.modules.get(value.__module__), "__file__", "<")
        is_own = value.__module__ == "__main__" or _is_user_file(path)
        # A class's defaults would contradict the object that was made of it.
        scopes = [vars(sys.modules["__main__"]), *(frame.f_locals for frame in script_frames())]
        has_object = any(value in type(each).__mro__ for scope in scopes for each in list(scope.values()))
        return is_own and not has_object and is_settings(value) and not hasattr(value, "__dataclass_fields__")
    return _is_config_object(value) and not isinstance(value, tuple)


def _is_imported_constant(name: str, constants: Constants) -> bool:
    """Returns whether a name is a constant of another module of the user's, as in `from config import LR`."""
    for module_name, original in constants.imported(name):
        path = getattr(sys.modules.get(module_name), "__file__", None) or "<"
        if _is_user_file(path) and original in Constants("".join(linecache.getlines(path))).fixed:
            return True
    return False


def _source_of_script_or_cells(main: dict[str, Any]) -> str:
    if "_ih" in main and "__file__" not in main:  # IPython's cells, with their magic turned into Python.
        return "\n".join(cell for cell in main["_ih"] if _is_valid_python(cell))
    words = getattr(sys, "orig_argv", [])
    typed = words[words.index("-c") + 1] if "-c" in words[:-1] else ""
    return "".join(linecache.getlines(main_file())) or typed


def _is_valid_python(source: str) -> bool:
    with contextlib.suppress(SyntaxError, ValueError):
        return bool(ast.parse(source))
    return False
