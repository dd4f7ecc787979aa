"""Results go up while a job trains, and once more however it ends."""

from __future__ import annotations

import contextlib
import logging
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lineage.disk import StrPath, make_folders
from lineage.errors import LineageError
from lineage.process.ranks import current_rank
from lineage.process.signals import SigtermHook, would_die
from lineage.process.threads import Task, in_parallel, start_ticking
from lineage.staging.repeating import Repeater, growing_pause
from lineage.staging.sending import Sender
from lineage.staging.unfinished import is_model_name, wait_for_async_saves
from lineage.storage.backend import Entry, StorageError, on_disk, one_line, unless_refused
from lineage.storage.copying import check_writable, copy_entries
from lineage.storage.listing import Expected, files_if_any, stat_file, storage_for, survey
from lineage.storage.local import walk
from lineage.storage.urls import confined, identity, is_bucket_url, join, location
from lineage.summary.names import is_lineage_name
from lineage.values import listed
from lineage.variables import STOP_SECONDS

if TYPE_CHECKING:
    from lineage.staging.sent_outputs import SentOutputs

_log = logging.getLogger("lineage")
_LOOK_SECONDS = 0.05
_ABORT_SECONDS = 2
_BEFORE_USERS_HANDLER_SECONDS = 1


class ResultUploader:
    """Keeps a copy of `folder` at `url`. Use it on every rank, as a context manager around the whole job.

    Inside the block, the runs' records go up by themselves. Leaving it uploads what is left, also after an
    exception or SIGTERM. Nothing at the URL is ever deleted, and no other job's file is replaced. Without a
    URL, and in msrun's scheduler, it does nothing.
    """

    def __init__(self, folder: StrPath, url: StrPath | None) -> None:
        if is_bucket_url(folder):
            raise LineageError(f"{folder} is no local folder: give the folder first, and then the URL")
        self._folder = Path(os.path.realpath(location(folder)))
        self._url = _checked_destination(self._folder, url) or ""
        self._pid = os.getpid()
        self._is_stopping = False
        if not self._url:
            return
        self._stop_seconds = STOP_SECONDS.read()
        self._records = Sender(self._folder, self._url, records=True)
        self._results = Sender(self._folder, self._url, records=False)
        self._sent_outputs: SentOutputs | None = None
        self._model_scan = Repeater(self._results.scan_checkpoints)
        self._sending_records = Repeater(lambda: _raise_first_error(self._send_records()))
        self._sending_results = Repeater(self._send_results)
        self._stop_ticking: Callable[[], None] = lambda: None
        self._hook = SigtermHook(self._on_sigterm, survived=self._after_surviving_sigterm, order=10)

    def __deepcopy__(self, memo: object) -> ResultUploader:
        """Returns itself, so that a copy of a callback uploads through the same object."""
        return self

    def __reduce__(self) -> tuple[type[ResultUploader], tuple[Path, str]]:
        return type(self), (self._folder, self._url)

    def __enter__(self) -> ResultUploader:
        # Results that are there already get their chance, and the error that says where they are.
        self._begin(may_refuse=bool(self._url) and not any(walk(str(self._folder))))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._url or os.getpid() != self._pid:
            return
        self._stop_ticking()
        try:
            if self._is_stopping or isinstance(error, KeyboardInterrupt):
                self._upload_before_kill()
            else:
                self.upload()
        except LineageError as failure:
            if error is None or (isinstance(error, SystemExit) and not error.code):
                raise
            # The job's own error comes first, and already makes it exit with a failure.
            _log.error("%s", failure)
        finally:
            self._hook.remove()

    def upload_soon(self) -> None:
        """Uploads what changed, in the background. A failure is a warning, and a later upload mends it."""
        if self._url:
            # So that we know of this epoch's checkpoint before the next one rotates it away.
            self._model_scan.request().wait(_LOOK_SECONDS)
            self._sending_records.request()
            self._sending_results.request()

    def upload(self) -> None:
        """Uploads what changed, lineage files first, and waits. Raises LineageError if a file did not go."""
        self._upload()

    def download(self, name: str) -> None:
        """Downloads a folder below the URL, such as a run's, without its checkpoints; or one checkpoint.

        It is for a job that resumes on another node. Files that are here stay, and no file is no error.
        From then on this job may replace what the URL has in that folder.
        """
        if not self._url:
            return
        name = confined(name, self._url)
        if not (there := _stored_files(self._url, name)):
            return
        wanted = [entry for entry in there if entry.name == name or not is_model_name(entry.name)]
        wanted = [entry for entry in wanted if not os.path.lexists(self._folder / entry.name)]
        if wanted:
            copy_entries(self._url, wanted, self._folder)
        in_parallel(lambda sender: sender.take_over(there, wanted), [self._records, self._results])

    def _begin(self, *, may_refuse: bool) -> None:
        """Starts periodic uploads and the SIGTERM hook. An unwritable URL raises only with `may_refuse`."""
        if not self._url:
            return
        with on_disk(f"make the results folder {self._folder}"):
            make_folders(self._folder)
        try:
            check_writable(self._url)
        except StorageError as error:
            if may_refuse:
                raise
            _log.warning("%s", error)
        self._is_stopping = False
        self._hook.install()
        self._stop_ticking()
        self._stop_ticking = start_ticking(self._request_periodic_uploads, growing_pause)

    def _request_periodic_uploads(self) -> None:
        self._model_scan.request()
        self._sending_records.request()
        if self._sending_results.has_failed:
            self._sending_results.request()

    def _upload(self, *, everything: bool = False) -> None:
        """Uploads what is left and waits. An error names the command that tries again."""
        if not self._url:
            return
        try:
            # Only other threads may hold the locks, since SIGTERM comes to this one and needs them.
            Task(lambda: self._upload_remaining(everything)).result()
        except LineageError as error:
            raise LineageError(f"{error}; {self._retry_hint()}") from None
        except BaseException:
            _log.error("the upload was interrupted; %s", self._retry_hint())
            self._abort_uploads()
            raise

    def _upload_remaining(self, everything: bool) -> None:
        """Sends records and results, then what the URL's listing lacks, and warns of what stays behind."""
        self._sending_records.cancel()
        self._sending_results.cancel()
        errors = self._send_records()
        records_failed = bool(errors)
        wait_for_async_saves()
        errors += self._results.send(last=True)
        errors += [] if records_failed else self._send_records()
        if not errors and (stored := _stored_names(self._url)) is not None:
            for sender in (self._records, self._results):
                errors += sender.send(last=True, stored=stored, everything=everything)
            self._results.check_models()
        storage_for(self._url).abort_uploads(self._url)
        if names := self._results.unfinished:
            message = "not sent to %s, being temporary or still written: %s"
            _log.warning(message, self._url, one_line(listed(names)))
        if names := self._records.withheld + self._results.withheld:
            message = "not sent to %s, being an earlier job's: %s; to send them, run: %s --all"
            _log.warning(message, self._url, one_line(listed(names, 3)), self._retry_command())
        _raise_first_error(errors)

    def _send_results(self) -> None:
        _raise_first_error(self._results.send())
        self._sending_records.request()  # The records list the checkpoints that have arrived.

    def _send_records(self) -> list[LineageError]:
        """Uploads the runs' lineage files, curves and console text. Returns the errors of single files."""
        return self._records.send(first=self._update_upload_lists)

    def _update_upload_lists(self) -> None:
        """Writes into each run's folder which of its checkpoints and artifacts the bucket has."""
        if not is_bucket_url(self._url):
            return
        if not self._sent_outputs and any(walk(str(self._folder), is_lineage_name)):
            # Reading runs takes packages that a script which only stages may lack.
            with contextlib.suppress(ImportError):
                from lineage.staging.sent_outputs import SentOutputs

                self._sent_outputs = SentOutputs(self._folder, self._url)
        if self._sent_outputs:
            # Copied before the ledger is read, since a rotated checkpoint moves from `seen` to the ledger.
            seen = dict(self._results.seen)
            self._sent_outputs.write(self._results.ledger.read(), seen)

    def _on_sigterm(self) -> None:
        # SIGKILL may come before there is an outcome to report.
        message = "stopped by a signal: uploading %s to %s for up to %d s; if that is cut short, run: %s"
        _log.warning(message, self._folder, self._url, self._stop_seconds, self._retry_command())
        self._is_stopping = True
        if not would_die():
            # The user's handler needs the time before SIGKILL more, for a last checkpoint.
            Task(self._wait_for_background_uploads).wait(_BEFORE_USERS_HANDLER_SECONDS)
            return
        try:
            self._upload_before_kill()
        except LineageError as error:
            _log.error("%s", error)

    def _wait_for_background_uploads(self) -> None:
        for request in [self._sending_records.request(), self._sending_results.request()]:
            request.wait(_BEFORE_USERS_HANDLER_SECONDS)

    def _after_surviving_sigterm(self) -> None:
        self._is_stopping = False

    def _upload_before_kill(self) -> None:
        """Uploads what is left, and raises if that outlasts the time that a stopped job has."""
        upload = Task(self.upload)
        if not upload.wait(self._stop_seconds):
            self._abort_uploads()
            # Leaving the block after the signal must not wait as long again.
            seconds, self._stop_seconds = self._stop_seconds, min(self._stop_seconds, _ABORT_SECONDS)
            raise LineageError(
                f"the upload to {self._url} did not end within {seconds} s; {self._retry_hint()}"
            )
        upload.result()

    def _abort_uploads(self) -> None:
        Task(lambda: storage_for(self._url).abort_uploads(self._url)).wait(_ABORT_SECONDS)

    def _retry_hint(self) -> str:
        return f"the results are still in {self._folder}; to send them, run: {self._retry_command()}"

    def _retry_command(self) -> str:
        return shlex.join([sys.executable, "-m", "lineage.staging", str(self._folder), self._url])


