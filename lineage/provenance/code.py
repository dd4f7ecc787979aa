"""Which code this process runs: how it was started, its own source files, and their place in git."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lineage.provenance.git import repository_of, runs_uncommitted_files, with_git_state
from lineage.run import Code

_MAX_FILES = 500
_OUR_PACKAGE = f"{Path(__file__).resolve().parents[1]}{os.sep}"
_LAUNCHERS = ("msrun", "mpirun", "mpiexec")
_ARGUMENTS_AT_IMPORT = tuple(sys.argv)

loaded_sources: dict[str, bytes] = {}
"""By path, the text that a source file had when it was loaded. The log of file access fills it."""


def current_code() -> Code:
    """Returns this process's command, source files and git state."""
    main = _source_path(_globals_of(sys.modules.get("__main__")))
    script = script_path()
    code = Code(command=tuple(sys.argv), working_folder=working_folder(), launcher=launcher())
    if main is None:  # A notebook, or `python -c`.
        start = os.getcwd()
    elif first := script or next(iter(local_modules()), None):
        start = os.path.dirname(first)
    else:  # An installed program that imports no local module has no project.
        return code
    repository = repository_of(start)
    folder = repository or start
    code = with_new_modules(replace(code, folder=folder, script=script and os.path.relpath(script, folder)))
    return with_git_state(code) if repository else code


def command_code(command: tuple[str, ...], script: str | None, sources: Mapping[str, bytes | None]) -> Code:
    """Returns the code of a command that is given in this process's folder, from the texts that it ran."""
    start = os.path.dirname(script) if script else working_folder() or os.sep
    folder = (repository := repository_of(start)) or start
    kept = [(path, text) for path, text in sources.items() if text is not None][:_MAX_FILES]
    files = {relative_name(path, folder): _source_digest(text) for path, text in sorted(kept)}
    code = Code(
        command, folder, script and relative_name(script, folder), files, working_folder=working_folder()
    )
    return with_git_state(code) if repository else code


def _source_digest(text: bytes) -> str:
    return f"sha256:{hashlib.sha256(text).hexdigest()}"


def with_new_modules(code: Code) -> Code:
    """Adds what has been imported since. A file that is already listed keeps the digest that it had."""
    if code.folder is None:
        return code
    files = dict(code.files)
    for path in local_modules():
        name = relative_name(path, code.folder)
        if name not in files and (len(files) < _MAX_FILES or name == code.script):
            with contextlib.suppress(OSError):
                text = loaded_sources[path] if path in loaded_sources else Path(path).read_bytes()
                files[name] = _source_digest(text)
    if len(files) == len(code.files):
        return code
    code = replace(code, files=dict(sorted(files.items())))
    return replace(code, dirty=runs_uncommitted_files(code)) if code.dirty is False else code


def relative_name(path: str, folder: str) -> str:
    """Returns the path relative to the folder."""
    # `relpath` takes ten times as long, and there may be hundreds of files.
    return path[len(folder) + 1 :] if path.startswith(folder + os.sep) else os.path.relpath(path, folder)


def script_path() -> str | None:
    """Returns the main script's path, or None in a notebook and for an installed program."""
    main = _source_path(_globals_of(sys.modules.get("__main__")))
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
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "scripts")]
    return (
        _OUR_PACKAGE,
        *(os.path.join(each, "") for folder in folders for each in (folder, os.path.realpath(folder))),
    )
