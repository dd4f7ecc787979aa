"""What the script prints: line by line for the scores in it, and kept with the run."""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from pathlib import Path

from lineage.disk import replace_file

HEAD_CHARACTERS = 32_000
TAIL_CHARACTERS = 96_000
_MAX_LINE = 2000
_MAX_UNSAVED = 2000
_SAVE_SECONDS = 5
_TERMINAL_CODE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)
_GAP = "[... lines were left out here ...]\n"


class Console:
    """Printing only appends to a list. Secrets are hidden, and the file is written, in the background."""

    def __init__(self) -> None:
        self.read_line: Callable[[str], None] | None = None
        self._unfinished: dict[str, str] = {}
        self._first: list[str] = []
        self._latest: deque[str] = deque(maxlen=_MAX_UNSAVED)
        self._head = self._tail = ""
        self._target: Callable[[], tuple[Path, Collection[str]]] | None = None
        self._path: Path | None = None
        self._lock = threading.RLock()
        self._thread: threading.Thread | None = None

    @property
    def text(self) -> str:
        """The output, as far as it has been saved."""
        return self._head + self._tail

    def write(self, stream: str, text: str) -> None:
        *lines, rest = (self._unfinished.get(stream, "") + text).split("\n")
        # Of a progress bar that draws itself again, only its last state counts.
        self._unfinished[stream] = rest[rest.rstrip("\r").rfind("\r") + 1 :][: 2 * _MAX_LINE]
        for line in lines:
            line = line.rstrip("\r").rpartition("\r")[2]
            (self._latest if self._latest or len(self._first) >= _MAX_UNSAVED else self._first).append(
                line[: 2 * _MAX_LINE]
            )
            if self.read_line:
                self.read_line(_TERMINAL_CODE.sub("", line))

    def finish_lines(self) -> None:
        for stream, rest in list(self._unfinished.items()):
            if rest:
                self.write(stream, "\n")

    def keep_in(self, target: Callable[[], tuple[Path, Collection[str]]]) -> None:
        """`target` gives the file and the known secrets. Earlier output stays with the earlier run."""
        with self._lock:
            if self._target:
                self.save()
                self._head = self._tail = ""
            self._target, self._path = target, None
        if self._thread is None:
            self._thread = threading.Thread(target=self._keep_saving, name="lineage-console", daemon=True)
            self._thread.start()

    def _keep_saving(self) -> None:
        while True:
            time.sleep(_SAVE_SECONDS)
            self.save()

    def stop(self) -> None:
        with self._lock:
            self.save()
            self._target = None

    def save(self) -> None:
        from lineage.redaction import redact

        # The run's own writer warns of a full disk.
        with self._lock, contextlib.suppress(OSError):
            if not (self._target and self._first + list(self._latest)[:1]):
                return
            path, secrets = self._target()
            if path != self._path and path.exists():  # From before the run was resumed.
                self._head, self._tail, text = "", "", self.text if self._path else ""
                self._add(path.read_text("utf-8", "replace") + text)
            first, self._first = self._first, []
            has_gap = len(self._latest) == _MAX_UNSAVED
            latest = [self._latest.popleft() for _ in range(len(self._latest))]
            for lines, gap in ((first, False), (latest, has_gap)):
                # A line is cut after its secrets are hidden, since half of one could not be recognised.
                text = redact(_TERMINAL_CODE.sub("", "".join(f"{each}\n" for each in lines)), secrets)
                self._add(_GAP * gap + "".join(f"{each[:_MAX_LINE]}\n" for each in text.split("\n")[:-1]))
            replace_file(path, self.text.encode("utf-8", "replace"))
            if self._path and self._path != path:
                os.unlink(self._path)
            self._path = path

    def _add(self, text: str) -> None:
        if not self._tail:
            room = text.rfind("\n", 0, HEAD_CHARACTERS - len(self._head)) + 1
            self._head, text = self._head + text[:room], text[room:]
        self._tail += text
        if len(self._tail) > TAIL_CHARACTERS:
            self._tail = _GAP + self._tail[-TAIL_CHARACTERS:].partition("\n")[2]
