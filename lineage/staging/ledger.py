"""Which files of a results folder need not go: those that the node has sent, and earlier jobs' runs."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lineage.disk import replace_file
from lineage.errors import LineageError
from lineage.process.locks import locked
from lineage.provenance.origins import marker_path, tag
from lineage.staging.run_names import is_this_job
from lineage.storage.backend import GivenUpError
from lineage.storage.local import walk
from lineage.storage.urls import identity
from lineage.summary.names import is_lineage_name

_Stamps = dict[str, str]
_found: dict[Path, dict[str, _Stamps]] = {}
"""For each results folder, the files of each run that it held when this process staged its job."""


class Sent(NamedTuple):
    stamp: str
    """Of the local file before it went. Empty for a checkpoint that was removed before it could."""
    modified: float = 0
    job: str = ""
    stored: str = ""
    """Of a model: the version that the destination gave it."""
    sent_at: float = 0
    aside: str = ""
    """The folder below the destination that it went to, if another job's file had its name."""

    @property
    def is_this_jobs(self) -> bool:
        return is_this_job(self.job, self.sent_at)

    def name_there(self, name: str) -> str:
        return f"{self.aside}/{name}" if self.aside else name


class Ledger:
    """What the ranks of a node have sent to a destination, so that each file goes once.

    It lies beside the results folder. Each kind of file has its own, so that none waits for another.
    """

    def __init__(self, folder: Path, url: str, kind: str) -> None:
        self._folder, self._name = folder, f"{kind}-{tag(identity(url))}"
        self._lock = threading.Lock()
        self._saved: dict[str, Sent] = {}
        self.sent = self.read()
        """Change it only in `opened`."""

    def exists(self) -> bool:
        return self._marker_path(".lock").exists()

    def read(self) -> dict[str, Sent]:
        """Returns the ledger as it was last saved. Needs no lock."""
        with contextlib.suppress(AttributeError, OSError, TypeError, ValueError):
            stored = json.loads(self._marker_path().read_bytes())
            return {name: Sent(*each) for name, each in stored.items() if isinstance(each, list)}
        return dict(self._saved)

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Raises if the holder before us gave up on a silent server: else each rank would wait in turn."""
        failure = self._read_last_upload_failure()
        with self._lock, contextlib.ExitStack() as stack:
            # A full disk must not keep results from leaving it.
            with contextlib.suppress(OSError):
                stack.enter_context(locked(self._marker_path(".lock")))
            if (latest := self._read_last_upload_failure()) != failure:
                raise LineageError(latest.partition(" ")[2])
            self.sent = self.read()
            self._saved = dict(self.sent)
            try:
                yield
            except GivenUpError as error:
                if error.silent:
                    with contextlib.suppress(OSError):
                        replace_file(self._marker_path(".failure"), f"{os.urandom(6).hex()} {error}".encode())
                raise
            finally:
                self.save()

    def save(self) -> None:
        if self.sent == self._saved:
            return
        self._saved = dict(self.sent)
        try:
            replace_file(self._marker_path(), json.dumps(self._saved).encode())
        except OSError:
            with contextlib.suppress(OSError):
                self._marker_path().unlink()

    def _read_last_upload_failure(self) -> str:
        with contextlib.suppress(OSError):
            return self._marker_path(".failure").read_text("utf-8", "replace")
        return ""

    def _marker_path(self, suffix: str = "") -> Path:
        return marker_path(self._folder, self._name + suffix)


def note_leftovers(folder: Path, url: str) -> None:
    """Notes, once for each folder, the runs that it holds before this job writes any."""
    folder = Path(os.path.realpath(folder))
    if folder not in _found:
        # Where nothing has ever uploaded, an earlier step of this job may have left its results for us.
        entries = walk(str(folder)) if Ledger(folder, url, "lineage").exists() else ()
        tops: dict[str, _Stamps] = {}
        for entry in entries:
            tops.setdefault(entry.name.partition("/")[0], {})[entry.name] = entry.stamp
        _found[folder] = {top: files for top, files in tops.items() if any(map(is_lineage_name, files))}


def leftovers(folder: Path) -> _Stamps:
    """Returns the stamps of earlier jobs' files. A run that was resumed since is this job's."""
    runs = _found.get(folder, {})
    for entry in walk(str(folder), is_lineage_name) if runs else ():
        run = entry.name.partition("/")[0]
        if runs.get(run, {}).get(entry.name) != entry.stamp:
            runs.pop(run, None)
    return {name: stamp for files in list(runs.values()) for name, stamp in files.items()}
