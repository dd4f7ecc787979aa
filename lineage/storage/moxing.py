"""OBS through the client that ModelArts and OpenI images bring.

Folders go file by file through `copy`: `copy_parallel` only logs some failures, and is known to hang.
"""

from __future__ import annotations

import functools
import importlib
import logging
import re
import sys
from pathlib import Path
from typing import Any

from lineage.process.threads import in_parallel
from lineage.storage.backend import Advance, Entry, StorageError, Wanted, attempt, client_fault
from lineage.storage.urls import join

_STATUS = re.compile(r"status\W{0,3}([1-5][0-9]{2})\b", re.IGNORECASE)
_REFUSED = re.compile("AccessDenied|Forbidden|InvalidAccessKeyId|SignatureDoesNotMatch")


def platform_moxing() -> Any:
    """The real `moxing.file`, or None. An unrelated package on PyPI has the same name."""
    file = getattr(sys.modules.get("moxing") or _import(), "file", None)
    return file if hasattr(file, "copy_parallel") else None


@functools.cache
def _import() -> object:
    try:
        return importlib.import_module("moxing")
    except Exception as error:  # noqa: BLE001 - its import sets up frameworks, which may fail in any way
        if not (isinstance(error, ModuleNotFoundError) and error.name == "moxing"):
            logging.getLogger("lineage").warning("moxing is not used, as its import failed: %r", error)
        return None


class MoxingStorage:
    def __init__(self, file: Any) -> None:
        self._file = file

    def stat(self, url: str) -> Entry | None:
        return self._entry(url, "") if self._file.exists(url) else None

    def files(self, url: str, wanted: Wanted) -> list[Entry] | None:
        folder = join(url, "")
        if not self._file.exists(folder) or not self._file.is_directory(folder):
            return None
        names = set(self._file.list_directory(folder, recursive=True))
        # Folders are listed too, and each name costs a request.
        names -= {name.rpartition("/")[0] for name in names}
        chosen = sorted(name for name in names if not name.endswith("/") and wanted(name))
        entries = in_parallel(lambda name: self._listed(join(folder, name), name), chosen)
        return [entry for entry in entries if entry]

    def download(self, url: str, entry: Entry, path: Path, advance: Advance) -> None:
        self._file.copy(url, str(path))
        size = path.stat().st_size if path.exists() else None
        # A running job may have replaced the object since it was listed.
        if size is None or (size != entry.size and size != self._file.stat(url).length):
            raise StorageError(f"{size or 0:,} of its {entry.size:,} bytes arrived", transient=True)
        advance(size)

    def upload(self, path: Path, url: str, advance: Advance) -> None:
        before = path.stat()
        self._file.copy(str(path), url)
        stored, after = self.stat(url), path.stat()
        # A log may grow on its way.
        sizes = sorted((before.st_size, after.st_size))
        if stored is None or not sizes[0] <= stored.size <= sizes[1]:
            arrived = stored.size if stored else 0
            raise StorageError(f"{arrived:,} of its {before.st_size:,} bytes arrived", transient=True)
        advance(stored.size)

    def explain(self, error: Exception) -> StorageError:
        kind, text = type(error).__name__, " ".join(str(error).split())
        status = getattr(getattr(error, "resp", None), "status", None)
        if not isinstance(status, int):
            found = _STATUS.search(text)
            status = int(found[1]) if found else 403 if _REFUSED.search(text) else None
        if kind == "MoxFileNotExistsException":
            status = 404
        return client_fault(error, status=status, detail=f"{kind}: {text[:300]}")

    def _listed(self, url: str, name: str) -> Entry | None:
        """Retried on its own: among a million requests some fail, and the listing must not start again."""
        try:
            return attempt(self, f"read {name}", lambda: self._entry(url, name))
        except StorageError as error:
            raise StorageError(str(error), transient=False) from None

    def _entry(self, url: str, name: str) -> Entry | None:
        try:
            status = self._file.stat(url)
        except Exception as error:
            if type(error).__name__ == "MoxFileNotExistsException":
                return None
            raise
        if status.is_directory:
            return None
        return Entry(name, status.length, str(status.mtime_nsec), status.mtime_nsec / 1e9)
