"""Keeping a run's snapshot up to date in its folder, on a thread of its own."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lineage.disk import StrPath, replace_file, stamp_of
from lineage.provenance import user_code
from lineage.provenance.code import relative_name
from lineage.provenance.file_access.attribution import family_of
from lineage.provenance.file_access.log import FileLog, Text
from lineage.provenance.file_access.opened_earlier import notebook_cells
from lineage.provenance.file_access.watching import watch_files
from lineage.provenance.snapshot import (
    CELL_MARK,
    CELLS_NAME,
    MAX_BYTES,
    InputFile,
    Snapshot,
    SnapshotArchive,
    SnapshotFile,
)
from lineage.provenance.snapshot.redacting import without_secrets
from lineage.provenance.snapshot.texts import PART_OF_DATA, screened, snapshots_are_on
from lineage.redaction import known_secrets, redact, redact_run
from lineage.run import Code, Run
from lineage.summary.names import snapshot_name

_MAX_FILES = 2000
_MAX_OUTPUTS = 200
_VARIABLE = re.compile(rb"""env(?:iron(?:\.get)?)?[\[(]\s*["'](\w+)["'](?!\]\s*=[^=])""")
_SHELL_VARIABLE = re.compile(rb"\$\{?([A-Za-z_]\w*)")
_PLAIN_VALUE = re.compile(r"[\w.,+-]{0,15}|(?:\.{0,2}/|s3://|obs://).*")
_positions = itertools.count(1)
_VARIABLES = dict(os.environ)


class SnapshotWriter:
    """One process's part in one run's snapshot. No call raises, and a fault goes to `warn`.

    With `command`, the log of a step, it holds the code of all that command's processes, and `fields`.
    """

    def __init__(
        self,
        folder: StrPath,
        run_id: str,
        warn: Callable[[str], None],
        command: FileLog | None = None,
        **fields: Any,
    ) -> None:
        self._path = Path(os.path.abspath(folder), snapshot_name(run_id))
        self._spare = self._path.with_name(snapshot_name(f"{run_id}_spare"))
        self._warn, self._is_of_command, self._fields = warn, command is not None, fields
        self._log = (command or watch_files()) if snapshots_are_on() else None
        self._position = next(_positions)
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._waiting: tuple[Run, dict[str, Text], list[str]] | None = None
        self._state: object = None
        # The rest belongs to the thread.
        self._texts: dict[str, Text] = {}
        self._archive: SnapshotArchive | None = None
        self._written: Snapshot | None = None
        self._warned: set[str] = set()

    def update(self, run: Run, *, is_last: bool = False) -> None:
        """Has the snapshot written in the background, if the process has used more files since."""
        if (log := self._log) is None:
            return
        with self._warning_on_fault(), self._lock:
            texts = dict(log.refresh().first_texts if self._is_of_command else log.refresh().texts)
            cells = notebook_cells()
            # A job may be killed, but not every checkpoint is worth a new zip.
            growth = log.offset if is_last else len(run.artifacts).bit_length()
            state = texts, len(known_secrets()), len(cells), len(run.attempts), bool(run.training), growth
            if state == self._state:
                return
            self._state, self._waiting = state, (run, texts, cells)
            if self._thread is None:
                thread = threading.Thread(target=self._write_pending, name="lineage-snapshot", daemon=True)
                thread.start()
                self._thread = thread

    def finish(self, run: Run | None, timeout: float = 5.0) -> None:
        """Waits for the file, but no longer than `timeout` seconds."""
        if run:
            self.update(run, is_last=True)
        if thread := self._thread:
            thread.join(timeout)

    def _write_pending(self) -> None:
        """Writes the newest requested snapshot, again and again until none waits."""
        while True:
            with self._lock:
                waiting, self._waiting = self._waiting, None
                if waiting is None:
                    self._thread = None
                    return
            with self._warning_on_fault():
                run, texts, cells = waiting
                self._keep_first_texts(screened(texts))
                self._write_if_changed(self._build_snapshot(run, cells))

    @contextlib.contextmanager
    def _warning_on_fault(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - A snapshot must never cost the training.
            self._state = None  # So the next call tries again.
            self._warn_once("fault", f"could not keep the snapshot of the code: {error}")

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            self._warn(message)

    def _keep_first_texts(self, texts: dict[str, Text]) -> None:
        """Keeps each file's text as it was first used, with a note if another version was used later."""
        for path, now in texts.items():
            first = self._texts.setdefault(path, now)
            if (first.note and first.content == now.content) or now.note == PART_OF_DATA:
                self._texts[path] = now
            elif first.content not in (now.content, None):
                self._texts[path] = first._replace(note="it was edited and used again during the run")

    def _write_if_changed(self, snapshot: Snapshot) -> None:
        if snapshot == self._written:
            return
        if self._archive is None:
            self._archive = SnapshotArchive()
            with self._warning_on_fault(), contextlib.suppress(FileNotFoundError):
                self._archive = SnapshotArchive(self._path.read_bytes())
        replace_file(self._path, self._archive.holding(snapshot), spare=self._spare)
        self._written = snapshot

    def _build_snapshot(self, run: Run, cells: list[str]) -> Snapshot:
        assert self._log
        working, own = user_code.working_folder() or os.sep, run.code or Code()
        folder = own.folder or working
        script = own.script and os.path.normpath(os.path.join(folder, own.script))
        files, left_out = self._select_files(folder, script, _data_folders(run, folder), cells)
        files, _ = without_secrets(files)
        if lost := [name for name, reason in left_out.items() if "limit" in reason or "at most" in reason]:
            self._warn_once("limit", f"the snapshot leaves out {lost[0]}: {left_out[lost[0]]}")
        command = own.command if self._is_of_command else user_code.python_command()
        hidden = redact_run(Run(code=Code(command), user=run.user)).code or own
        inputs, outputs = _extra_inputs_and_outputs(self._log, is_of_command=self._is_of_command)
        snapshot = Snapshot(
            folder=folder,
            working_folder=working,
            command=hidden.command,
            files=tuple(files),
            left_out=left_out,
            attempt=len(run.attempts) or 1,
            position=self._position,
            run_folder=str(self._path.parent),
            variables=_variables_read_by(files),
            inputs=inputs,
            outputs=outputs,
            home=_VARIABLES.get("HOME"),
        )
        if self._is_of_command:
            folders = map(os.path.abspath, filter(None, _VARIABLES.get("PYTHONPATH", "").split(os.pathsep)))
            used = (each for each in folders if any(path.startswith(each + os.sep) for path in self._texts))
            return replace(snapshot, import_folders=tuple(used), **self._fields)
        patterns = os.environ.get("LINEAGE_RUN_METRICS", "[]") if "LINEAGE_RUN_DIR" in os.environ else None
        modules = user_code.local_modules()
        return replace(
            snapshot,
            import_folders=_import_folders(modules),
            workers=_local_worker_count(),
            metric_patterns=None if patterns is None else tuple(json.loads(patterns)),
            links=_symlinks_to_code(modules),
        )

    def _select_files(
        self, folder: str, script: str | None, data: tuple[str, ...], cells: list[str]
    ) -> tuple[list[SnapshotFile], dict[str, str]]:
        """Returns the files that fit into the snapshot, and the reason for each that is left out."""
        files: list[SnapshotFile] = []
        left_out, room = {}, MAX_BYTES
        texts = sorted(self._texts.items(), key=lambda item: (item[0] != script, item[1].kind == "module"))
        if cells:
            text = "".join(f"{CELL_MARK}[{place}]\n{cell}\n\n" for place, cell in enumerate(cells, 1))
            name = f"_{CELLS_NAME}" if f"{folder}/{CELLS_NAME}" in self._texts else CELLS_NAME
            texts.insert(0, (f"{folder}/{name}", Text("cells", 0, text.encode(errors="replace"))))
        for path, (kind, _, content, note) in texts:
            name = relative_name(path, folder)
            if kind == "settings" and f"{path}{os.sep}".startswith(data):
                left_out[name] = PART_OF_DATA
            elif content is None:
                left_out[name] = note or ""
            elif len(content) > room or len(files) >= _MAX_FILES:
                left_out[name] = f"a snapshot holds {_MAX_FILES} files and {MAX_BYTES} bytes at most"
            else:
                room -= len(content)
                kind = "script" if path == script else "launcher" if kind == "script" else kind
                files.append(SnapshotFile(name, kind, content, note=note))
        return sorted(files, key=lambda file: file.name), left_out


def _extra_inputs_and_outputs(
    log: FileLog, *, is_of_command: bool
) -> tuple[tuple[InputFile, ...], tuple[str, ...]]:
    """Returns what the process needs beside the run's inputs, and the first paths that it made.

    It needs what another process of the same command wrote for it, and perhaps what its code names.
    """
    with log.refresh().lock:
        pids = list(log.processes) if is_of_command else family_of(log, os.getpid())
        own = [log.processes[pid] for pid in pids]
        opened = [each for process in own for each in process.writes.values()]
        written = {each.path: None for each in opened if not each.stamp or each.stamp != stamp_of(each.path)}
        made = [*(path for process in own for path in process.made), *written]
        others = {each.path for process in log.processes.values() for each in process.writes.values()}
        handed = {each.path for process in own for each in process.reads.values()} & (others - written.keys())
    named = (InputFile(each.details[0], seen=False) for each in log.notes_of("named"))
    return (*map(InputFile, sorted(handed)), *named)[:_MAX_OUTPUTS], tuple(dict.fromkeys(made))[:_MAX_OUTPUTS]


def _data_folders(run: Run, project: str) -> tuple[str, ...]:
    """Returns the datasets' paths, each with a last slash, except one that holds the whole project."""
    datasets = (each.dataset for each in (run.training, *run.evaluations) if each)
    paths = {os.path.join(source.path, "") for dataset in datasets for source in dataset.sources}
    return tuple(path for path in paths if not os.path.join(project, "").startswith(path))


def _import_folders(modules: Mapping[str, Mapping[str, Any]]) -> tuple[str, ...]:
    """Returns the entries of `sys.path` through which the user's modules were found."""
    specs = {path: names.get("__spec__") for path, names in modules.items()}
    folders = (user_code.import_folder(path, spec.name) for path, spec in specs.items() if spec)
    return tuple(dict.fromkeys(filter(None, folders)))


def _symlinks_to_code(modules: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    spelled = (Path(names["__file__"]) for path, names in modules.items() if names["__file__"] != path)
    places = {each for path in spelled if path.is_absolute() for each in (path, *path.parents)}
    return {
        os.path.join(os.path.realpath(each.parent), each.name): os.path.realpath(each)
        for each in sorted(places)
        if each.is_symlink()
    }


def _variables_read_by(files: list[SnapshotFile]) -> dict[str, str | None]:
    """Returns the environment variables that the files name, with None for a value that may be a secret."""
    names = {found.decode() for file in files for found in _VARIABLE.findall(file.content)}
    scripts = (file.content for file in files if file.kind != "settings" and not file.name.endswith(".py"))
    names.update(found.decode() for text in scripts for found in _SHELL_VARIABLE.findall(text))
    values = {name: _VARIABLES[name] for name in sorted(names & _VARIABLES.keys())}
    hidden = redact(values)
    return {
        name: value if hidden.get(name) == value and _is_safe_to_store(value) else None
        for name, value in values.items()
    }


def _is_safe_to_store(value: str) -> bool:
    """Returns whether a variable's value is too plain to be a secret: a short word, or a path."""
    return bool(_PLAIN_VALUE.fullmatch(value)) or os.path.exists(value)


def _local_worker_count() -> int | None:
    """Returns how many workers msrun started, if all are on this node."""
    count = _VARIABLES.get("MS_WORKER_NUM", "")
    if _VARIABLES.get("MS_ROLE") != "MS_WORKER" or not count.isdecimal():
        return None
    all_local = re.search(rf"--local_worker_num[= ]{count}\b", " ".join(user_code.launcher()))
    return int(count) if all_local or _VARIABLES.get("MS_SCHED_HOST") in ("127.0.0.1", "localhost") else None
