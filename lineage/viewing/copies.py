"""Runs laid out as MindInsight needs them: side by side, each in one whole file that cannot break it."""

from __future__ import annotations

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lineage.errors import LineageError
from lineage.run import Evaluation, Run, Training
from lineage.summary.curves import curve_files
from lineage.summary.encode import encode_run
from lineage.summary.run_file import RunFile

# MindInsight reads curves through links, but compares only runs where it has also counted a real file.
_CURVES_MARK = "events.out.events.summary.0.0.links_MS"
_MAX_NAME_BYTES = 240
_logger = logging.getLogger("lineage")


def shown_run(run: Run) -> Run | None:
    """Returns the run that stands for a folder in MindInsight: its latest one that is no step."""
    runs = (*run.earlier, run)
    place = next((place for place in reversed(range(len(runs))) if not runs[place].is_step), None)
    return None if place is None else replace(runs[place], earlier=runs[:place])


class RunCopies:
    """Writes only below `folder`. Curves are linked, since they may be gigabytes and still growing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._copies: dict[str, _RunCopy] = {}

    def __len__(self) -> int:
        return len(self._copies)

    def show(self, runs: Sequence[Run], *, in_order: bool) -> None:
        """Makes these the only runs. MindInsight lists the newest file first, so file times set the order."""
        for source in set(self._copies).difference(run.folder for run in runs):
            self._remove_copy(source)
        now = time.time()
        # Top-level runs come first, so that they keep their names when a nested one would get the same.
        for position, run in sorted(enumerate(runs), key=lambda entry: "/" in entry[1].name):
            if run.folder not in self._copies:
                self._copies[run.folder] = _RunCopy(new_folder(self.folder, run.name))
            copy = self._copies[run.folder]
            try:
                copy.write(run)
            except LineageError as error:
                _logger.warning("%s is left out: %s", run.name, error)
                self._remove_copy(run.folder)
                continue
            copy.link_curves(run)
            copy.set_file_times(now - position / 1000 if in_order else min(_last_change_time(run), now))

    def _remove_copy(self, source: str) -> None:
        shutil.rmtree(self._copies.pop(source).folder)


def new_folder(parent: Path, name: str) -> Path:
    """Makes a child folder, named as nearly like `name` as MindInsight and a browser allow."""
    encoded = name.replace("/", "__").encode("utf-8", "replace")
    stem = encoded[-_MAX_NAME_BYTES:].decode("utf-8", "ignore")
    folder, number = parent / stem, 1
    while folder.exists():
        number += 1
        folder = parent / f"{stem}~{number}"
    folder.mkdir()
    return folder


class _RunCopy:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = RunFile(folder)
        self._digest = b""

    def write(self, run: Run) -> None:
        """Writes the run as one lineage file, if it has changed."""
        # MindInsight has one evaluation for a run, so that one gets all metrics, the named ones too.
        latest = run.evaluation or next(iter(run.named_evaluations.values()), None)
        evaluations = (Evaluation(run.metrics, latest.dataset),) if latest else ()
        remarks = {key: text for key, text in (("tags", ", ".join(run.tags)), ("note", run.note)) if text}
        # Recorded times and ids stay out of the file's name. Without a training there might be no row.
        shown = Run(
            started=1,
            training=run.training or Training(),
            evaluations=evaluations,
            user={**remarks, **run.user},
        )
        digest = hashlib.sha256(encode_run(shown)).digest()
        if digest != self._digest:
            self._file.write(shown)
            self._digest = digest

    def link_curves(self, run: Run) -> None:
        """Brings the links to the run's curves and graphs up to date."""
        wanted = _files_to_link(run)
        linked = {entry.name for entry in os.scandir(self.folder) if entry.is_symlink()}
        for name in linked - wanted:
            os.unlink(self.folder / name)
        for name in wanted - linked:
            os.symlink(os.path.abspath(os.path.join(run.folder, name)), self.folder / name)
        if wanted:
            (self.folder / _CURVES_MARK).touch()

    def set_file_times(self, seconds: float) -> None:
        """Dates the copy's own files, and not those that it links to."""
        for entry in list(os.scandir(self.folder)):
            if not entry.is_symlink():
                os.utime(entry, (seconds, seconds))


def _last_change_time(run: Run) -> float:
    if run.updated and run.updated > 0:
        return run.updated
    try:
        return os.path.getmtime(run.folder)
    except OSError:
        return 0


def _files_to_link(run: Run) -> set[str]:
    """Returns the names of the run's curve files, and of the graphs that a SummaryCollector saved."""
    try:
        names = os.listdir(run.folder)
    except OSError:
        return set()
    paths = {name: os.path.join(run.folder, name) for name in names if name != _CURVES_MARK}
    wanted = [*curve_files(run, paths), *(name for name in paths if name.endswith(".pb"))]
    return {name for name in wanted if os.path.isfile(paths[name]) and os.access(paths[name], os.R_OK)}
