"""Keeps a second run from writing to the first one's files. It is copied to be the run's `sitecustomize`.

It prevents accidents, and is no sandbox: it sees Python code, but not native code or other programs.
"""

from __future__ import annotations

import contextlib
import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any

RULES_NAME = "rules.json"
REFUSAL_NAME = "refused.txt"
# Which arguments of an event are paths that it changes, and whether it goes through a link at their end.
_CHANGES = {
    "open": ((0,), True),
    "os.chmod": ((0,), True),
    "os.mkdir": ((0,), True),
    "os.truncate": ((0,), True),
    "os.utime": ((0,), True),
    "shutil.rmtree": ((0,), True),
    "os.link": ((1,), False),
    "os.remove": ((0,), False),
    "os.rename": ((0, 1), False),
    "os.rmdir": ((0,), False),
    "os.symlink": ((1,), False),
}
_UPLOADS = (b"PUT /", b"PUT http", b"DELETE /", b"DELETE http")


class _Guard:
    def __init__(self, home: str) -> None:
        self._home = home
        self._scratch = os.path.join(os.path.dirname(home), "")
        with open(os.path.join(home, RULES_NAME), "rb") as file:
            self._may_write: dict[str, bool] = json.load(file)
            """By the start of a path. The longest one that fits decides."""
        self._is_copying = False
        self._is_ending = sys.is_finalizing

    def notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_ending():  # Python is clearing this module's names.
            return
        if event == "http.client.send" and isinstance(data := arguments[1], bytes):
            request = data[:2000].partition(b" HTTP/")[0]
            is_batch = request.startswith(b"POST ") and request.endswith((b"?uploads", b"?delete"))
            if (request.startswith(_UPLOADS) and b"/api/token" not in request) or is_batch:
                self._refuse(f"{arguments[0].host} ({request.decode('latin-1').partition('?')[0]})")
        if event not in _CHANGES or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        places, follows = _CHANGES[event]
        for given in (arguments[place] for place in places if not isinstance(arguments[place], int)):
            # `rmtree` goes on by names within an open folder, and has been checked as a whole.
            if event not in ("os.remove", "os.rmdir") or arguments[1] in (None, -1):
                self._check(event, os.path.abspath(os.fsdecode(given)), follows)

    def _check(self, event: str, path: str, follows: bool) -> None:
        if "__pycache__" in path or (event == "open" and os.path.isdir(path)):
            return
        if path.startswith(self._scratch) and not self._is_copying:
            self._unshare(path if follows else os.path.dirname(path))
        folder, name = os.path.split(path)
        real = os.path.join(
            os.path.realpath(path) if follows else os.path.join(os.path.realpath(folder), name), ""
        )
        if real.startswith(self._scratch) or (event == "os.mkdir" and os.path.exists(real)):
            return
        rule = max((start for start in self._may_write if real.startswith(start)), key=len, default=None)
        holds_kept = any(start.startswith(real) and not free for start, free in self._may_write.items())
        if (rule and not self._may_write[rule]) or (holds_kept and event in ("shutil.rmtree", "os.rename")):
            self._refuse(real[:-1])

    def _unshare(self, path: str) -> None:
        """Inputs are links. Before a write goes through one, a copy or a folder of links takes its place."""
        import shutil

        place = self._scratch
        for part in path[len(self._scratch) :].split(os.sep):
            place = os.path.join(place, part)
            real = os.path.realpath(place)
            if os.path.islink(place) and not real.startswith(self._scratch):
                self._is_copying = True
                with contextlib.suppress(OSError):  # Another worker may be doing the same.
                    os.unlink(place)
                    if os.path.isdir(real):
                        os.mkdir(place)
                        for child in os.listdir(real):
                            os.symlink(os.path.join(real, child), os.path.join(place, child))
                    else:
                        shutil.copyfile(real, place)
                self._is_copying = False

    def _refuse(self, target: str) -> None:
        # An exception would be swallowed by whatever forgives a failed write, as our own recorder does.
        with open(os.path.join(self._home, REFUSAL_NAME), "wb") as file:
            file.write(os.fsencode(target))
        os._exit(1)


if __name__ == "sitecustomize":
    _home = os.path.dirname(os.path.realpath(__file__))
    sys.addaudithook(_Guard(_home).notice)
    _later = sys.path[[os.path.realpath(each) for each in sys.path].index(_home) + 1 :]
    _shadowed = importlib.machinery.PathFinder.find_spec("sitecustomize", _later)
    if _shadowed and _shadowed.loader:
        _shadowed.loader.exec_module(importlib.util.module_from_spec(_shadowed))
