"""The run of a command that trains nothing, which `lineage run` writes from the log of file access.

It is on disk while the command runs, and gives way as soon as a process of the command records a run.
"""

from __future__ import annotations

import contextlib
import os
import socket
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from lineage.monitoring.monitor import Monitor
from lineage.process.liveness import this_process
from lineage.process.ranks import job_id
from lineage.provenance.code import command_code
from lineage.provenance.environment import command_environment
from lineage.provenance.file_access.log import FileLog
from lineage.provenance.snapshot.texts import screened
from lineage.provenance.snapshot.writer import SnapshotWriter
from lineage.recording.faults import Faults
from lineage.recording.folders import folder_name, new_folder, remove_step
from lineage.recording.request import Request
from lineage.recording.status import ending_of_command
from lineage.recording.watched_files import WatchedFiles
from lineage.redaction import redact, redact_params, redact_run
from lineage.run import Run, Status
from lineage.summary.curves import append_records
from lineage.summary.names import curves_name
from lineage.summary.run_file import RunFile, new_run_id
from lineage.values import plain

_SNAPSHOT_SECONDS = 10


class Step:
    def __init__(self, log: FileLog, request: Request, command: list[str], started: float, pid: int) -> None:
        self._log, self._request, self._command = log, request, command
        self.run = Run(
            new_run_id(),
            Status.RUNNING,
            started,
            None,
            socket.gethostname(),
            job_id(),
            this_process(),
            is_step=True,
        )
        self.folder: str | None = None
        self._file: RunFile | None = None
        self._snapshot: SnapshotWriter | None = None
        self._files = WatchedFiles(log, None, large=False)
        self._texts = -1
        self._monitor = Monitor(lambda: None, lambda: None, pid)
        with contextlib.suppress(Exception):  # The command may have ended already.
            self._monitor.start()

    def save(self, exit_status: int | None = None) -> None:
        """Writes the run as it stands. `exit_status` ends it. Raises OSError."""
        if exit_status is not None:
            self._monitor.stop()
            errors = [each.details for each in self._log.notes_of("error")]
            status, failures = ending_of_command(exit_status, errors)
            self.run = replace(self.run, status=status, failures=failures)
        run = self._current_run()
        self._files.update(run, None, is_last=exit_status is not None)
        run = self._files.added_to(run)
        file, snapshot = self._open_writers(run)
        snapshot.finish(run, _SNAPSHOT_SECONDS)  # It may find secrets that the record must hide.
        if records := self._monitor.take_records(run):
            append_records(file.folder / curves_name(run.started or 0, run.id or "", run.host), records)
        file.write(redact_run(run))

    def withdraw(self) -> None:
        """Deletes the step's files, since a process of the command records a run of its own."""
        self._monitor.stop()
        if self._snapshot:
            self._snapshot.finish(None, _SNAPSHOT_SECONDS)
        if self.folder:
            remove_step(self.folder, self.run.id or "")
        self.folder = self._file = self._snapshot = None

    def _current_run(self) -> Run:
        texts = dict(self._log.refresh().first_texts)
        if len(texts) != self._texts:
            self._texts, sources = len(texts), screened(texts)
            scripts = [path for path, each in sources.items() if each.kind in ("script", "module")]
            contents = {path: each.content for path, each in sources.items() if each.kind != "settings"}
            code = command_code(tuple(map(plain, self._command)), self._main_script_among(scripts), contents)
            self.run = replace(self.run, code=replace(code, remote=redact(code.remote)))
        pythons = [each.details[0] for each in self._log.notes_of("python")]
        return replace(
            self.run,
            updated=time.time(),
            user=sent_values(self._log),
            environment=command_environment(pythons[0] if pythons else None),
            resources=self._monitor.resources,
        )

    def _main_script_among(self, scripts: list[str]) -> str | None:
        """Returns the first script that the command names, as a path or after `-m`."""
        for word in self._command:
            module = os.sep + word.replace(".", os.sep)
            for path in scripts:
                if os.path.realpath(word) == path or path.endswith(
                    (f"{module}.py", f"{module}{os.sep}__main__.py")
                ):
                    return path
        return None

    def _open_writers(self, run: Run) -> tuple[RunFile, SnapshotWriter]:
        if not (self._file and self._snapshot):
            script = run.code and run.code.script and os.path.join(run.code.folder or "", run.code.script)
            self.folder = new_folder(self._request, folder_name(script or self._command[0]))
            self._log.hook.send("step", self.folder, run.id)
            self._file, faults = RunFile(Path(self.folder)), Faults(Path(self.folder))
            warn = lambda text: faults.warn_once(text, text)  # noqa: E731
            fields = {name: getattr(self._request, name) for name in ("options", "stdin", "stdout")}
            fields["metric_patterns"] = self._request.metric_words
            self._snapshot = SnapshotWriter(self.folder, run.id or "", warn, self._log, **fields)
        return self._file, self._snapshot


def sent_values(log: FileLog, pid: int | None = None) -> dict[str, Any]:
    """Returns the hyperparameters that one script, or all, sent as they ended. The first one's win."""
    values: dict[str, Any] = {}
    for note in log.notes_of("values"):
        if pid in (None, note.pid):
            values = {**_decode_paths(note.details[0]), **values}
    return redact_params(values)


def _decode_paths(value: Any) -> Any:
    """Turns back into paths the tuples that `send_values` of the integrations sends for them."""
    if isinstance(value, dict):
        return {key: _decode_paths(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_decode_paths, value))
    return Path(value[0]) if isinstance(value, tuple) else value
