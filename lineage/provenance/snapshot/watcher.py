"""Taking the text of source and settings files at the moment when this process uses them.

Python reports each file that it opens and each module that it runs to an audit hook, so nothing is patched.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import stat
import sys
import threading
from collections import Counter
from typing import Any, NamedTuple

from lineage.disk import cache_folder, is_marker
from lineage.provenance import code
from lineage.provenance.snapshot.opened_earlier import SETTINGS_SUFFIXES, edited_since_loaded, named_files
from lineage.provenance.snapshot.redacting import is_credential_file
from lineage.summary.names import is_record_name

MAX_FILES = 2000
_MAX_SOURCE_BYTES = 1 << 20
_MAX_SETTINGS_BYTES = 128 << 10
_MAX_JSON_FILES = 16  # More in one folder are taken for a dataset's labels.
_MAX_INPUTS = 200
_MAX_OUTPUTS = 10_000
_EVENTS = frozenset({"open", "exec", "os.rename", "os.mkdir"})
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/run/", "/etc/", "/usr/lib", "/usr/share/", "/usr/local/Ascend/")
_NOT_SEEN = "the code names it, but may have opened it, if at all, before files were watched"
_EDITED = "it was edited after the process began, perhaps after it was used"

Stamp = tuple[int, int]


class Taken(NamedTuple):
    kind: str
    stamp: Stamp
    content: bytes | None
    note: str | None
    """Why there is no content, or why it is in doubt."""


class Watcher:
    """What this process has used and written, by absolute path. Other threads copy a dict to read it."""

    def __init__(self) -> None:
        self.taken: dict[str, Taken] = {}
        self.inputs: dict[str, tuple[Stamp | None, bool]] = {}
        """Other files that it read, or past a limit their folders, and whether we saw that happen."""
        self.outputs: dict[str, None] = {}
        self.data_folders: set[str] = set()
        self.variables = dict(os.environ)
        self.changes = 0
        """Grows with `taken` and `inputs`."""
        self._json_files: Counter[str] = Counter()
        self._thread = threading.local()

    def catch_up(self) -> None:
        """Takes the modules that are loaded already, and the files that they may have opened."""
        self._thread.is_ours = True
        try:
            modules = code.local_modules()
            for path, names in modules.items():
                if path not in self.taken:
                    self._take(path, "module", _EDITED if edited_since_loaded(path, names) else None)
            for word in code.launcher():
                folders = (os.environ.get("LINEAGE_RUN_FOLDER"), code.working_folder())
                for folder in filter(None, folders) if word.endswith(".sh") else ():
                    self._take(os.path.normpath(os.path.join(folder, word)), "launcher")
            # `lineage run` starts us as the first such file is opened, so none can have been missed.
            unmissed = getattr(sys.modules.get("_lineage_early"), "_SETTINGS_SUFFIXES", ())
            for path, was_opened in named_files(modules).items():
                if not (_is_foreign(os.path.dirname(path)) or path.endswith(unmissed)):
                    edited = _EDITED if edited_since_loaded(path, {}) else None
                    self._read(path, edited or (None if was_opened else _NOT_SEEN))
        finally:
            self._thread.is_ours = False

    def notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if getattr(self._thread, "is_ours", False):
            return
        self._thread.is_ours = True
        # What an audit hook raises would stop the user's own call.
        with contextlib.suppress(Exception):
            try:
                self._notice(event, arguments)
            finally:
                self._thread.is_ours = False

    def _notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            name = getattr(arguments[0], "co_filename", "<")
            if name[0] != "<" and arguments[0].co_name == "<module>" and code.is_local(name):
                self._take(code.resolved(os.path.abspath(name)), "module")
            return
        given = arguments[1 if event == "os.rename" else 0]
        if isinstance(given, int) or "-packages/" in (path := os.fsdecode(given)) or "__pycache__" in path:
            return
        path = os.path.abspath(path)
        folder, name = os.path.split(path)
        if is_marker(name) or is_record_name(name):
            return
        if _is_foreign(folder) or threading.current_thread().name.startswith("lineage"):
            return
        # `r+` needs the file to be there, and is how `numpy.memmap` reads by default.
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            self._read(path)
        elif len(self.outputs) < _MAX_OUTPUTS and not os.path.isdir(path):
            self.outputs[path] = None

    def _read(self, path: str, note: str | None = None) -> None:
        folder, name = os.path.split(path)
        suffix = os.path.splitext(name)[1].lower()
        if path in self.outputs:
            return
        if suffix == ".py":
            # Tracebacks and MindSpore's compiler read a module again, long after it ran.
            if code.is_local(path) and code.resolved(path) not in self.taken:
                self._take(code.resolved(path), "module", note)
        elif _is_settings(path, suffix) and not (suffix == ".json" and folder in self.data_folders):
            if suffix == ".json" and path not in self.taken:
                self._json_files[folder] += 1
                if self._json_files[folder] > _MAX_JSON_FILES:
                    self.data_folders.add(folder)
            self._take(path, "settings", note)
        elif is_credential_file(path) and len(self.inputs) < _MAX_INPUTS:
            self._take(path, "settings", note)
        else:
            self._add_input(path, note is None)

    def _add_input(self, path: str, seen: bool) -> None:
        if len(self.inputs) >= _MAX_INPUTS:
            if len(self.inputs) < 2 * _MAX_INPUTS and os.path.dirname(path) not in self.inputs:
                self.inputs[os.path.dirname(path)] = None, seen
                self.changes += 1
        elif not self.inputs.get(path, (None, False))[1] and (stamp := stamp_of(path)):
            self.inputs[path] = stamp, seen
            self.changes += 1

    def _take(self, path: str, kind: str, note: str | None = None) -> None:
        stamp, known = stamp_of(path), self.taken.get(path)
        if stamp is None or (known and known.stamp == stamp and (note or not known.note)):
            return
        content, refusal = _content_of(path, kind, stamp[0], len(self.taken) >= MAX_FILES and not known)
        if content is None and kind == "settings":
            self._add_input(path, note is None)
        elif content is not None and kind == "module":
            code.loaded_sources[path] = content
        if known or len(self.taken) < 2 * MAX_FILES:
            self.taken[path] = Taken(kind, stamp, content, refusal or note)
            self.changes += 1


_watcher: Watcher | None = None
_starting = threading.RLock()  # Another audit hook may call us again as we open files.


def snapshots_are_on() -> bool:
    return os.environ.get("LINEAGE_SNAPSHOT", "").strip().lower() not in ("0", "false", "no", "off")


def watch_files(*, always: bool = False) -> Watcher | None:
    """Starts the process's one watcher, if snapshots are on or `always` is set. Never raises."""
    global _watcher
    with _starting, contextlib.suppress(Exception):
        if _watcher is None and (always or snapshots_are_on()):
            watcher = _watcher = Watcher()

            # The hook outlives this module's names, which Python clears as it shuts down.
            events, is_ending = _EVENTS, sys.is_finalizing

            def hook(event: str, arguments: tuple[Any, ...]) -> None:
                if event in events and not is_ending():
                    watcher.notice(event, arguments)

            sys.addaudithook(hook)
            code.working_folder()
            watcher.catch_up()
    return _watcher


