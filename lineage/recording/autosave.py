"""Saving what a training has left unsaved, and showing that it still lives, while its thread is busy."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from lineage.recording.draft import Draft

SNAPSHOT_SECONDS = 1.0
_HEARTBEAT_SECONDS = 60.0


class Autosave:
    def __init__(self, current: Callable[[], Draft | None]) -> None:
        self._current = current
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, name="lineage-autosave", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        pause, waiting = SNAPSHOT_SECONDS, 0
        while not self._stopped.wait(pause):
            pause = SNAPSHOT_SECONDS
            if draft := self._current():
                waited, waiting = waiting, len(draft.unfinished_digests())
                draft.is_changed |= waiting < waited
                age = time.monotonic() - draft.saved_at
                if age >= (SNAPSHOT_SECONDS if draft.is_changed else _HEARTBEAT_SECONDS):
                    draft.save(may_raise=False)
                elif age < SNAPSHOT_SECONDS:
                    pause -= age
