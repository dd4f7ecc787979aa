"""The checkpoints that ModelCheckpoint callbacks write, each with the epoch and step of its saving."""

from __future__ import annotations

import os
from collections import deque
from typing import Any

from lineage.recording.checkpoints import version_of
from lineage.recording.progress import Progress
from lineage.run import Checkpoint

_MAX_AWAITED = 8


class Savers:
    def __init__(self, callbacks: list[Any]) -> None:
        self.watched = [each for each in callbacks if hasattr(each, "latest_ckpt_file_name")]
        self._names = [each.latest_ckpt_file_name for each in self.watched]
        self._from_before = {(os.path.abspath(name), version_of(name)) for name in self._names if name}
        self._awaited: deque[Checkpoint] = deque(maxlen=_MAX_AWAITED)

    def collect(self, progress: Progress, *, thoroughly: bool = False) -> None:
        """Only `thoroughly` finds a file that was written again under the same name."""
        for index, saver in enumerate(self.watched):
            name = saver.latest_ckpt_file_name
            if name and (thoroughly or name != self._names[index]):
                self._names[index], path = name, os.path.abspath(name)
                if all(each.path != path for each in self._awaited):
                    self._awaited.append(progress.checkpoint_here(path))
        if self._awaited:
            self._take_written(progress)

    def _take_written(self, progress: Progress) -> None:
        """An asynchronous save names its file before it is there."""
        for checkpoint in list(self._awaited):
            if version := version_of(checkpoint.path):
                self._awaited.remove(checkpoint)
                if (checkpoint.path, version) not in self._from_before:
                    progress.add_checkpoint(checkpoint)
