"""OBS through the client that ModelArts and OpenI images bring.

Folders go file by file through `copy`: `copy_parallel` only logs some failures, and is known to hang.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import logging
import re
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from lineage.disk import temporary_name
from lineage.process.threads import Task, in_parallel
from lineage.storage.backend import Advance, ChangedError, Entry, StorageError, Wanted, attempt, client_fault
from lineage.storage.local import copy_whole
from lineage.storage.urls import is_bucket_url, join
from lineage.storage.waiting import note_answer
from lineage.variables import TIMEOUT

_T = TypeVar("_T")
_LISTING_TIMEOUTS = 180
_SETTLED_SECONDS = 24 * 3600
_SLOWEST_BYTES_A_SECOND, _USUAL_BYTES_A_SECOND = 100_000, 5_000_000
_STATUS = re.compile(r"status\W{0,3}([1-5][0-9]{2})\b", re.IGNORECASE)
_REFUSED = re.compile(
    "AccessDenied|Forbidden|InvalidAccessKeyId|SignatureDoesNotMatch|TooSkewed|ExpiredToken"
)


def platform_moxing() -> Any:
    """Returns the real `moxing.file`, or None. An unrelated package on PyPI has the same name."""
    file = getattr(sys.modules.get("moxing") or _import_moxing(), "file", None)
    return file if hasattr(file, "copy_parallel") else None


@functools.cache
def _import_moxing() -> object:
    try:
        return importlib.import_module("moxing")
    except Exception as error:  # noqa: BLE001 - its import sets up frameworks, which may fail in any way
        if not (isinstance(error, ModuleNotFoundError) and error.name == "moxing"):
            logging.getLogger("lineage").warning("moxing is not used, as its import failed: %r", error)
        return None


def _call_with_timeout(seconds: float, call: Callable[..., _T], *arguments: Any, usual: float = 0) -> _T:
    """Calls with a timeout, which moxing lacks. A call that hangs is left behind in its thread.

    It reports no progress either, so the first `usual` seconds do not count as silence.
    """
    began, task = time.monotonic(), Task(lambda: call(*arguments))
    while not task.wait(0.2):
        if time.monotonic() - began > seconds:
            raise StorageError(f"moxing gave no answer within {seconds:.0f} s", transient=True)
        if time.monotonic() - began < usual:
            note_answer()
    return task.result()


class MoxingStorage:
    is_remote = True

    def __init__(self, file: Any) -> None:
        self._file = file

    def stat(self, url: str) -> Entry | None:
        return self._stat_entry(url, "") if self._request(self._file.exists, url) else None

    def files(self, url: str, wanted: Wanted) -> list[Entry] | None:
        folder = join(url, "")
        if not self._request(self._file.exists, folder) or not self._request(self._file.is_directory, folder):
            return None
        listing = functools.partial(self._file.list_directory, folder, recursive=True)
        names = set(_call_with_timeout(_LISTING_TIMEOUTS * TIMEOUT.read(), listing))
        # Folders are listed too, and each name costs a request.
        names -= {name.rpartition("/")[0] for name in names}
        chosen = sorted(name for name in names if not name.endswith("/") and wanted(name))
        entries = in_parallel(lambda name: self._stat_with_retries(join(folder, name), name), chosen)
        return [entry for entry in entries if entry]

    def download(self, url: str, entry: Entry, path: Path, advance: Advance) -> None:
        self._copy_with_timeout(url, str(path), entry.size)
        size = path.stat().st_size if path.exists() else None
        # A running job may have replaced the object since it was listed.
        if size is None or (size != entry.size and size != self._request(self._file.stat, url).length):
            raise StorageError(f"{size or 0:,} of its {entry.size:,} bytes arrived", transient=True)
        advance(size)

    def upload(self, path: Path, url: str, advance: Advance) -> None:
        """Uploads a file. moxing reads it itself, so one that its writer may change goes as a copy."""
        status = path.stat()
        is_active = status.st_mode & stat.S_IWUSR and time.time() - status.st_mtime < _SETTLED_SECONDS
        if not (is_active and shutil.disk_usage(tempfile.gettempdir()).free > 2 * status.st_size):
            self._upload_and_verify(path, url, advance)
            return
        with tempfile.TemporaryDirectory(".tmp", ".lineage-") as folder:
            copy_whole(path, copy := Path(folder, path.name), lambda _: None)
            self._upload_and_verify(copy, url, advance)

    def _upload_and_verify(self, path: Path, url: str, advance: Advance) -> None:
        before = path.stat()
        self._copy_with_timeout(str(path), url, before.st_size)
        stored, after = self.stat(url), before
        # A file that was removed or replaced meanwhile has been read whole.
        with contextlib.suppress(FileNotFoundError):
            after = path.stat()
        # Here a mix of two versions can only be mended. A log may grow.
        if after.st_mtime_ns != before.st_mtime_ns and after.st_size <= before.st_size:
            raise ChangedError
        sizes = sorted((before.st_size, after.st_size))
        if stored is None or not sizes[0] <= stored.size <= sizes[1]:
            arrived = stored.size if stored else 0
            raise StorageError(f"{arrived:,} of its {before.st_size:,} bytes arrived", transient=True)
        advance(stored.size)

    def probe(self, url: str) -> None:
        marker = join(url, temporary_name())
        self._request(self._file.exists, marker)
        if hasattr(self._file, "write"):
            self._request(self._file.write, marker, "")
            # A job may have the right to write and not to delete.
            with contextlib.suppress(Exception):
                self._request(self._file.remove, marker)

    def abort_uploads(self, url: str) -> None:
        pass  # moxing does not show its multipart uploads.

    def explain(self, error: Exception) -> StorageError:
        kind, text = type(error).__name__, " ".join(str(error).split())
        status = getattr(getattr(error, "resp", None), "status", None)
        if not isinstance(status, int):
            found = _STATUS.search(text)
            status = int(found[1]) if found else 403 if _REFUSED.search(text) else None
        if kind == "MoxFileNotExistsException":
            status = 404
        return client_fault(error, status=status, detail=f"{kind}: {text[:300]}")

    def _request(self, call: Callable[..., Any], *arguments: str) -> Any:
        """Calls a function of moxing that should answer at once, with the usual timeout."""
        return _call_with_timeout(TIMEOUT.read(), call, *arguments)

    def _copy_with_timeout(self, source: str, destination: str, size: int) -> None:
        seconds = TIMEOUT.read() * (1 if is_bucket_url(source) else 3) + size / _SLOWEST_BYTES_A_SECOND
        _call_with_timeout(seconds, self._file.copy, source, destination, usual=size / _USUAL_BYTES_A_SECOND)

    def _stat_with_retries(self, url: str, name: str) -> Entry | None:
        """Returns one entry of a listing. It has its own retries, so the listing need not start again."""
        return attempt(self, f"read {url}", lambda: self._stat_entry(url, name))

    def _stat_entry(self, url: str, name: str) -> Entry | None:
        try:
            status = self._request(self._file.stat, url)
        except Exception as error:
            if type(error).__name__ == "MoxFileNotExistsException":
                return None
            raise
        if status.is_directory:
            return None
        return Entry(name, status.length, str(status.mtime_nsec), status.mtime_nsec / 1e9)
