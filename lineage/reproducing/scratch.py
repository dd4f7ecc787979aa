"""The scratch folder of a second run. `files/` in it has what the run is to find in place of today's files.

That is the stored code, links to inputs that moved, and marks that hide the first run's outputs.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from lineage.disk import StrPath, cache_folder
from lineage.errors import LineageError
from lineage.provenance.snapshot import Snapshot
from lineage.reproducing.restoring import original_path
from lineage.reproducing.sandbox import hide, is_hidden, is_within
from lineage.run import Run
from lineage.storage.urls import is_bucket_url
from lineage.summary.names import is_record_name

_MAX_LINKS = 40
_OF_THE_KERNEL = re.compile(r"/(dev(?!/shm/)|proc|sys)(/|$)")


def new_scratch(runs: Iterable[Run], given: StrPath | None) -> str:
    """Returns the path of a scratch folder, which is not made yet. Raises LineageError for one in use."""
    if given is None:
        return os.path.realpath(os.path.join(tempfile.gettempdir(), f"lineage-again-{os.urandom(6).hex()}"))
    folder = os.path.realpath(given)
    if any(is_within(folder, os.path.realpath(run.folder)) for run in runs):
        raise LineageError(f"{os.fspath(given)} is inside the run's own folder: give another")
    if os.path.exists(folder) and os.listdir(folder):
        raise LineageError(f"{os.fspath(given)} is not empty: give a new folder for the second run")
    return folder


def remove_scratch(folder: str) -> None:
    for parent, folders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)  # overlayfs leaves folders that nobody may enter.
    shutil.rmtree(folder, ignore_errors=True)


class Scratch:
    """For a run in the sandbox, which uses the first run's own paths."""

    def __init__(self, folder: str, run: Run, snapshot: Snapshot, moves: Mapping[str, str]) -> None:
        """`moves` has the new place of inputs, by their old path or URL."""
        self.folder = folder
        self._run, self._snapshot, self._moves = run, snapshot, moves
        self._files = {original_path(snapshot, file.name): file for file in snapshot.files}
        self._checkpoints = [each.path for each in run.training.checkpoints] if run.training else []
        results = [snapshot.run_folder, run.folder, *self._checkpoints, *(e.path for e in run.artifacts)]
        self._results = {os.path.abspath(path) for path in results if path and not is_bucket_url(path)}
        self._outputs = {*self._results, *snapshot.outputs}

    def place_of(self, path: str) -> str:
        """Returns where the second run's version of a path is stored."""
        return path if is_within(path, self.folder) else self._place(self._realpath(path))

    def seen_at(self, path: str) -> str:
        """Returns what the second run calls a path of the first."""
        return path

    def moved(self, path: str) -> str:
        """Returns where an input is now."""
        old = max((each for each in self._moves if is_within(path, each)), key=len, default=None)
        if old is None:
            return path
        return os.path.normpath(os.path.join(self._moves[old], f"./{path[len(old) :]}"))

    def redirected(self, text: str) -> str:
        """Returns the text with the folders that the user gave in place of bucket URLs."""
        for url in sorted(filter(is_bucket_url, self._moves), key=len, reverse=True):
            text = re.sub(rf"{re.escape(url)}(?![\w.-])", self._moves[url].replace("\\", r"\\"), text)
        return text

    def variables(self) -> dict[str, str]:
        return {}

    def lay_out(self, inputs: Collection[str], withheld: Collection[str]) -> None:
        """`inputs` are the paths that the first run is known to have read. `withheld` ones are hidden."""
        for old, new in sorted(self._moves.items()):
            if not is_bucket_url(old) and self._realpath(old) != self._realpath(new):
                self._make_link(old, new)
        self._write_project()
        # In a user namespace, overlayfs cannot copy other owners' folders that lie on a write's way.
        for path in (str(Path.home()), tempfile.gettempdir(), *inputs):
            if os.path.isdir(real := self._realpath(path)) and not _OF_THE_KERNEL.match(real):
                self._make_folder(real)
        self._hide_first_outputs(inputs, withheld)

    def _write_project(self) -> None:
        """Writes the stored code with its links, the working folder, and the folders for outputs."""
        for link, target in self._snapshot.links.items():
            self._make_link(link, self.seen_at(target))
        for path, file in self._files.items():
            place = Path(self._clear_place(path))
            text = self.redirected(file.content.decode(errors="surrogateescape"))
            place.write_bytes(text.encode(errors="surrogateescape"))
            if file.content.startswith(b"#!") or os.access(self.moved(path), os.X_OK):
                place.chmod(0o755)
        self._make_folder(self._realpath(self._snapshot.working_folder))
        # A script may count on a folder for its outputs that was there before it ran.
        for folder in {os.path.dirname(path) for path in self._outputs}:
            if not any(is_within(folder, made) for made in self._snapshot.outputs):
                self._make_folder(self._realpath(folder))

    def put_copy(self, place: str, path: str) -> None:
        """Gives the second run a copy at `path` of what is stored at `place`."""
        if self.place_of(path) != place:
            (shutil.copytree if os.path.isdir(place) else shutil.copy)(place, self._clear_place(path))

    def foreign(self, changed: list[str], inputs: Collection[str]) -> list[str]:
        """Returns the changed paths that lie neither with the run's project, data or outputs, nor at home."""
        snapshot = self._snapshot
        folders = [snapshot.folder, snapshot.working_folder, *snapshot.import_folders, *inputs]
        folders += [*self._outputs, *map(os.path.dirname, self._results), str(Path.home())]
        folders += [str(cache_folder()), sys.prefix, sys.base_prefix, "/dev/shm"]
        own = tuple(f"{each}/" for each in map(self._realpath, folders) if each != "/")
        temporary = ("/tmp", os.path.realpath(tempfile.gettempdir()))
        return [
            path
            for path in changed
            if not (f"{path}/".startswith(own) or "__pycache__" in path or os.path.dirname(path) in temporary)
        ]

    def _hide_first_outputs(self, inputs: Collection[str], withheld: Collection[str]) -> None:
        """Hides what the first run wrote, so that the second neither resumes from it nor skips its work."""
        needed = (*inputs, *self._files, self.folder, sys.prefix, os.path.dirname(os.path.dirname(__file__)))
        kept = set(map(self._realpath, needed))
        above_kept = {str(parent) for each in kept for parent in Path(each).parents}
        for path in sorted({*self._outputs, *self._later_checkpoints(), *withheld}):
            if os.path.islink(path) and os.path.isdir(path):
                self._make_folder(self._realpath(path))
            if not _OF_THE_KERNEL.match(real := self._realpath(path)):
                self._hide(real, kept, above_kept)

    def _hide(self, real: str, kept: set[str], above_kept: set[str]) -> None:
        """Makes a path look deleted to the second run, except for the `kept` paths in it."""
        place, project = self._place(real), (self._snapshot.folder, self._snapshot.working_folder)
        if real in kept or not os.path.lexists(real) or os.path.islink(place):
            return
        # Of what lies in the project's own folder, only a record is known to be an output.
        holds_project = any(is_within(self._realpath(each), real) for each in project)
        if holds_project or real in above_kept or os.path.isdir(place):
            for name in os.listdir(real) if os.path.isdir(real) else ():
                if is_record_name(name) or not holds_project:
                    self._hide(os.path.join(real, name), kept, above_kept)
        elif not os.path.lexists(place) and not any(is_hidden(str(each)) for each in Path(place).parents):
            self._make_folder(os.path.dirname(real))
            hide(place)

    def _later_checkpoints(self) -> Iterator[str]:
        """Yields checkpoints beside the run's own that are too new to be its inputs, such as other ranks'."""
        started = self._run.started or 0
        for folder, suffix in {(os.path.dirname(e), os.path.splitext(e)[1]) for e in self._checkpoints}:
            with contextlib.suppress(OSError), os.scandir(self.moved(folder)) as entries:
                for each in entries:
                    if suffix and each.name.endswith(suffix) and os.lstat(each).st_mtime >= started:
                        yield each.path

    def _place(self, real: str) -> str:
        """Returns where a path without links lies below `files/`."""
        return os.path.join(self.folder, "files", real.lstrip("/"))

    def _link_target(self, real: str) -> str | None:
        """Returns the target, if the second run finds a link there."""
        path = self._place(real) if os.path.lexists(self._place(real)) else real
        return os.readlink(path) if os.path.islink(path) else None

    def _realpath(self, path: str, depth: int = 0) -> str:
        """Returns the second run's `realpath`, whose place has no link on its way."""
        if depth > _MAX_LINKS:
            raise LineageError(f"{path} is a link that leads in a circle")
        real = "/"
        for part in path.split("/"):
            folder, real = real, os.path.normpath(os.path.join(real, part))
            if target := self._link_target(real):
                real = self._realpath(os.path.join(folder, target), depth + 1)
        return real

    def _make_folder(self, real: str) -> None:
        for each in Path(self._place(real), "_").parents:
            if is_within(str(each), self.folder) and is_hidden(str(each)):  # By an earlier step of a chain.
                each.unlink()
        os.makedirs(self._place(real), exist_ok=True)

    def _clear_place(self, path: str) -> str:
        """Returns the place for a new file or link, which is free and has its folder."""
        folder = self._realpath(os.path.dirname(path))
        self._make_folder(folder)
        place = os.path.join(self._place(folder), os.path.basename(path))
        if os.path.isdir(place) and not os.path.islink(place):
            shutil.rmtree(place)
        Path(place).unlink(missing_ok=True)
        return place

    def _make_link(self, path: str, target: str) -> None:
        os.symlink(target, self._clear_place(path))