def opened_settings() -> dict[str, bytes]:
    """The settings files that the process was seen to read, as they were then, with their secrets."""
    taken = dict(_watcher.taken) if _watcher else {}
    return {
        path: each.content
        for path, each in taken.items()
        if each.kind == "settings" and each.content is not None and not each.note
        if _watcher and os.path.dirname(path) not in _watcher.data_folders
    }


def stamp_of(path: str) -> Stamp | None:
    """A regular file's size and time."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def _is_settings(path: str, suffix: str) -> bool:
    return suffix in SETTINGS_SUFFIXES or any(
        word[:1] == "@" and os.path.abspath(word[1:]) == path for word in sys.argv[1:50]
    )


def _content_of(path: str, kind: str, size: int, is_full: bool) -> tuple[bytes | None, str | None]:
    """The text, or the reason why it is not kept."""
    limit = _MAX_SETTINGS_BYTES if kind == "settings" else _MAX_SOURCE_BYTES
    if is_credential_file(path):
        return None, "it may hold credentials"
    if size > limit:
        return None, f"it has {size} bytes, over the limit of {limit}"
    if is_full:
        return None, f"a snapshot holds {MAX_FILES} files at most"
    try:
        with open(path, "rb", buffering=0) as file:
            content = file.read()
    except OSError as error:
        return None, f"it could not be read: {error.strerror}"
    if b"\0" in content:
        return None, "it is not text that can be searched for secrets"
    return (None, "it looks like data") if path.endswith(".json") and _is_data(content) else (content, None)


def _is_data(content: bytes) -> bool:
    """Settings in JSON are one object, with some hundred keys at most and only short lists."""
    try:
        waiting = [json.loads(content)]
    except ValueError as error:  # Comments are common in settings, and one object to a line in data.
        return "Extra data" in str(error)
    if not isinstance(waiting[0], dict):
        return True
    keys = items = 0
    for value in waiting:
        if isinstance(value, dict):
            keys += len(value)
            waiting += value.values()
        elif isinstance(value, list):
            items += len(value)
            waiting += value
    return keys > 1000 or items > 128


@functools.lru_cache(maxsize=4096)
def _is_foreign(folder: str) -> bool:
    """Whether a folder is the system's, a package's or a tool's, such as `~/.config`."""
    inside = os.path.join(folder, "")
    if inside.startswith((*_SYSTEM, os.path.join(cache_folder(), ""))) or not code.is_local(inside):
        return True
    own = f"{code.working_folder()}{os.sep}{code.script_path()}".split(os.sep)
    return any(
        (part[:1] == "." and part not in own) or part.endswith("-info") for part in folder.split(os.sep)
    )
