"""How this process was started, and which of its modules are the user's own."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
import sysconfig
from pathlib import Path
from typing import Any

_OUR_PACKAGE = f"{Path(__file__).resolve().parents[1]}{os.sep}"
_LAUNCHERS = ("msrun", "mpirun", "mpiexec")
_ARGUMENTS_AT_IMPORT = tuple(sys.argv)

loaded_sources: dict[str, bytes] = {}
"""By path, the text that a source file had when it was loaded. The log of file access fills it."""


def main_path() -> str | None:
    """Returns the main module's path, or None in a notebook and for `python -c`."""
    return _source_path(_globals_of(sys.modules.get("__main__")))


def script_path() -> str | None:
    """Returns the main script's path, or None in a notebook and for an installed program."""
    main = main_path()
    return main if main and is_local(main) else None


def local_modules() -> dict[str, dict[str, Any]]:
    """Returns the globals of each loaded module that is the user's own code, by the path of its source."""
    found = ((_source_path(names), names) for names in map(_globals_of, list(sys.modules.values())))
    return {path: names for path, names in found if path and is_local(path)}


def python_command() -> tuple[str, ...]:
    """Returns this process's whole command, with the interpreter first. Scripts often change `sys.argv`."""
    if given := getattr(sys, "orig_argv", None) or _process_command("self"):
        return tuple(given)
    return (sys.executable, *_ARGUMENTS_AT_IMPORT)


@functools.cache
def working_folder() -> str | None:
    """Returns where the command was given, although the script may have changed folder since."""
    names = _globals_of(sys.modules.get("__main__"))
    path, spelled = names.get("__file__"), next(iter(_ARGUMENTS_AT_IMPORT), "")
    # Python joins the script's name to the first working folder, and with `-m` puts that on the path.
    if isinstance(path, str) and spelled and path.endswith(os.sep + spelled):
        return path[: -len(spelled) - 1] or os.sep
    if (spec := names.get("__spec__")) and isinstance(path, str) and is_local(path):
        root = import_folder(path, spec.name)
        if root and root not in os.environ.get("PYTHONPATH", "").split(os.pathsep) and root in sys.path:
            return root
    with contextlib.suppress(OSError):
        return os.getcwd()
    return None


def import_folder(path: str, module: str) -> str | None:
    """Returns the entry of `sys.path` through which a module of this name is found in this file."""
    tail = os.sep + module.replace(".", os.sep)
    ends = (f"{tail}.py", f"{tail}{os.sep}__init__.py")
    return next((path[: -len(end)] or os.sep for end in ends if path.endswith(end)), None)


def launcher() -> tuple[str, ...]:
    """Returns the command that started this process, such as a shell script or `msrun`, if it is known."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        given = tuple(map(str, json.loads(os.environ["LINEAGE_RUN_COMMAND"])))
        return () if given[1:] == python_command()[1:] else given
    parent = _process_command(str(os.getppid()))
    starts = (place for place, word in enumerate(parent[:2]) if os.path.basename(word) in _LAUNCHERS)
    return next((parent[start:] for start in starts), ())


def _process_command(process: str) -> tuple[str, ...]:
    with contextlib.suppress(OSError):
        return tuple(os.fsdecode(Path("/proc", process, "cmdline").read_bytes()).split("\0")[:-1])
    return ()


def _globals_of(module: object) -> dict[str, Any]:
    try:
        # Plain attribute access would make a lazy module load itself.
        names: dict[str, Any] = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return names


def _source_path(names: dict[str, Any]) -> str | None:
    """Returns the real path of the module that has these globals, or None if it has no file."""
    path = names.get("__file__")
    return resolved(path) if isinstance(path, str) and not path.startswith("<") else None


@functools.cache
def resolved(path: str) -> str:
    """Returns the real path of a local file. An installed one is not worth the look at the disk."""
    if not is_local(path):
        return path
    folder, name = os.path.split(path)
    return os.path.realpath(path) if os.path.islink(path) else os.path.join(_real_folder(folder), name)


_real_folder = functools.cache(os.path.realpath)


@functools.lru_cache(maxsize=1 << 15)
def is_local(path: str) -> bool:
    """Returns whether a file is the user's own, and not part of Python or of an installed package."""
    if "site-packages" in path or "dist-packages" in path or path.startswith(_installed_folders()):
        return False
    return not any(
        path.startswith(entry) and path[len(entry) :].split(os.sep)[1] in _pip_installed_names(entry)
        for entry in _sys_path_folders(tuple(sys.path))
        if path[len(entry) : len(entry) + 1] == os.sep
    )


@functools.lru_cache(maxsize=1)
def _sys_path_folders(entries: tuple[object, ...]) -> frozenset[str]:
    texts = [entry for entry in entries if isinstance(entry, str)]
    return frozenset({*texts, *map(os.path.realpath, texts)} - {""})


@functools.cache
def _pip_installed_names(folder: str) -> frozenset[str]:
    """Returns what `pip install --target` put into a folder, which may hold the user's own files too."""
    names: set[str] = set()
    with contextlib.suppress(OSError):
        for record in Path(folder).glob("*.dist-info/RECORD"):
            lines = record.read_text(errors="replace").splitlines()
            names.update(line.partition(",")[0].partition("/")[0] for line in lines)
    return frozenset(names)


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    """Returns the folders of our package, the standard library and installed programs."""
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "scripts")]
    return (
        _OUR_PACKAGE,
        *(os.path.join(each, "") for folder in folders for each in (folder, os.path.realpath(folder))),
    )
