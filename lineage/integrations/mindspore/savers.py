"""Finding the checkpoints that other callbacks save during `Model.train`."""

from __future__ import annotations

import functools
import glob
import os
import re
import stat
import time
from typing import Any

from lineage.recording.checkpoints import async_savers, checkpoint_files, version_of
from lineage.recording.events import thread
from lineage.recording.run_context import Progress, Recording

_NAMES_A_FOLDER = re.compile("ckpt|checkpoint|save", re.IGNORECASE)
_ALWAYS_LOOKED = 200
_MISSED = (
    "a callback saves checkpoints in {}, outside the run's folder, and they are not recorded: save them "
    "there, call `recorder.log_checkpoint`, or start the script with `lineage run`"
)


class Savers:
    def __init__(self, recording: Recording, progress: Progress, callbacks: list[Any]) -> None:
        self._recording, self._draft = recording, progress.draft
        self.watched = [each for each in callbacks if hasattr(each, "latest_ckpt_file_name")]
        self._names = [each.latest_ckpt_file_name for each in self.watched]
        self._from_before = {(os.path.abspath(name), version_of(name)) for name in self._names if name}
        known = ("mindspore.", "lineage.")
        own = [each for each in callbacks if not type(each).__module__.startswith(known) and self.should_scan]
        self._seen = self._files_in(str(recording.folder)) if own else None
        self._elsewhere = {folder: self._files_in(folder) for each in own for folder in _folders_of(each)}
        self._looks, self._looked_at = 0, 0.0

    @property
    def should_scan(self) -> bool:
        """Whether to search the disk for checkpoints. The hooks, where they are installed, see each save."""
        return not (thread.is_in_trainer or self._draft.writer.is_disk_slow)

    def collect(self, *, thoroughly: bool = False) -> None:
        """From callbacks that name their last file. Only `thoroughly` finds one written again."""
        for index, saver in enumerate(self.watched):
            name = saver.latest_ckpt_file_name
            if name and (thoroughly or name != self._names[index]):
                is_new, path = name != self._names[index], os.path.abspath(name)
                self._names[index] = name
                is_old = (path, version_of(path)) in self._from_before or not (is_new or os.path.exists(path))
                if not is_old and not self._draft.knows_checkpoint(path):
                    self._recording.log_checkpoint(path, functools.partial(_if_there, path))

    def look_around(self, *, is_last: bool = False) -> None:
        """For those that a callback of the user's own has saved in the run's folder."""
        self._looks += 1
        is_due = is_last or self._looks <= _ALWAYS_LOOKED or time.monotonic() - self._looked_at >= 1
        if self._seen is None or not (is_due and (is_last or self.should_scan)):
            return
        self.collect(thoroughly=True)
        self._looked_at = time.monotonic()
        if is_last or not async_savers():
            before, self._seen = self._seen, self._files_in(str(self._recording.folder))
            for path in self._new_among(self._seen, before):
                self._recording.log_checkpoint(path, is_here=False)
        for folder, before in self._elsewhere.items() if is_last else ():
            if self._new_among(self._files_in(folder), before):
                self._recording.faults.warn_once("missed checkpoints", _MISSED.format(folder))

    def await_crash_checkpoint(self) -> None:
        """With `exception_save`, MindSpore writes one more after it has left its callbacks."""
        for saver in self.watched:
            if getattr(getattr(saver, "_config", None), "exception_save", False):
                pattern = os.path.join(glob.escape(saver._directory), "*_breakpoint.ckpt")
                find = functools.partial(_finished_since, pattern, set(glob.glob(pattern)))
                self._recording.log_checkpoint(pattern, find)

    def _files_in(self, folder: str) -> dict[str, Any]:
        return {path: version for path in checkpoint_files(folder) if (version := version_of(path))}

    def _new_among(self, now: dict[str, Any], before: dict[str, Any]) -> list[str]:
        """Oldest first."""
        changed = sorted((version[2], path) for path, version in now.items() if before.get(path) != version)
        return [path for _, path in changed if not self._draft.knows_checkpoint(path)]


def _folders_of(callback: Any) -> list[str]:
    held = getattr(callback, "__dict__", {}).items()
    paths = [
        value for key, value in held if _NAMES_A_FOLDER.search(key) and isinstance(value, (str, os.PathLike))
    ]
    return [os.path.abspath(path) for path in paths if os.fspath(path)]


def _if_there(path: str) -> str | None:
    return path if os.path.exists(path) else None


def _finished_since(pattern: str, before: set[str]) -> str | None:
    """MindSpore makes a checkpoint read-only when it is whole."""
    new = (path for path in glob.glob(pattern) if path not in before)
    return next((os.path.abspath(path) for path in new if not os.stat(path).st_mode & stat.S_IWUSR), None)
