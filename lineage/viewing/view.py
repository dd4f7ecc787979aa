"""Any selection of runs in the real MindInsight, kept up to date."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.query.names import split_list
from lineage.staging.urls import is_bucket_url
from lineage.viewing.installation import Progress, mindinsight_python
from lineage.viewing.server import Server, listen, serving
from lineage.viewing.showing import Showing

_PAUSE_SECONDS = 2
_BUCKET_PAUSE_SECONDS = 30
_PAUSE_PER_SECOND_OF_WORK = 10  # A large folder must not keep a core from the training beside us.


class View:
    """A running MindInsight. `len` is the number of runs that it was given."""

    def __init__(self, server: Server, showing: Showing) -> None:
        self.url = server.url
        self._server = server
        self._showing = showing

    def __len__(self) -> int:
        return len(self._showing.exhibit)

    def refresh(self) -> None:
        """Choose and read the runs again. MindInsight notices within 3 s."""
        self._showing.refresh()

    def follow(self) -> None:
        """Refresh every few seconds, until interrupted. Raises LineageError if MindInsight ends."""
        shortest = pause = _BUCKET_PAUSE_SECONDS if is_bucket_url(self._showing.base) else _PAUSE_SECONDS
        while True:
            self._server.watch(pause)
            start = time.monotonic()
            self._showing.refresh_or_warn()
            pause = max(shortest, round(_PAUSE_PER_SECOND_OF_WORK * (time.monotonic() - start)))


@contextlib.contextmanager
def view_runs(
    base: StrPath,
    where: str | None = None,
    sort: str | Iterable[str] | None = None,
    limit: int | None = None,
    *,
    port: int = 0,
    mindinsight: StrPath | None = None,
    progress: Progress = lambda line: None,
) -> Iterator[View]:
    """Serve a copy of the runs that `select_runs` chooses, on 127.0.0.1. Enters once they are loaded.

    Port 0 takes a free one. `mindinsight` is an environment that has it; otherwise one is made on first use.
    """
    # Scans pass over a name like this, so a view of /tmp does not find its own copies.
    with listen(port) as listener, tempfile.TemporaryDirectory(".tmp", ".lineage-view-") as scratch:
        showing = Showing(Path(scratch), base, where, split_list(sort), limit)
        showing.refresh()
        if not showing.exhibit:
            cause = "has no run that fits the selection" if where or limit == 0 else "holds no runs"
            raise LineageError(f"{os.fspath(base)} {cause}; `lineage ls` lists what a folder holds")
        python = mindinsight_python(mindinsight, progress)
        with serving(showing.exhibit.folder, python, listener) as server:
            yield View(server, showing)
