"""Runs that may have made a file, although no link leads to them."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

from lineage.disk import TRASH_NAME
from lineage.provenance.digests import folder_files
from lineage.query.graph.files import Read
from lineage.query.graph.link_keys import keys_of, labelled
from lineage.query.graph.run_graph import RunGraph
from lineage.query.graph.writers import Writers
from lineage.run import Run
from lineage.summary.decode import decode_run
from lineage.summary.reader import read_file
from lineage.summary.records import DamageError

_FILES_DATED = 1000


class PossibleWriters:
    """The possible writers of some reads that no run is linked to."""

    def __init__(self, graph: RunGraph, reads: list[Read]) -> None:
        self._graph = graph
        folders = graph.runs(graph.making(keys_of(f"at {each.path}" for each in reads)))
        self._labels = {id(run): run.name + suffix for each in folders for suffix, run in labelled(each)}
        self._recorded = Writers(run for each in folders for _, run in labelled(each))
        self._removed = Writers(_trashed_runs(graph.folder) if reads else ())

    def of(self, read: Read, reader: Run) -> Iterator[str]:
        """Yields the label of each run that may have written what `reader` read."""
        for write in self._recorded.in_place(read, reader):
            if write.file.path == read.path:  # The file was changed outside any run before it was read.
                yield self._labels[id(write.run)]
        if any(self._removed.of(read, reader)) or self._removed.in_place(read, reader):
            yield "a run in the trash"
        # A program such as `tar` writes files that none of its arguments names, and only their times tell.
        with contextlib.suppress(OSError, ValueError):
            times = {
                status.st_ctime for _, _, status in itertools.islice(folder_files(read.path), _FILES_DATED)
            }
            for label, start, end in self._graph.blind_spans:
                if any(start <= time <= end for time in times):
                    yield label


def _trashed_runs(base: str) -> Iterator[Run]:
    """Yields the runs in the trash. Its files have numbers for names, so each is tried as a record."""
    for path in Path(base, TRASH_NAME).glob("*/[0-9]*"):
        with contextlib.suppress(OSError, DamageError):
            yield from filter(None, [decode_run(read_file(str(path))).run])