def upload_folder(folder: StrPath, url: StrPath, *, everything: bool = False) -> None:
    """Uploads a folder once, and raises if it has no files. With `everything`, earlier jobs' files go too."""
    uploader = ResultUploader(folder, location(url))
    survey(location(folder), Expected.FOLDER)
    uploader._upload(everything=everything)


def _checked_destination(folder: Path, url: StrPath | None) -> str | None:
    """Returns where results go, or None if they need no upload. Raises for an unusable URL."""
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


def _stored_files(url: str, name: str) -> list[Entry]:
    """Returns the checkpoint of that name, or else the files in that folder, named from the URL down."""
    with unless_refused():
        if is_model_name(name) and (file := stat_file(join(url, name))):
            return [replace(file, name=name)]
        below = files_if_any(join(url, name), lambda each: True) or []
        return [replace(entry, name=f"{name}/{entry.name}".lstrip("/")) for entry in below]
    return []


def _stored_names(url: str) -> set[str] | None:
    """Returns the names at the URL, or None: a job may have the right to write and not to list."""
    try:
        return {entry.name for entry in files_if_any(url, lambda name: True) or ()}
    except StorageError:
        return None


def _raise_first_error(errors: list[LineageError]) -> None:
    if errors:
        others = f", and likewise for {len(errors) - 1:,} more" if len(errors) > 1 else ""
        raise LineageError(f"{errors[0]}{others}")
