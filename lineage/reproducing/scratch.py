"""The scratch folder of a second run: the first one's paths, laid out again below one folder.

Relative paths thus work as they did, also those that climb out of the project. Code is restored there, inputs
are links, and outputs do not exist yet.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from lineage.disk import cache_folder
from lineage.provenance.snapshot import Snapshot
from lineage.reproducing import guard
from lineage.reproducing.restoring import original_path
from lineage.run import Run
from lineage.storage.urls import is_bucket_url

_QUOTED_PATH = re.compile(r"""["']([^"'\n{}%*?$]{1,300})""")
_BARE_PATH = re.compile(r"""[^\s"'=:,\[\]{}%*?$#]{1,300}""")
_HOME = re.compile(r"^~(?=/)")
_MAX_LOOKS = 1000


def is_within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


class Scratch:
    def __init__(self, folder: str, run: Run, snapshot: Snapshot, moves: Mapping[str, str]) -> None:
        """`moves` has the new place of inputs, by their old path or URL."""
        self.folder = folder
        self.guard_folder = os.path.join(folder, "guard")
        self._snapshot, self._moves = snapshot, moves
        self._started = run.started or 0
        self._while_running = snapshot.began or self._started, run.updated or 0
        self._home = os.path.normpath(snapshot.home or Path.home())
        self.home = None if self._home == "/" else self.place_of(self._home)
        """For `~` to lead here too, in a shell as in Python."""
        self._files = {original_path(snapshot, file.name): file for file in snapshot.files}
        self._results = _results_of(run, snapshot)
        self._outputs = {*self._results, *snapshot.outputs}
        used = (*self._outputs, *self._files, snapshot.working_folder, *snapshot.links, *moves)
        starts = {str(PurePosixPath(*PurePosixPath(path).parts[:3])) for path in used if path[:1] == "/"}
        starts.update(map(os.path.dirname, self._results))
        choices = "|".join(map(re.escape, sorted(starts - {"/"}, key=len, reverse=True))) or "(?!)"
        self._absolute = re.compile(rf"(?:(?<![\w./~}})\]:*-])|(?<=file://))(?:{choices})(?![\w.-])")

    def place_of(self, path: str) -> str:
        return os.path.join(self.folder, "files", os.path.normpath(f"/{path}").lstrip("/"))

    def moved(self, path: str) -> str:
        """Where an input is now."""
        old = max((each for each in self._moves if is_within(path, each)), key=len, default=None)
        return (
            path if old is None else os.path.normpath(os.path.join(self._moves[old], f"./{path[len(old) :]}"))
        )

    def redirected(self, text: str) -> str:
        """With the absolute paths that lead near the first run's files changed to lead into this folder."""

        def place(found: re.Match[str]) -> str:
            is_installed = text.startswith(os.path.join(sys.prefix, ""), found.start())
            return found[0] if is_installed and sys.prefix != "/usr" else self.place_of(found[0])

        result = self._absolute.sub(place, text)
        for url in sorted(filter(is_bucket_url, self._moves), key=len, reverse=True):
            result = re.sub(rf"{re.escape(url)}(?![\w.-])", self._moves[url].replace("\\", r"\\"), result)
        return result

    def rewritten_files(self) -> list[str]:
        return [file.name for file in self._files.values() if self._content_of(file.content) != file.content]

    def lay_out(self, inputs: Iterable[str]) -> None:
        """`inputs` are the paths that the first run is known to have read."""
        os.makedirs(self.guard_folder)
        self._restore_code()
        inputs = sorted(inputs)
        named = sorted(set(self._named_paths()))
        # A script may count on a folder for its outputs that was there before it ran.
        for folder in {os.path.dirname(path) for path in self._outputs}:
            if not any(is_within(folder, made) for made in (*self._snapshot.outputs, *inputs, *named)):
                os.makedirs(self.place_of(folder), exist_ok=True)
        for path in inputs:
            self._link(path, is_known=True)
        if self.home:
            self._link_tools_files(self.home)
        for path in named:
            self._link(path, is_known=False)
        shutil.copyfile(guard.__file__, os.path.join(self.guard_folder, "sitecustomize.py"))
        Path(self.guard_folder, guard.RULES_NAME).write_text(json.dumps(self._rules(inputs)))

    def refused_write(self) -> str | None:
        """What the guard has kept the second run from writing to."""
        with contextlib.suppress(OSError):
            return os.fsdecode(Path(self.guard_folder, guard.REFUSAL_NAME).read_bytes())
        return None

    def _restore_code(self) -> None:
        for link, target in self._snapshot.links.items():
            if target not in self._files:
                os.makedirs(self.place_of(target), exist_ok=True)
            _symlink(self.place_of(target), self.place_of(link))
        for path, file in self._files.items():
            os.makedirs(os.path.dirname(self.place_of(path)), exist_ok=True)
            Path(self.place_of(path)).write_bytes(self._content_of(file.content))
        os.makedirs(self.place_of(self._snapshot.working_folder), exist_ok=True)

    def _link_tools_files(self, home: str) -> None:
        """Credentials, caches and settings such as `~/.aws` are this user's, as they are now."""
        if is_within(os.path.realpath(home), self.folder):
            os.makedirs(home, exist_ok=True)
            for each in Path.home().glob(".*"):
                _symlink(str(each), os.path.join(home, each.name))

    def _content_of(self, content: bytes) -> bytes:
        return self.redirected(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _named_paths(self) -> Iterator[str]:
        """What the code names and the disk has. Native code, as in OpenCV, reads files unseen."""
        snapshot, working = self._snapshot, self._snapshot.working_folder
        homes = [self._home] if self.home else []
        words = [*snapshot.command[1:], *filter(None, snapshot.variables.values())]
        names = {(working, word.rpartition("=")[2]) for word in words}
        for path, file in self._files.items():
            found = _QUOTED_PATH.findall(file.text)
            found += _BARE_PATH.findall(file.text) if file.kind == "settings" else []
            names.update(itertools.product((working, os.path.dirname(path), *homes), found))
        too_wide = [working, *homes, *map(os.path.realpath, self._results)]
        for folder, name in names:
            path = os.path.normpath(os.path.join(folder, _HOME.sub(lambda _: self._home, name)))
            is_ours = not name.startswith("/") or self.redirected(name) != name
            if is_ours and "\0" not in path and os.path.exists(now := self.moved(path)):
                real = os.path.realpath(now)
                if not any(is_within(each, real) or is_within(each, path) for each in too_wide):
                    yield path

    def _link(self, path: str, *, is_known: bool) -> None:
        source, place = os.path.realpath(self.moved(path)), self.place_of(path)
        if not os.path.exists(source) or not is_within(os.path.realpath(place), self.folder):
            return  # It is gone, or it came with a folder that is linked already.
        if not is_known and (path in self._outputs or self._is_code_or_new(source)):
            return
        is_mixed = os.path.isdir(place) or any(is_within(each, path) for each in self._outputs)
        if os.path.isdir(source) and (is_mixed or not self._is_untouched(source, is_known=is_known)):
            os.makedirs(place, exist_ok=True)
            for child in (os.path.join(path, name) for name in os.listdir(source)):
                if child in self._outputs:
                    continue
                if not os.path.islink(now := self.moved(child)):
                    self._link(child, is_known=is_known)
                elif is_known:  # It is not entered, since it may lead in a circle.
                    _symlink(os.path.realpath(now), self.place_of(child))
        elif os.path.isfile(source) and (
            path in self._snapshot.fresh_data or self._is_of_the_run(os.stat(source).st_mtime)
        ):
            # Native code may have written it, and would do so again through a link.
            _copy(source, place)
        else:
            _symlink(source, place)

    def _is_code_or_new(self, path: str) -> bool:
        """Code must come from the snapshot, and a file that is newer than the run was not its input."""
        if os.path.isdir(path):
            return os.path.exists(os.path.join(path, "__init__.py")) or path.endswith("__pycache__")
        return path.endswith(".py") or os.stat(path).st_mtime >= self._started

    def _is_of_the_run(self, changed: float) -> bool:
        return self._while_running[0] <= changed <= self._while_running[1]

    def _is_untouched(self, folder: str, *, is_known: bool) -> bool:
        """By the first run. What came later matters only where it would be mistaken for an input."""
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            first = itertools.islice(entries, _MAX_LOOKS)
            times = [os.stat(folder).st_mtime, *(each.stat(follow_symlinks=False).st_mtime for each in first)]
            return not any(map(self._is_of_the_run, times)) and (is_known or max(times) < self._started)
        return is_known

    def _rules(self, inputs: list[str]) -> dict[str, bool]:
        snapshot, temporary = self._snapshot, tempfile.gettempdir()
        kept = [
            *self._results,
            *map(os.path.dirname, self._results),
            *(path for path in snapshot.outputs if os.path.dirname(path) != temporary),
            *(snapshot.folder, snapshot.working_folder, *snapshot.import_folders, *inputs),
        ]
        rules = {os.path.join(os.path.realpath(each), ""): False for each in (*kept, *map(self.moved, kept))}
        free = ("/", "/dev", temporary, cache_folder(), sys.prefix)
        rules.update({os.path.join(os.path.realpath(each), ""): True for each in free})
        return {**rules, os.path.join(os.path.realpath(Path.home()), "."): True}


def _copy(source: str, place: str) -> None:
    os.makedirs(os.path.dirname(place), exist_ok=True)
    for suffix in ("", ".db"):  # MindRecord keeps its index beside the file.
        if os.path.isfile(source + suffix) and not os.path.lexists(place + suffix):
            shutil.copy(source + suffix, place + suffix)


def _symlink(target: str, place: str) -> None:
    if not os.path.lexists(place):
        os.makedirs(os.path.dirname(place), exist_ok=True)
        os.symlink(target, place)


def _results_of(run: Run, snapshot: Snapshot) -> set[str]:
    """The run's folder, as it was and as it is, its checkpoints and its artifacts."""
    paths = [snapshot.run_folder, run.folder, *(each.path for each in run.artifacts)]
    paths += [each.path for each in run.training.checkpoints] if run.training else []
    return {os.path.abspath(path) for path in paths if path and not is_bucket_url(path)}