class UnprotectedScratch(Scratch):
    """For a run without the sandbox, which works inside `files/` and reads its inputs through links."""

    def seen_at(self, path: str) -> str:
        return self._place(os.path.normpath(path))

    def redirected(self, text: str) -> str:
        """Also leads the recorded folders of the project and of the outputs into the scratch folder."""
        folders = {self._snapshot.folder, *self._snapshot.import_folders, *self._snapshot.outputs}
        folders.update(map(os.path.dirname, self._results), (e for e in self._moves if not is_bucket_url(e)))
        choices = "|".join(map(re.escape, sorted(folders - {"/"}, key=len, reverse=True))) or "(?!)"
        pattern = rf"(?<![.~}})\]])(?<!\w\w)(?!{re.escape(sys.prefix)}/)(?:{choices})(?![\w.-])"
        return super().redirected(re.sub(pattern, lambda found: self.seen_at(found[0]), text))

    def variables(self) -> dict[str, str]:
        import site

        return {"HOME": self.seen_at(self._snapshot.home or "/home"), "PYTHONUSERBASE": site.getuserbase()}

    def lay_out(self, inputs: Collection[str], withheld: Collection[str]) -> None:
        self._write_project()
        home = self._snapshot.home or "/home"
        settings = {os.path.join(home, each.name): str(each) for each in Path.home().glob(".*")}
        for path, source in {**{each: self.moved(each) for each in sorted(inputs)}, **settings}.items():
            self._link_unless_there(self.seen_at(path), source)

    def _link_unless_there(self, place: str, source: str) -> None:
        if not is_within(os.path.realpath(place), self.folder) or not os.path.exists(source):
            return
        if not os.path.lexists(place):
            os.makedirs(os.path.dirname(place), exist_ok=True)
            is_edited = source in self._outputs and os.path.isfile(source)
            (shutil.copy if is_edited else os.symlink)(source, place)
        elif os.path.isdir(place) and os.path.isdir(source):
            for name in os.listdir(source):
                if os.path.join(source, name) not in self._outputs:
                    self._link_unless_there(os.path.join(place, name), os.path.join(source, name))

    def _link_target(self, real: str) -> str | None:
        if not os.path.islink(self._place(real)):
            return None
        return os.readlink(self._place(real)).removeprefix(self._place("/").rstrip("/"))
