"""What `lineage run` itself records: the step while its command runs, and the rest once that has ended."""

from __future__ import annotations

import codecs
import concurrent.futures
import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from lineage.disk import replace_file
from lineage.launch.console import TAIL_CHARACTERS, Console
from lineage.launch.named_paths import NamedPaths
from lineage.launch.printed_metrics import metrics_in
from lineage.process.locks import locked
from lineage.process.threads import start_ticking
from lineage.provenance.digests import hashed_bytes
from lineage.provenance.file_access.channel import Channel
from lineage.provenance.file_access.closing import note_closed_files
from lineage.provenance.file_access.hook import VARIABLE, FileHook
from lineage.provenance.file_access.log import FileLog
from lineage.recording.finishing import StoredRun, stored_runs
from lineage.recording.request import Request
from lineage.recording.step import Step
from lineage.redaction import remember_secrets
from lineage.run import Evaluation
from lineage.summary.names import console_name

_POLL_SECONDS = 1.0
_HEARTBEAT_SECONDS = 60
_MAX_CONSOLE_BYTES = 1 << 20


class CommandRecord:
    def __init__(
        self, hook: FileHook, output: Channel, request: Request, command: list[str], started: float, pid: int
    ) -> None:
        log = FileLog(hook)
        self._log, self._output, self._request, self._started, self._pid = log, output, request, started, pid
        remember_secrets([dict(os.environ), command])
        self._step = Step(log, request, command, started, pid)
        self._console, self._offset = Console(), 0
        self._console.read_line = self._log_printed_metrics
        self._earlier_text: dict[Path, bytes] = {}
        self._decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in (1, 2)}
        self._saved_at, self._saved_offset = 0.0, -1
        self._stop_saving = start_ticking(self._save_while_running, lambda _: _POLL_SECONDS)

    def finish(
        self, exit_status: int, named: NamedPaths, seconds: float, is_cancelled: Callable[[], bool]
    ) -> Iterator[str]:
        """Completes the command's runs, waits `seconds` for digests, and yields lines for the user."""
        self._stop_saving()
        log, is_step = self._log, not self._log.notes_of("stored")
        for path in named.report(log, is_step=is_step):
            yield f"the command did not write {_shortened(path)}, which --output names"
        if _has_processes_left(log):
            log.hook.send("unseen", "processes went on in the background")
            yield f"processes go on in the background: their trainings go to {_shortened(self._request.base)}"
        self._read_new_console_text()
        self._console.finish_lines()
        if is_step:
            self._step.save(exit_status)
            for name in self._request.metrics.keys() - self._step.run.metrics.keys():
                yield f"no printed line matched the pattern for {name}"
        else:
            self._step.withdraw()
        announced = [each.details[0] for each in log.notes_of("run")]
        stored = [each.details[1] for each in log.notes_of("stored")]
        folders = list(dict.fromkeys(filter(None, [*announced, *stored, self._step.folder])))
        runs = list(stored_runs(log, folders, self._started))
        in_epoch = {each.details[0]: each.details[1] for each in log.notes_of("unsure")}
        for run in runs:
            run.list_files()
            run.settle_status(self._pid, exit_status, in_epoch)
            run.save()
        self._save_console(is_last=True)
        if left := _await_digests(runs, seconds, is_cancelled):
            yield f"{left} files or folders got no digest in time. LINEAGE_DIGEST_SECONDS sets the limit"
        for run in runs:
            run.save()
        yield from self._hints_for_user(runs)
        yield from (f"recorded in {_shortened(folder)}" for folder in folders if os.path.isdir(folder))

    def _save_while_running(self) -> None:
        """Saves the console, and less and less often the step."""
        self._read_new_console_text()
        note_closed_files(self._log)
        # A training takes the lock to remove the step. The last save says what is wrong.
        with contextlib.suppress(OSError), locked(self._log.hook.channel.path):
            now = time.time()
            pause = (now - self._started) / (5 if self._log.offset == self._saved_offset else 10)
            if self._has_command_started_own_run():
                self._step.withdraw()
            elif now - self._saved_at > min(pause, _HEARTBEAT_SECONDS):
                self._step.save()
                self._saved_at, self._saved_offset = now, self._log.offset
            self._save_console(is_last=False)

    def _has_command_started_own_run(self) -> bool:
        return any(each.kind in ("claim", "stored") for each in self._log.refresh().notes)

    def _save_console(self, *, is_last: bool) -> None:
        """Saves the console with the step, or with the `Recorder` runs whose process keeps no console."""
        log, places = self._log, {"": (self._step.folder, self._step.run.id, False)}
        followed = {each.pid for each in log.notes_of("followed")}
        announced = {each.details[0] for each in log.notes_of("run")}
        for note in log.notes_of("stored"):
            if note.details[1] not in announced and (is_last or note.pid not in followed):
                places[note.details[0]] = note.details[1:]
        paths = [
            Path(folder, console_name(run_id or ""))
            for folder, run_id, joins in places.values()
            if folder and not joins
        ]
        has_changed = bool(paths) and self._console.update_text()
        for path in paths if is_last else paths[-1:]:
            if self._console.text and (has_changed or is_last or path not in self._earlier_text):
                with contextlib.suppress(FileNotFoundError):
                    if path not in self._earlier_text:  # A resumed run has that of its other attempts.
                        earlier = path.read_bytes() if path.exists() else b""
                        self._earlier_text[path] = earlier[-TAIL_CHARACTERS:]
                    text = self._console.text.encode("utf-8", "replace")
                    replace_file(path, self._earlier_text[path] + text)

    def _read_new_console_text(self) -> None:
        with contextlib.suppress(EOFError, OSError, ValueError):
            for offset, (stream, text) in self._output.records(self._offset):
                self._offset = offset
                self._console.write(
                    str(stream), text if isinstance(text, str) else self._decoders[stream].decode(text)
                )
            if self._offset > _MAX_CONSOLE_BYTES and self._offset == self._output.size():
                self._output.clear()
                self._offset = 0

    def _log_printed_metrics(self, line: str) -> None:
        """Gives the step the latest value of each metric that `--metric` names."""
        if values := metrics_in(line, self._request.metrics):
            evaluation = Evaluation({**self._step.run.metrics, **values}, time=time.time())
            self._step.run = replace(self._step.run, evaluations=(evaluation,))

    def _hints_for_user(self, runs: list[StoredRun]) -> Iterator[str]:
        yield from dict.fromkeys(each.details[0] for each in self._log.notes_of("hint"))
        for cause in dict.fromkeys(each.details[0] for each in self._log.notes_of("lacking")):
            yield f"{cause}, so no training or hyperparameter was recorded there: install it in that Python"
        reasons = dict.fromkeys(reason for run in runs for reason in run.run.unseen or ())
        blind = [reason for reason in reasons if reason.startswith(("programs", "libraries"))]
        if blind and not self._request.options:
            yield f"{'; '.join(blind)}. --strace sees their files, and --input and --output name some"


