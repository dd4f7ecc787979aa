"""Where to look for the parents of a run that is given by itself: among the runs that lie beside it."""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
from array import array

from lineage.query.graph.files import reads_of
from lineage.query.graph.link_keys import link_cells
from lineage.query.graph.linked_table import LinkedTable
from lineage.query.graph.parents import Family, with_earlier
from lineage.query.graph.run_graph import RunGraph
from lineage.query.table.quieting import only_warnings
from lineage.query.table.scanning import USUAL_BASE
from lineage.run import Run
from lineage.storage.urls import identity, is_bucket_url
from lineage.summary.annotations import key_of
from lineage.summary.names import is_lineage_name

_NEIGHBOURS_TRIED = 20
_FOLDERS_UNASKED = 1000
_logger = logging.getLogger("lineage")


def family_of(run: Run, base: str | None = None, *, ancestors: bool = True) -> tuple[Family, Run]:
    """Returns a `Family` with the run's parents or all its ancestors, and the run's own object in it.

    They are looked for among the runs below `base`, or else among the few beside the run.
    """
    has_clues = (run.training and run.training.initial_weights) or reads_of(run)
    found = []
    if not base and has_clues and (base := _folder_of_runs(run.folder)) and not _is_quick_to_scan(base):
        _logger.warning("parents were not looked for in %s, which may take long; name it with --dir", base)
        base = None
    if base:
        with only_warnings(lambda _: False):  # Damage in a neighbour is no news about this run.
            graph = RunGraph(LinkedTable(base))
        rows = graph.possible_parents(set(array("I", link_cells(run)[2])))
        found = graph.relatives(rows, descendants=False) if ancestors else graph.runs(rows)
    # If the index led to the run's own folder, the copy that was read there stands for it.
    own = [each for each in with_earlier(found) if identity(each.folder) == identity(run.folder)]
    family = Family(found if own else [*found, run])
    return family, next((each for each in own if key_of(each) == key_of(run)), run)


def _is_quick_to_scan(base: str) -> bool:
    """Returns whether a tree has few folders. A bucket never counts, since only a full listing tells."""
    folders = [base]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            inside = (each.path for each in entries if each.is_dir())
            folders += itertools.islice(inside, _FOLDERS_UNASKED + 1)
        if len(folders) - 1 > _FOLDERS_UNASKED:
            return False
    return not is_bucket_url(base)


def _folder_of_runs(folder: str) -> str | None:
    """Returns the nearest folder above that is called `runs`, or else its parent if that is mostly runs."""
    place = folder.rstrip("/") if is_bucket_url(folder) else os.path.abspath(folder).replace(os.sep, "/")
    before, runs, _ = place.rpartition(f"/{USUAL_BASE}/")
    if runs or is_bucket_url(place):
        return before + runs.rstrip("/") or None
    with contextlib.suppress(OSError), os.scandir(above := os.path.dirname(place)) as entries:
        some = list(itertools.islice((each for each in entries if each.is_dir()), _NEIGHBOURS_TRIED))
        if 2 * sum(any(map(is_lineage_name, os.listdir(each))) for each in some) >= len(some):
            return above
    return None
