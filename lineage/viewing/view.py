"""A selection of runs, and the folder that shows it as it changes."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.query.compare.selection import Selection, rows_of, select_runs
from lineage.query.table.columns import split_list
from lineage.query.table.quieting import each_warning_once
from lineage.storage.mirror import with_local_files
from lineage.storage.urls import is_bucket_url, last_name
from lineage.viewing.copies import RunCopies, new_folder, shown_run
from lineage.viewing.discovery import MAX_FOLDERS
from lineage.viewing.installation import Progress, mindinsight_python
from lineage.viewing.server import Server, listen, serving

_logger = logging.getLogger("lineage")
_PAUSE_SECONDS = 2
_BUCKET_PAUSE_SECONDS = 30
_PAUSE_PER_SECOND_OF_WORK = 10  # A large folder must not keep a core from the training beside us.


class CopiedSelection:
    """Selects runs, and keeps their copies in a scratch folder up to date."""

    def __init__(
        self, scratch: Path, base: StrPath, where: str | None, sort: list[str], limit: int | None
    ) -> None:
        self._name = last_name(os.fspath(base)) or "runs"
        self.copies = RunCopies(new_folder(scratch, self._name))  # MindInsight prints the folder's name.
        self.base, self._where, self._sort, self._limit = base, where, sort, limit
        self._in_order = bool(sort)
        self._warned: set[str] = set()

    def refresh(self) -> None:
        """Selects the runs again, and brings their copies up to date."""
        with each_warning_once(self._warned):
            chosen = self._select_without_steps()
            if len(chosen) > MAX_FOLDERS:
                self._apply_folder_limit(len(chosen))
                chosen = self._select_without_steps()
            runs = with_local_files(list(filter(None, map(shown_run, chosen.runs()))))
            runs = [dataclasses.replace(run, name=self._name) if run.name == "." else run for run in runs]
            self.copies.show(runs, in_order=self._in_order)

    def _select_without_steps(self) -> Selection:
        """Selects the runs, without folders that hold only steps, for which MindInsight has no place."""
        every = select_runs(self.base, self._where, self._sort)
        steps = [row for row, kind in enumerate(every.column("kind") if every else ()) if kind == "step"]
        left_out = {run.name for run in rows_of(every, steps).runs() if not shown_run(run)}
        rows = [row for row, name in enumerate(every.names) if name not in left_out]
        return rows_of(every, rows[: self._limit])

    def refresh_or_warn(self) -> None:
        """Refreshes, and turns a failure into a warning."""
        try:
            self.refresh()
        except (LineageError, OSError) as error:
            with each_warning_once(self._warned):
                _logger.warning("the view is not up to date: %s", error)

    def _apply_folder_limit(self, count: int) -> None:
        newest = not self._sort and self._limit is None
        _logger.warning(
            "showing the %s %d of %d runs, MindInsight's limit; choose with --where, --sort and --limit",
            "newest" if newest else "first",
            MAX_FOLDERS,
            count,
        )
        self._sort, self._limit = ["-updated"] if newest else self._sort, MAX_FOLDERS


class View:
    """A running MindInsight. `len` is the number of runs that it was given."""

    def __init__(self, server: Server, selection: CopiedSelection) -> None:
        self.url = server.url
        self._server = server
        self._selection = selection

    def __len__(self) -> int:
        return len(self._selection.copies)

    def refresh(self) -> None:
        """Chooses and reads the runs again. MindInsight notices within 3 s."""
        self._selection.refresh()

    def follow(self) -> None:
        """Refreshes every few seconds, until interrupted. Raises LineageError if MindInsight ends."""
        shortest = pause = _BUCKET_PAUSE_SECONDS if is_bucket_url(self._selection.base) else _PAUSE_SECONDS
        while True:
            self._server.watch(pause)
            start = time.monotonic()
            self._selection.refresh_or_warn()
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
    """Starts MindInsight on a copy of the runs that `select_runs` chooses, and yields it once they load.

    It listens on 127.0.0.1, and port 0 takes a free one. `mindinsight` is an environment that has it.
    Otherwise one is installed on first use, and `progress` is called with each line about that.
    Raises `LineageError` if no run is chosen, the port is taken, or MindInsight does not start.
    """
    if limit is not None and limit < 0:
        raise LineageError(f"the limit is {limit}: give 0 or more")
    # Scans pass over a name like this, so a view of /tmp does not find its own copies.
    with listen(port) as listener, tempfile.TemporaryDirectory(".tmp", ".lineage-view-") as scratch:
        selection = CopiedSelection(Path(scratch), base, where, split_list(sort), limit)
        selection.refresh()
        if not selection.copies:
            cause = (
                "has no run that fits the selection"
                if where or limit == 0
                else "holds no runs that trained or evaluated"
            )
            raise LineageError(f"{os.fspath(base)} {cause}; `lineage ls` lists what a folder holds")
        python = mindinsight_python(mindinsight, progress)
        with serving(selection.copies.folder, python, listener) as server:
            yield View(server, selection)
