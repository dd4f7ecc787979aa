"""Finding the checkpoints that other callbacks save during `Model.train`."""

from __future__ import annotations

import functools
import glob
import os
import stat
import time
from pathlib import Path
from typing import Any

from lineage.provenance.checkpoint_files import SUFFIXES, async_savers, checkpoint_files, version_of
from lineage.provenance.file_access.watching import opened_paths
from lineage.recording.events import thread
from lineage.recording.run_context import Progress, Recording

_ALWAYS_LOOKED = 200


class Savers:
    def __init__(self, recording: Recording, progress: Progress, callbacks: list[Any]) -> None:
        self._recording, self._progress = recording, progress
        self.watched = [each for each in callbacks if hasattr(each, "latest_ckpt_file_name")]
        self._names = [each.latest_ckpt_file_name for each in self.watched]
        self._from_before = {(os.path.abspath(name), version_of(name)) for name in self._names if name}
        has_own = not all(map(is_builtin_callback, callbacks))
        self._seen = self._written_checkpoints() if has_own and self.should_scan else None
        self._looks, self._looked_at = 0, 0.0

    @property
    def should_scan(self) -> bool:
        """Whether to look for checkpoints that nobody reports. Where the hooks run, they see each save."""
        return not thread.is_in_trainer

    def collect(self, *, thoroughly: bool = False) -> None:
        """Logs the files of callbacks that name their last one. Only `thoroughly` finds one written again."""
        for index, saver in enumerate(self.watched):
            name = saver.latest_ckpt_file_name
            if name and (thoroughly or name != self._names[index]):
                is_new, path = name != self._names[index], os.path.abspath(name)
                self._names[index] = name
                is_old = (path, version_of(path)) in self._from_before or not (is_new or os.path.exists(path))
                if not is_old and not self._progress.knows_checkpoint(path):
                    self._recording.log_checkpoint(path, functools.partial(_path_if_exists, path))

    def find_unreported(self, *, is_last: bool = False) -> None:
        """Finds those that a callback of the user's own has saved.

        One outside the run's folder counts only if it holds the weights of this step.
        """
        self._looks += 1
        is_due = is_last or self._looks <= _ALWAYS_LOOKED or time.monotonic() - self._looked_at >= 1
        if self._seen is None or not is_due:
            return
        self.collect(thoroughly=True)
        self._looked_at = time.monotonic()
        if is_last or not async_savers():
            before, self._seen = self._seen, self._written_checkpoints()
            for path in self._new_checkpoints(self._seen, before):
                is_inside = self._recording.folder in Path(path).parents
                if is_inside or self._progress.checkpoint_here(path, is_certain=False).step:
                    self._recording.log_checkpoint(path, is_here=False)

    def await_crash_checkpoint(self) -> None:
        """Expects the checkpoint that `exception_save` writes after MindSpore has left its callbacks."""
        for saver in self.watched:
            if getattr(getattr(saver, "_config", None), "exception_save", False):
                pattern = os.path.join(glob.escape(saver._directory), "*_breakpoint.ckpt")
                find = functools.partial(_new_complete_checkpoint, pattern, set(glob.glob(pattern)))
                self._recording.log_checkpoint(pattern, find)

    def _written_checkpoints(self) -> dict[str, Any]:
        """Returns the stamp of each checkpoint that this process has written, by the log of file access."""
        paths = opened_paths(written=True)
        found = [
            each for path in paths for each in ([path] if path.endswith(SUFFIXES) else checkpoint_files(path))
        ]
        return {path: version for path in found if (version := version_of(path))}

    def _new_checkpoints(self, now: dict[str, Any], before: dict[str, Any]) -> list[str]:
        """Returns the changed checkpoints that the run lacks, oldest first."""
        changed = sorted((version[2], path) for path, version in now.items() if before.get(path) != version)
        return [path for _, path in changed if not self._progress.knows_checkpoint(path)]


def is_builtin_callback(callback: Any) -> bool:
    """Returns whether it is MindSpore's or ours, and so not the user's own."""
    return bool(type(callback).__module__.startswith(("mindspore.", "lineage.")))


def _path_if_exists(path: str) -> str | None:
    return path if os.path.exists(path) else None


def _new_complete_checkpoint(pattern: str, before: set[str]) -> str | None:
    """Returns a new file that is read-only, as MindSpore makes a checkpoint once it is whole."""
    new = (path for path in glob.glob(pattern) if path not in before)
    return next((os.path.abspath(path) for path in new if not os.stat(path).st_mode & stat.S_IWUSR), None)
