"""Finding the files that a script may have opened before they were watched, and whether they changed since.

Nothing tells for sure. A file is found if the command, the loaded code or one of its global values names it.
"""

from __future__ import annotations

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
from lineage.provenance import code

SETTINGS_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".gin")
_SUFFIXES = (*SETTINGS_SUFFIXES, ".npy", ".npz", ".csv", ".tsv", ".txt", ".jsonl", ".pkl", ".h5", ".ckpt")
_SUFFIX = re.compile(rb"\.(?:%b)(?![\w.])" % "|".join(suffix[1:] for suffix in _SUFFIXES).encode())
_PATH_START = re.compile(rb"""["'][^"'\n]*$""")
_BARE_PATH_START = re.compile(rb"""[\s"'\[,=][^\s"'\[,=]*$""")
# A script also names what it writes, and an earlier run may have left that behind.
_RESULT = re.compile(r"result|metric|score|histor|output|predict|report|summary|stats|\blogs?\b")
_SETTINGS_FOLDERS = ("", "config", "configs", "conf")
_MAX_NAMES = 300
_CLOCK_GRAIN_SECONDS = 0.05


def named_files(modules: Mapping[str, Mapping[str, Any]]) -> dict[str, bool]:
    """Each existing file, and whether it is certain that it was opened."""
    if not hasattr(sys.modules.get("__main__"), "__file__") and not (modules or notebook_cells()):
        return {}  # The script has not begun.
    here = [os.getcwd(), code.working_folder() or ""]
    # A kernel's arguments name its connection file, which holds the key to it.
    words = [] if notebook_cells() else sys.argv[1:]
    names = [(word.rpartition("=")[2], "", False) for word in words]
    names += [
        (name, "", False) for cell in notebook_cells() for name in _named_in(cell.encode(), _PATH_START)
    ]
    for path, values in modules.items():
        folder = os.path.dirname(path)
        names += [(name, folder, is_open) for name, is_open in _held_in(values)]
        names += [
            (name, folder, False) for name in _named_in(code.loaded_sources.get(path, b""), _PATH_START)
        ]
    found: dict[str, bool] = {}
    waiting = [each for each in dict.fromkeys(names) if each[0].endswith(_SUFFIXES)]
    for name, folder, is_open in waiting:  # It grows by what settings files name in turn.
        starts = dict.fromkeys(filter(None, [*here, folder]))
        places = (os.path.join(start, sub, name) for sub in _SETTINGS_FOLDERS for start in starts)
        place = next(map(os.path.normpath, filter(os.path.isfile, places)), None)
        if place is None or not (is_open or not _RESULT.search(os.path.basename(place))):
            continue
        if place not in found and place.endswith(SETTINGS_SUFFIXES) and len(waiting) < _MAX_NAMES:
            with contextlib.suppress(OSError), open(place, "rb") as file:
                inner = _named_in(file.read(1 << 17), _BARE_PATH_START)
                waiting += [(each, os.path.dirname(place), False) for each in inner][:_MAX_NAMES]
        found[place] = is_open or found.get(place, False)
    return found


def notebook_cells() -> list[str]:
    """The cells that IPython has run or is running, in order. Empty where it runs a script."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    history = getattr(get_shell and get_shell(), "history_manager", None)
    return (
        [cell for cell in history.input_hist_raw if cell.strip()]
        if history and not code.script_path()
        else []
    )


def edited_since_loaded(path: str, module: Mapping[str, Any]) -> bool:
    """Whether a file is newer than the process, unless the module's bytecode shows that this text ran."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    if status.st_mtime < process_began() or status.st_mtime > time.time() + 1:
        return False
    facts = b"".join((int(each) % 2**32).to_bytes(4, "little") for each in (status.st_mtime, status.st_size))
    with contextlib.suppress(OSError):
        return Path(module.get("__cached__") or "").read_bytes()[8:16] != facts
    return True


@functools.cache
def process_began() -> float:
    """A moment late, so that a file which was written just before is certain to be older."""
    process, now = this_process(), time.time() + _CLOCK_GRAIN_SECONDS
    if process is None:
        return now - time.process_time()
    return now - time.clock_gettime(time.CLOCK_BOOTTIME) + process.start / os.sysconf("SC_CLK_TCK")


def _named_in(text: bytes, start: re.Pattern[bytes]) -> Iterator[str]:
    for suffix in _SUFFIX.finditer(text):
        if stem := start.search(text[max(0, suffix.start() - 200) : suffix.start()]):
            yield os.fsdecode(stem[0][1:] + suffix[0])


def _held_in(values: Mapping[str, Any], depth: int = 0) -> Iterator[tuple[str, bool]]:
    """`with open(...) as file` leaves the closed file among a module's names, and parsed flags stay too."""
    for value in list(values.values()):
        kind = type(value)  # `isinstance` would wake a lazy proxy.
        if kind is str or issubclass(kind, PurePath):
            yield str(value), False
        elif kind in (io.TextIOWrapper, io.BufferedReader):
            with contextlib.suppress(AttributeError, TypeError, ValueError):
                yield from [(os.fsdecode(value.name), True)] if value.mode in ("r", "rt", "rb") else []
        elif not depth and kind.__name__ in ("Namespace", "SimpleNamespace", "Config"):
            yield from _held_in(getattr(value, "__dict__", {}), 1)
