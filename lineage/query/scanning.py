"""Reading many runs, or one, from a folder or a bucket."""

from __future__ import annotations

import contextlib
import gc
import logging
import os
from collections.abc import Callable, Iterator

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.query.mirror import Mirror, mirror_of
from lineage.query.walking import Listing, natural_key, scan
from lineage.run import Run
from lineage.summary.reader import read_folder

_MANY_OBJECTS = 50_000
_logger = logging.getLogger("lineage")


def read_runs(base: StrPath) -> list[Run]:
    """The latest training of each run folder at any depth below `base`, a folder or a bucket URL.

    They come in the order of their names. Damage is logged and listed in a run's `warnings`.
    """
    mirror = mirror_of(base)
    with collector_paused():
        listings = sorted(scan(mirror.folder), key=lambda listing: natural_key(listing.name))
        return [_reported(run) for listing in listings if (run := read_listed(listing, mirror))]


def load_run(folder: StrPath) -> Run:
    """Like `read_run`, but also from a bucket, and named as the caller spelled it."""
    mirror = mirror_of(folder, deep=False)
    try:
        run = read_folder(mirror.folder, os.fspath(folder).rstrip("/") or "/")
    except OSError as error:
        raise LineageError(f"{mirror.source}: {error.strerror}; give the folder of a run") from error
    if run is None:
        raise LineageError(f"{mirror.source} holds no lineage file; give one run, as `lineage ls` lists them")
    return _reported(mirror.at_source(run))


def read_listed(
    listing: Listing, mirror: Mirror, read: Callable[[str, str, list[str]], Run | None] = read_folder
) -> Run | None:
    """Quietly. None if the folder has been deleted since it was listed."""
    try:
        run = read(listing.folder, listing.name, listing.files)
    except FileNotFoundError:
        return None
    except OSError as error:
        warning = f"{listing.folder}: cannot be read: {error.strerror}"
        run = Run(name=listing.name, folder=listing.folder, warnings=(warning,))
    return run and mirror.at_source(run)


def _reported(run: Run) -> Run:
    for warning in run.warnings:
        _logger.warning("%s", warning)
    return run


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Runs hold no cycles, and searching a growing heap for some would slow a large read."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                # This makes them old at once, so that the next young collection need not visit them all.
                gc.freeze()
                gc.unfreeze()
            gc.enable()
