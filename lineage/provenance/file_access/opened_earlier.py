"""Finding the files that a script may have opened before it imported us, and whether they changed since.

Nothing tells for sure. A file is found if the command, the loaded code or one of its global values names it.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import io
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from lineage.process.liveness import this_process
from lineage.provenance import user_code
from lineage.provenance.file_access.exclusions import is_excluded_folder
from lineage.provenance.file_access.hook import CONFIG_SUFFIXES, NATIVE_LIBRARIES
from lineage.provenance.file_access.log import FileLog

_SUFFIXES = (*CONFIG_SUFFIXES, ".npy", ".npz", ".csv", ".tsv", ".txt", ".jsonl", ".pkl", ".h5", ".ckpt")
_SUFFIX = re.compile(rb"\.(?:%b)(?![\w.])" % "|".join(suffix[1:] for suffix in _SUFFIXES).encode())
_PATH_START = re.compile(rb"""["'][^"'\n]*$""")
_BARE_PATH_START = re.compile(rb"""[\s"'\[,=][^\s"'\[,=]*$""")
# A script also names what it writes, and an earlier run may have left that behind.
_RESULT = re.compile(r"result|metric|score|histor|output|predict|report|summary|stats|\blogs?\b")
_CONFIG_FOLDERS = ("", "config", "configs", "conf")
_MAX_NAMES = 300
_START_MARGIN_SECONDS = 0.05
_NOT_SEEN = "the code names it, but may have opened it, if at all, before files were watched"
_EDITED = "it was edited after the process began, perhaps after it was used"


def catch_up(log: FileLog) -> None:
    """Logs the modules that are loaded already, and the files that they may have opened."""
    hook, modules = log.hook, user_code.local_modules()
    hook.send("library", *NATIVE_LIBRARIES.intersection(sys.modules))
    for path, names in modules.items():
        hook.take_text(path, "module", _EDITED if _was_edited_since_loaded(path, names) else None)
    log.refresh()
    if not _has_only_imported(modules):
        hook.send("unseen", "the script ran before it imported lineage")
    for path, was_opened in _named_files(modules).items():
        if not is_excluded_folder(os.path.dirname(path)):
            note = _EDITED if _was_edited_since_loaded(path, {}) else None if was_opened else _NOT_SEEN
            if note is None:
                hook.report(path, os.O_RDONLY)
            elif path.endswith(CONFIG_SUFFIXES):
                hook.take_text(path, "settings", note)
            else:
                hook.send("named", path)


def _has_only_imported(modules: Mapping[str, Mapping[str, Any]]) -> bool:
    """Returns whether the user's code so far is nothing but `import` lines that are still running."""
    lines, frame = {}, sys._getframe().f_back
    while frame:
        lines[user_code.resolved(os.path.abspath(frame.f_code.co_filename))] = frame.f_lineno
        frame = frame.f_back
    for path in modules:
        try:
            statements = ast.parse(user_code.loaded_sources[path]).body
        except (KeyError, SyntaxError, ValueError):
            return False
        for each in statements:
            is_docstring = isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)
            is_harmless = is_docstring or isinstance(each, (ast.Import, ast.ImportFrom, ast.FunctionDef))
            if each.lineno <= lines.get(path, each.lineno) and not is_harmless:
                return False
    return bool(modules)


def _named_files(modules: Mapping[str, Mapping[str, Any]]) -> dict[str, bool]:
    """Returns each existing file, and whether it is certain that it was opened."""
    if not hasattr(sys.modules.get("__main__"), "__file__") and not (modules or notebook_cells()):
        return {}  # The script has not begun.
    here = [os.getcwd(), user_code.working_folder() or ""]
    # A kernel's arguments name its connection file, which holds the key to it.
    words = [] if notebook_cells() else sys.argv[1:]
    names = [(word.rpartition("=")[2], "", False) for word in words]
    for cell in notebook_cells():
        names += [(name, "", False) for name in _paths_in_text(cell.encode(), _PATH_START)]
    for path, values in modules.items():
        folder, source = os.path.dirname(path), user_code.loaded_sources.get(path, b"")
        names += [(name, folder, is_open) for name, is_open in _paths_in_globals(values)]
        names += [(name, folder, False) for name in _paths_in_text(source, _PATH_START)]
    found: dict[str, bool] = {}
    waiting = [each for each in dict.fromkeys(names) if each[0].endswith(_SUFFIXES)]
    for name, folder, is_open in waiting:  # It grows by what settings files name in turn.
        starts = dict.fromkeys(filter(None, [*here, folder]))
        places = (os.path.join(start, sub, name) for sub in _CONFIG_FOLDERS for start in starts)
        place = next(map(os.path.normpath, filter(os.path.isfile, places)), None)
        if place is None or not (is_open or not _RESULT.search(os.path.basename(place))):
            continue
        if place not in found and place.endswith(CONFIG_SUFFIXES) and len(waiting) < _MAX_NAMES:
            with contextlib.suppress(OSError), open(place, "rb") as file:
                inner = _paths_in_text(file.read(1 << 17), _BARE_PATH_START)
                waiting += [(each, os.path.dirname(place), False) for each in inner][:_MAX_NAMES]
        found[place] = is_open or found.get(place, False)
    return found


def notebook_cells() -> list[str]:
    """Returns the cells that IPython has run or is running, in order, and none where it runs a script."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    history = getattr(get_shell and get_shell(), "history_manager", None)
    cells = history.input_hist_raw if history and not user_code.script_path() else []
    return [cell for cell in cells if cell.strip()]


def _was_edited_since_loaded(path: str, module: Mapping[str, Any]) -> bool:
    """Returns whether a file is newer than the process, unless bytecode shows that this text ran."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    if status.st_mtime < _process_start_time() or status.st_mtime > time.time() + 1:
        return False
    facts = b"".join((int(each) % 2**32).to_bytes(4, "little") for each in (status.st_mtime, status.st_size))
    with contextlib.suppress(OSError):
        return Path(module.get("__cached__") or "").read_bytes()[8:16] != facts
    return True


@functools.cache
def _process_start_time() -> float:
    """Returns the process's start, a moment late, so that a file written just before is surely older."""
    process, now = this_process(), time.time() + _START_MARGIN_SECONDS
    if process is None:
        return now - time.process_time()
    return now - time.clock_gettime(time.CLOCK_BOOTTIME) + process.start / os.sysconf("SC_CLK_TCK")


def _paths_in_text(text: bytes, start: re.Pattern[bytes]) -> Iterator[str]:
    """Yields the names of data and config files in a text. `start` finds where a name begins."""
    for suffix in _SUFFIX.finditer(text):
        if stem := start.search(text[max(0, suffix.start() - 200) : suffix.start()]):
            yield os.fsdecode(stem[0][1:] + suffix[0])


def _paths_in_globals(values: Mapping[str, Any], depth: int = 0) -> Iterator[tuple[str, bool]]:
    """Yields the possible paths among globals and parsed flags, each with whether it was surely opened."""
    for value in list(values.values()):
        kind = type(value)  # `isinstance` would wake a lazy proxy.
        if kind is str or issubclass(kind, PurePath):
            yield str(value), False
        elif kind in (io.TextIOWrapper, io.BufferedReader):
            with contextlib.suppress(AttributeError, TypeError, ValueError):
                yield from [(os.fsdecode(value.name), True)] if value.mode in ("r", "rt", "rb") else []
        elif not depth and kind.__name__ in ("Namespace", "SimpleNamespace", "Config"):
            yield from _paths_in_globals(getattr(value, "__dict__", {}), 1)
