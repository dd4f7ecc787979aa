"""Keeping a run's snapshot up to date in its folder, on a thread of its own."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lineage.disk import StrPath, replace_file
from lineage.provenance import code
from lineage.provenance.digests import data_digest
from lineage.provenance.snapshot import (
    CELL_MARK,
    CELLS_NAME,
    MAX_BYTES,
    InputFile,
    Snapshot,
    SnapshotArchive,
    SnapshotFile,
)
from lineage.provenance.snapshot.opened_earlier import notebook_cells, process_began
from lineage.provenance.snapshot.redacting import is_credential_file, without_secrets
from lineage.provenance.snapshot.watcher import Stamp, Taken, Watcher, snapshots_are_on, stamp_of, watch_files
from lineage.redaction import redact
from lineage.run import Run
from lineage.summary.names import snapshot_name

_MAX_OUTPUTS = 200
_MAX_HASHED_BYTES = 256 << 20
_VARIABLE = re.compile(rb"""env(?:iron(?:\.get)?)?[\[(]\s*["'](\w+)["'](?!\]\s*=[^=])""")
_PLAIN_VALUE = re.compile(r"[\w.,+-]{0,15}|(?:\.{0,2}/|s3://|obs://).*")
_positions = itertools.count(1)


class SnapshotWriter:
    """One process's part in one run's snapshot. No call raises, and a fault goes to `warn`."""

    def __init__(self, folder: StrPath, run_id: str, warn: Callable[[str], None]) -> None:
        self._path = Path(os.path.abspath(folder), snapshot_name(run_id))
        self._warn = warn
        self._watcher = watch_files() if snapshots_are_on() else None
        self._position = next(_positions)
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._waiting: tuple[Run, frozenset[str], dict[str, Taken], list[str]] | None = None
        self._state: object = None
        # The rest belongs to the thread.
        self._taken: dict[str, Taken] = {}
        self._digests: dict[str, str | None] = {}
        self._archive: SnapshotArchive | None = None
        self._written: Snapshot | None = None
        self._warned: set[str] = set()

    def update(self, run: Run, secrets: Collection[str] = (), *, is_last: bool = False) -> None:
        """Returns at once. The file is written only if the process has used more files since."""
        if self._watcher is None:
            return
        with self._faults(), self._lock:
            cells = notebook_cells()
            outputs = min(len(self._watcher.outputs), _MAX_OUTPUTS)
            if not is_last:  # A job may be killed, but not every checkpoint is worth a new zip.
                outputs = 1 << outputs.bit_length()
            state = self._watcher.changes, len(secrets), len(cells), len(run.attempts), outputs
            if state == self._state:
                return
            self._state = state
            self._waiting = run, frozenset(secrets), dict(self._watcher.taken), cells
            if self._thread is None:
                thread = threading.Thread(target=self._work, name="lineage-snapshot", daemon=True)
                thread.start()
                self._thread = thread

    def finish(self, run: Run, secrets: Collection[str] = (), timeout: float = 5.0) -> None:
        """Waits for the file, but no longer than `timeout` seconds."""
        self.update(run, secrets, is_last=True)
        if thread := self._thread:
            thread.join(timeout)

    def _work(self) -> None:
        while True:
            with self._lock:
                waiting, self._waiting = self._waiting, None
                if waiting is None:
                    self._thread = None
                    return
            with self._faults():
                assert self._watcher
                run, secrets, taken, cells = waiting
                self._keep_first_texts(taken)
                # The code goes to the disk first, since hashing the inputs may take seconds.
                snapshot = self._snapshot(self._watcher, run, secrets, cells)
                self._write(snapshot)
                self._write(replace(snapshot, inputs=tuple(self._hashed(self._watcher, snapshot.inputs))))

    @contextlib.contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - A snapshot must never cost the training.
            self._state = None  # So the next call tries again.
            self._warn_once("fault", f"could not keep the snapshot of the code: {error}")

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            self._warn(message)

    def _keep_first_texts(self, taken: dict[str, Taken]) -> None:
        for path, now in taken.items():
            first = self._taken.setdefault(path, now)
            if first.note and first.content == now.content:
                self._taken[path] = now
            elif first.content not in (now.content, None):
                self._taken[path] = first._replace(note="it was edited and used again during the run")

    def _write(self, snapshot: Snapshot) -> None:
        if snapshot == self._written:
            return
        if self._archive is None:
            self._archive = SnapshotArchive()
            with self._faults(), contextlib.suppress(FileNotFoundError):
                self._archive = SnapshotArchive(self._path.read_bytes())
        replace_file(self._path, self._archive.holding(snapshot))
        self._written = snapshot

    def _snapshot(self, watcher: Watcher, run: Run, secrets: frozenset[str], cells: list[str]) -> Snapshot:
        working = code.working_folder() or os.sep
        folder = (run.code and run.code.folder) or working
        data = _data_folders(run, folder)
        files, left_out = self._files(watcher, folder, data, cells)
        files, secrets = without_secrets(files, secrets)
        if lost := [name for name, reason in left_out.items() if "limit" in reason or "at most" in reason]:
            self._warn_once("limit", f"the snapshot leaves out {lost[0]}: {left_out[lost[0]]}")
        patterns = os.environ.get("LINEAGE_RUN_METRICS", "[]") if "LINEAGE_RUN_DIR" in os.environ else None
        modules = code.local_modules()
        return Snapshot(
            folder=folder,
            working_folder=working,
            command=tuple(redact(list(code.python_command()), secrets)),
            files=tuple(files),
            left_out=left_out,
            attempt=len(run.attempts) or 1,
            position=self._position,
            run_folder=str(self._path.parent),
            import_folders=_import_folders(modules),
            variables=_variables(files, watcher.variables, secrets),
            inputs=tuple(
                InputFile(path, self._digests.get(path), seen)
                for path, (_, seen) in dict(watcher.inputs).items()
                if path not in watcher.outputs and not f"{path}{os.sep}".startswith(data)
            ),
            outputs=tuple(watcher.outputs)[:_MAX_OUTPUTS],
            workers=_local_workers(watcher.variables),
            metric_patterns=None if patterns is None else tuple(json.loads(patterns)),
            home=watcher.variables.get("HOME"),
            began=process_began(),
            fresh_data=tuple(path for path in sorted(each[:-1] for each in data) if _is_fresh(path)),
            links=_links(modules),
        )

    def _files(
        self, watcher: Watcher, folder: str, data: tuple[str, ...], cells: list[str]
    ) -> tuple[list[SnapshotFile], dict[str, str]]:
        files, left_out, room, script = [], {}, MAX_BYTES, code.script_path()
        texts = sorted(self._taken.items(), key=lambda item: (item[0] != script, item[1].kind == "module"))
        if cells:
            text = "".join(f"{CELL_MARK}[{place}]\n{cell}\n\n" for place, cell in enumerate(cells, 1))
            name = next(
                each for each in (CELLS_NAME, f"_{CELLS_NAME}") if f"{folder}/{each}" not in self._taken
            )
            texts.insert(0, (f"{folder}/{name}", Taken("cells", (0, 0), text.encode(errors="replace"), None)))
        for path, (kind, _, content, note) in texts:
            name = code.relative_name(path, folder)
            is_annotation = path.endswith(".json") and os.path.dirname(path) in watcher.data_folders
            if kind == "settings" and (is_annotation or f"{path}{os.sep}".startswith(data)):
                left_out[name] = "it is part of the data"
            elif content is None:
                left_out[name] = note or ""
            elif len(content) > room:
                left_out[name] = f"a snapshot holds {MAX_BYTES} bytes at most"
            else:
                room -= len(content)
                files.append(SnapshotFile(name, "script" if path == script else kind, content, note=note))
        return sorted(files, key=lambda file: file.name), left_out

    def _hashed(self, watcher: Watcher, inputs: Collection[InputFile]) -> Iterator[InputFile]:
        """A digest is given only if the file still is what was read, and none of a credential file."""
        room = _MAX_HASHED_BYTES
        for each in inputs:
            stamp: Stamp | None = watcher.inputs[each.path][0]
            if stamp and stamp[0] <= room and not is_credential_file(each.path):
                room -= stamp[0]
                if each.path not in self._digests:
                    with contextlib.suppress(OSError):
                        digest = data_digest(each.path, cached=True)
                        self._digests[each.path] = digest if stamp_of(each.path) == stamp else None
            yield replace(each, digest=self._digests.get(each.path))


def _data_folders(run: Run, project: str) -> tuple[str, ...]:
    """The datasets' paths, each with a last slash. One that holds the whole project tells nothing."""
    datasets = (each.dataset for each in (run.training, *run.evaluations) if each)
    paths = {os.path.join(source.path, "") for dataset in datasets for source in dataset.sources}
    return tuple(path for path in paths if not os.path.join(project, "").startswith(path))


def _is_fresh(path: str) -> bool:
    stamp = stamp_of(path)
    return stamp is not None and stamp[1] / 1e9 >= process_began()


def _import_folders(modules: Mapping[str, Mapping[str, Any]]) -> tuple[str, ...]:
    specs = {path: names.get("__spec__") for path, names in modules.items()}
    folders = (code.import_folder(path, spec.name) for path, spec in specs.items() if spec)
    return tuple(dict.fromkeys(filter(None, folders)))


def _links(modules: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    spelled = (Path(names["__file__"]) for path, names in modules.items() if names["__file__"] != path)
    places = {each for path in spelled if path.is_absolute() for each in (path, *path.parents)}
    return {
        os.path.join(os.path.realpath(each.parent), each.name): os.path.realpath(each)
        for each in sorted(places)
        if each.is_symlink()
    }


def _variables(
    files: list[SnapshotFile], given: dict[str, str], secrets: frozenset[str]
) -> dict[str, str | None]:
    """Only a number, a short word or a path is kept, since anything else might be a secret."""
    names = {found.decode() for file in files for found in _VARIABLE.findall(file.content)}
    values = {name: given[name] for name in sorted(names & given.keys())}
    hidden = redact(values, secrets)
    return {
        name: value if hidden.get(name) == value and _is_plain(value) else None
        for name, value in values.items()
    }


def _is_plain(value: str) -> bool:
    return bool(_PLAIN_VALUE.fullmatch(value)) or os.path.exists(value)


def _local_workers(variables: dict[str, str]) -> int | None:
    count = variables.get("MS_WORKER_NUM", "")
    if variables.get("MS_ROLE") != "MS_WORKER" or not count.isdecimal():
        return None
    all_local = re.search(rf"--local_worker_num[= ]{count}\b", " ".join(code.launcher()))
    return int(count) if all_local or variables.get("MS_SCHED_HOST") in ("127.0.0.1", "localhost") else None
