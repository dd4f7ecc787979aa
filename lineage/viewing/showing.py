"""A selection of runs, and the folder that shows it as it changes."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.query.mirror import with_local_files
from lineage.query.selection import select_runs
from lineage.staging.urls import last_name
from lineage.summary.typed_json import amended
from lineage.viewing.checking.discovery import MAX_FOLDERS
from lineage.viewing.exhibit import Exhibit, new_folder

_logger = logging.getLogger("lineage")


class Showing:
    def __init__(
        self, scratch: Path, base: StrPath, where: str | None, sort: list[str], limit: int | None
    ) -> None:
        self._name = last_name(os.fspath(base)) or "runs"
        self.exhibit = Exhibit(new_folder(scratch, self._name))  # MindInsight prints the folder's name.
        self.base, self._where, self._sort, self._limit = base, where, sort, limit
        self._in_order = bool(sort)
        self._said: set[str] = set()

    def refresh(self) -> None:
        with self._no_repeats():
            chosen = select_runs(self.base, self._where, self._sort, self._limit)
            if len(chosen) > MAX_FOLDERS:
                self._keep_to_the_limit(len(chosen))
                chosen = select_runs(self.base, self._where, self._sort, self._limit)
            runs = with_local_files(chosen.runs())
            runs = [amended(run, name=self._name) if run.name == "." else run for run in runs]
            self.exhibit.show(runs, in_order=self._in_order)

    def refresh_or_warn(self) -> None:
        try:
            self.refresh()
        except (LineageError, OSError) as error:
            with self._no_repeats():
                _logger.warning("the view is not up to date: %s", error)

    def _keep_to_the_limit(self, count: int) -> None:
        newest = not self._sort and self._limit is None
        _logger.warning(
            "showing the %s %d of %d runs, MindInsight's limit; choose with --where, --sort and --limit",
            "newest" if newest else "first",
            MAX_FOLDERS,
            count,
        )
        self._sort, self._limit = ["-updated"] if newest else self._sort, MAX_FOLDERS

    @contextlib.contextmanager
    def _no_repeats(self) -> Iterator[None]:
        """Every refresh meets the same damage again."""

        def is_new(record: logging.LogRecord) -> bool:
            message = record.getMessage()
            new = message not in self._said
            self._said.add(message)
            return new

        _logger.addFilter(is_new)
        try:
            yield
        finally:
            _logger.removeFilter(is_new)