def _await_digests(runs: list[StoredRun], seconds: float, is_cancelled: Callable[[], bool]) -> int:
    """Waits for the digests, showing progress on a terminal. Returns how many are still pending."""
    began, is_shown = time.monotonic(), False
    waiting = {each for run in runs for each in run.unfinished_digests()}
    while waiting and (waited := time.monotonic() - began) < seconds and not is_cancelled():
        if waited > 0.5 and os.isatty(2):
            is_shown = True
            progress = f"{len(waiting)} left, {hashed_bytes[0] / 1e9:.1f} GB read"
            limit = f"at most {seconds - waited:.0f} s more, Ctrl-C skips"
            print(f"\rlineage: hashing: {progress} ({limit})\x1b[K", end="", file=sys.stderr, flush=True)
        waiting = concurrent.futures.wait(waiting, 0.2).not_done
    if is_shown:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    return len(waiting)


def _has_processes_left(log: FileLog) -> bool:
    """Returns whether a process of the command still lives, other than a helper that is about to end."""
    marker = os.fsencode(f"{VARIABLE}={log.hook.channel.address}")
    for pid in filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc/self") else ()):
        with contextlib.suppress(OSError):
            if marker in Path("/proc", pid, "environ").read_bytes():
                words = Path("/proc", pid, "cmdline").read_bytes()
                if words and not any(each in words for each in (b"multiprocessing.", b"strace\0")):
                    return True
    return False


def _shortened(path: str) -> str:
    """Returns the path without the working folder at its start."""
    with contextlib.suppress(OSError):
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    return path
