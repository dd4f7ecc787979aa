"""Results go up while a job trains, and once more however it ends."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import threading
from collections.abc import Collection
from pathlib import Path

from lineage.disk import StrPath, replace_file
from lineage.errors import LineageError
from lineage.process.locks import locked
from lineage.process.ranks import current_rank
from lineage.process.signals import SigtermHook
from lineage.process.threads import in_background, in_parallel
from lineage.provenance.origins import marker_path, tag
from lineage.storage.backend import Entry, StorageError, Wanted, on_disk
from lineage.storage.copying import upload
from lineage.storage.listing import list_files, storage_for
from lineage.storage.local import walk
from lineage.storage.placing import make_folder
from lineage.storage.progress import Progress
from lineage.storage.urls import identity, is_bucket_url, join, location
from lineage.summary.names import is_lineage_name, is_rank_name

_log = logging.getLogger("lineage")


class ResultUploader:
    """Keeps a copy of `folder` at `url`. Use it on every rank, as a context manager around the whole job.

    Leaving the block uploads what is left, also after an exception or SIGTERM. Nothing at the URL is
    ever deleted. Without a URL, and in msrun's scheduler, it does nothing.
    """

    def __init__(self, folder: StrPath, url: StrPath | None) -> None:
        if is_bucket_url(folder):
            raise LineageError(f"{folder} is no local folder: give the folder first, and then the URL")
        self._folder = Path(os.path.realpath(location(folder)))
        self._url = _destination(self._folder, url)
        kinds = {"lineage": _is_lineage, "results": lambda name: not _is_lineage(name)}
        self._ledgers = [Ledger(self._folder, self._url, *kind) for kind in kinds.items() if self._url]
        self._hook = SigtermHook(self._last_words, order=10)
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._wanted = self._working = False

    def __enter__(self) -> ResultUploader:
        if self._url:
            with on_disk(f"make the results folder {self._folder}"):
                make_folder(self._folder)
            self._hook.install()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if os.getpid() != self._pid:
            return
        try:
            self.upload()
        except LineageError as failure:
            if error is None or (isinstance(error, SystemExit) and not error.code):
                raise
            # The job's own error comes first, and already makes it exit with a failure.
            _log.error("%s", failure)
        finally:
            self._hook.remove()

    def upload_soon(self) -> None:
        """Upload what changed, in the background. A failure is a warning, and the next upload mends it."""
        with self._lock:
            start = bool(self._url) and not self._working
            self._wanted = self._working = bool(self._url)
        if start:
            in_background(self._work)

    def upload(self) -> None:
        """Upload what changed, lineage files first, and wait. Raises LineageError if any file did not go."""
        if not self._url:
            return
        self._wanted = False
        try:
            # Only other threads may hold the locks, since SIGTERM comes to this one and needs them.
            in_parallel(self._complete, [self._url])
        except LineageError as error:
            raise LineageError(f"{error}; the results are still in {self._folder}") from None

    def _complete(self, url: str) -> None:
        errors = [error for ledger in self._ledgers for error in ledger.send(draw=True)]
        # The books may be from an earlier job, whose results were deleted since.
        if not errors and (stored := _stored(url)) is not None:
            errors = [error for ledger in self._ledgers for error in ledger.send(draw=True, stored=stored)]
        _raise_first(errors)

    def _work(self) -> None:
        while self._take_request():
            try:
                _raise_first([error for ledger in self._ledgers for error in ledger.send()])
            except Exception as error:  # noqa: BLE001 - nothing here may end a training, or its later uploads
                _log.warning("%s; this is tried again with the next upload", error)

    def _take_request(self) -> bool:
        with self._lock:
            self._working, self._wanted = self._wanted, False
            return self._working

    def _last_words(self) -> None:
        # SIGKILL may come before there is an outcome to report.
        _log.warning("stopped by a signal: uploading %s to %s", self._folder, self._url)
        try:
            self.upload()
        except LineageError as error:
            _log.error("%s", error)


def _destination(folder: Path, url: StrPath | None) -> str | None:
    if not url or current_rank().is_scheduler:
        return None
    url = location(url)
    if is_bucket_url(url):
        storage_for(url)
        return url
    path = Path(identity(url))
    if folder in path.parents:
        raise LineageError(f"{url} lies inside {folder}, and would be copied into itself: choose another")
    return None if path == folder else str(path)


def _is_lineage(name: str) -> bool:
    last = name.rpartition("/")[2]
    return is_lineage_name(last) or is_rank_name(last)


def _stored(url: str) -> set[str] | None:
    """None if we cannot tell: a job may have the right to write and not to list."""
    try:
        return {entry.name for entry in list_files(url)}
    except StorageError:
        return None
    except LineageError:
        return set()


def _raise_first(errors: list[StorageError]) -> None:
    if errors:
        others = f", and likewise for {len(errors) - 1:,} more" if len(errors) > 1 else ""
        raise LineageError(f"{errors[0]}{others}")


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
