"""The files in which msrun collects all that it and each worker print."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from trainer.console import Console, warn

RELAY_VARIABLE = "_LINEAGE_RELAY"
"""Set for the workers that `--devices` starts."""

_RESULT, _WARNING = "Result: ", "Warning: "
# Our own last line, or the line that ends a traceback.
_REASON = re.compile(r"^Error: (.+)|^Traceback .*\n(?:[ \[].*\n)*([^ \[\n].*)", re.MULTILINE)
_FAILED_WORKER = re.compile(r"Worker process \d+ exit with exception.*")


def for_relay(console: Console) -> Console:
    """Returns a console that marks its results in a worker of ours, so the launcher finds them."""
    if RELAY_VARIABLE not in os.environ:
        return console
    return replace(console, say=lambda line: console.say(_RESULT + line))


class WorkerLogs:
    def __init__(self, folder: Path, workers: int) -> None:
        self.folder = folder
        self.launcher = folder / "msrun.log"
        self._workers = [folder / f"worker_{rank}.log" for rank in range(workers)]
        self._relayed = 0
        self._scanned = 0

    def relay(self, console: Console) -> None:
        """Passes on what rank 0 has said since the last call."""
        text, self._relayed = _read_whole_lines(self._workers[0], self._relayed)
        for line in text.splitlines():
            if line.startswith(_RESULT):
                console.say(line.removeprefix(_RESULT))
            elif line.startswith(_WARNING):
                warn("%s", line.removeprefix(_WARNING))

    def a_worker_failed(self) -> bool:
        """Returns whether msrun has logged a worker's failure since the last call."""
        text, self._scanned = _read_whole_lines(self.launcher, self._scanned)
        return _FAILED_WORKER.search(text) is not None

    def failures(self) -> str:
        """Returns which ranks failed, and why, on one line."""
        ranks: dict[str, list[str]] = {}
        for rank, log in enumerate(self._workers):
            if reason := _last_error_in(log):
                ranks.setdefault(reason, []).append(str(rank))
        if ranks:
            return "; ".join(f"rank {', '.join(each)} failed: {reason}" for reason, each in ranks.items())
        silent = _FAILED_WORKER.search(_read_whole_lines(self.launcher)[0])
        return (
            f"msrun failed: {silent[0] if silent else _last_error_in(self.launcher) or 'it gave no reason'}"
        )


def _last_error_in(log: Path) -> str | None:
    reasons = _REASON.findall(_read_whole_lines(log)[0])
    return "".join(reasons[-1]) if reasons else None


def _read_whole_lines(log: Path, start: int = 0) -> tuple[str, int]:
    """Returns the complete lines from an offset on, and the offset at which to go on."""
    try:
        with log.open("rb") as file:
            file.seek(start)
            content = file.read()
    except FileNotFoundError:
        return "", start
    end = content.rfind(b"\n") + 1
    return content[:end].decode(errors="replace"), start + end
