"""What the script prints: line by line for the metrics in it, and kept with the run."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from lineage.disk import replace_file
from lineage.process.threads import start_ticking
from lineage.provenance.file_access.watching import current_log
from lineage.redaction import known_secrets, redact, remember_secrets

HEAD_CHARACTERS = 32_000
TAIL_CHARACTERS = 96_000
_MAX_LINE = 2000
_MAX_UNSAVED = 2000
_MAX_BARS = 8
_SAVE_SECONDS = 5
_TERMINAL_CODE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)
# A bar is drawn again after a carriage return, or after the cursor has gone up to it.
_REDRAWN = re.compile(r"\r|\x1b\[[0-9]*[AFG]")
_CURSOR_UP = re.compile(r"\x1b\[[0-9]*[AF]")
_BAR = re.compile(r"\d+%\||\| *\d+/\d+ \[|\d(it/s|s/it)|[━█]{3}|\[=*>\.*\]")
_NUMBERS = re.compile(r"[^A-Za-z]+")
GAP = "[... lines were left out here ...]\n"


class Console:
    """Printing only appends to a list. Secrets are hidden, and the file is written, in the background."""

    def __init__(self) -> None:
        self.read_line: Callable[[str], None] | None = None
        self._unfinished: dict[str, str] = {}
        self._first: list[str] = []
        self._latest: deque[str] = deque(maxlen=_MAX_UNSAVED)
        self._head = self._tail = ""
        self._target: Callable[[], Path] | None = None
        self._secrets = 0
        self._bars: dict[str, str] = {}
        """The latest state of each progress bar since the last real line, by its words."""
        self._path: Path | None = None
        self._lock = threading.RLock()
        self._is_saving = False

    @property
    def text(self) -> str:
        """The output, as far as it has been saved."""
        return self._head + self._tail

    def write(self, stream: str, text: str) -> None:
        """Takes text that was printed. Of a progress bar, only the last state is kept."""
        *lines, rest = (self._unfinished.get(stream, "") + text).split("\n")
        self._unfinished[stream] = rest[max(0, rest.rstrip("\r").rfind("\r")) :][: 2 * _MAX_LINE]
        for line in lines:
            line = line.rstrip("\r")
            # Nested bars end their lines, and then go up again.
            is_redrawn, goes_up = _REDRAWN.search(line), _CURSOR_UP.search(line)
            line = _TERMINAL_CODE.sub("", line.rpartition("\r")[2])
            if bar := _BAR.search(line) if is_redrawn else None:
                self._update_progress_bar(line, _NUMBERS.sub("", line[: bar.start()]))
            elif line.strip() or not (self._bars or goes_up):
                self._queue_lines(line)
            if self.read_line:
                self.read_line(line)

    def _update_progress_bar(self, line: str, name: str) -> None:
        if len(self._bars) >= _MAX_BARS and name not in self._bars:
            self._queue_lines()
        self._bars[name] = line

    def _queue_lines(self, *lines: str) -> None:
        """Queues the pending progress bars, and then `lines`, for the next save."""
        bars, self._bars = self._bars, {}
        for line in (*bars.values(), *lines):
            is_late = self._latest or len(self._first) >= _MAX_UNSAVED
            (self._latest if is_late else self._first).append(line[: 2 * _MAX_LINE])

    def finish_lines(self) -> None:
        """Queues the unfinished lines and progress bars for the next save."""
        for stream, rest in list(self._unfinished.items()):
            if rest:
                self.write(stream, "\n")
        self._queue_lines()

    def keep_in(self, target: Callable[[], Path]) -> None:
        """Saves to the file that `target` gives from now on. Earlier output stays with the earlier run."""
        with self._lock:
            if self._target:
                self.save()
                self._head = self._tail = ""
            self._target, self._path = target, None
        if not self._is_saving:
            self._is_saving = True
            start_ticking(self.save, lambda _: _SAVE_SECONDS)

    def stop(self) -> None:
        with self._lock:
            self.save()
            self._target = None

    def save(self) -> None:
        # The run's own writer warns of a full disk.
        with self._lock, contextlib.suppress(OSError):
            if not self._target:
                return
            path, earlier = self._target(), self._path
            if path != earlier and path.exists():  # From before the run was resumed.
                self._head, self._tail, text = "", "", self.text if earlier else ""
                self._append_and_truncate(path.read_text("utf-8", "replace") + text)
                self._path = path
            if self.update_text() or (self.text and earlier != path):
                replace_file(path, self.text.encode("utf-8", "replace"))
                self._path = path
                if earlier and earlier != path:
                    os.unlink(earlier)

    def update_text(self) -> bool:
        """Brings `text` up to date, without secrets. Returns whether it has changed."""
        with self._lock:
            before = self.text
            current_log()  # It learns the secrets of credential files.
            remember_secrets(dict(os.environ))
            if self._secrets != (secrets := len(known_secrets())):
                self._head, self._tail, self._secrets = redact(self._head), redact(self._tail), secrets
            first, self._first = self._first, []
            has_gap = len(self._latest) == _MAX_UNSAVED
            latest = [self._latest.popleft() for _ in range(len(self._latest))]
            for lines, gap in ((first, False), (latest, has_gap)):
                # A line is cut after its secrets are hidden, since half of one could not be recognised.
                text = redact("".join(f"{each}\n" for each in lines))
                self._append_and_truncate(
                    GAP * gap + "".join(f"{each[:_MAX_LINE]}\n" for each in text.split("\n")[:-1])
                )
            return self.text != before

    def _append_and_truncate(self, text: str) -> None:
        """Appends text, and drops the middle of the output once it is too long."""
        if not self._tail:
            room = text.rfind("\n", 0, HEAD_CHARACTERS - len(self._head)) + 1
            self._head, text = self._head + text[:room], text[room:]
        self._tail += text
        if len(self._tail) > TAIL_CHARACTERS:
            self._tail = GAP + self._tail[-TAIL_CHARACTERS:].partition("\n")[2]
