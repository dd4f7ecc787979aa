"""Sending the files of a results folder that changed since any process of this node last sent them."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Collection
from pathlib import Path

from lineage.disk import replace_file
from lineage.staging.backends import storage_for
from lineage.staging.backends.local import walk
from lineage.staging.copying import upload
from lineage.staging.locks import locked
from lineage.staging.origins import marker_path, tag
from lineage.staging.parallel import in_parallel
from lineage.staging.progress import Progress
from lineage.staging.storage import Entry, StorageError, Wanted, on_disk
from lineage.staging.urls import identity, join


class Ledger:
    """Keeps the books for one kind of file. Each kind has its own lock, so that none waits for another."""

    def __init__(self, folder: Path, url: str, kind: str, wanted: Wanted) -> None:
        self._folder, self._url, self._wanted = folder, url, wanted
        self._name = f"{kind}-{tag(identity(url))}"
        self._sent: dict[str, str] = {}

    def send(self, *, draw: bool = False, stored: Collection[str] | None = None) -> list[StorageError]:
        """Returns the errors of single files, and raises if nothing more can go.

        `stored` names what the destination has. Other files go again, whatever the books say.
        """
        with on_disk(f"upload {self._folder}"), contextlib.ExitStack() as stack:
            # A full disk must not keep results from leaving it.
            with contextlib.suppress(OSError):
                stack.enter_context(locked(marker_path(self._folder, f"{self._name}.lock")))
            self._load()
            due = [
                entry
                for entry in walk(str(self._folder))
                if self._wanted(entry.name)
                and (
                    self._sent.get(entry.name) != _stamp(entry)
                    or (stored is not None and entry.name not in stored)
                )
            ]
            if not due:
                return []
            stack.callback(self._save)
            return self._send(sorted(due, key=lambda entry: -entry.modified), draw)

    def _send(self, due: list[Entry], draw: bool) -> list[StorageError]:
        storage = storage_for(self._url)

        def send(entry: Entry) -> StorageError | None:
            path = self._folder / entry.name
            self._sent.pop(entry.name, None)
            try:
                upload(storage, path, join(self._url, entry.name), progress)
            except StorageError as error:
                # Old checkpoints are removed while we work.
                if not os.path.lexists(path):
                    return None
                if error.transient:
                    raise
                return error
            # The stamp is from before the upload, so a file that changed on its way goes again.
            self._sent[entry.name] = _stamp(entry)
            return None

        with Progress(f"upload to {self._url}", sum(entry.size for entry in due), draw=draw) as progress:
            return [error for error in in_parallel(send, due, stop=progress.stop) if error]

    def _load(self) -> None:
        with contextlib.suppress(OSError, TypeError, ValueError):
            self._sent = dict(json.loads(marker_path(self._folder, self._name).read_bytes()))

    def _save(self) -> None:
        path = marker_path(self._folder, self._name)
        try:
            replace_file(path, json.dumps(self._sent).encode())
        except OSError:
            with contextlib.suppress(OSError):
                path.unlink()


def _stamp(entry: Entry) -> str:
    return f"{entry.size}-{entry.version}"
