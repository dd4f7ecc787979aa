"""The runs that may depend on those in a folder: a clean-up must look further than it deletes."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.query.table.scanning import USUAL_BASE, Listing, read_listed, scan
from lineage.run import Run
from lineage.storage.mirror import mirror_of
from lineage.storage.urls import is_bucket_url
from lineage.summary.names import is_lineage_name


def local_folder(place: StrPath) -> str:
    """Returns the real path of a folder. Raises LineageError for a bucket URL or what is no folder."""
    if is_bucket_url(place):
        raise LineageError(f"{os.fspath(place)}: nothing in a bucket is ever deleted; give a local folder")
    if not os.path.isdir(place):
        raise LineageError(f"{os.fspath(place)} is no folder: give a folder that holds runs")
    return os.path.realpath(place)


def roots_around(bases: Iterable[str]) -> list[str]:
    """Returns the folders, that which holds one if it is itself a run, and a `runs` above them or here."""
    roots = {Path(USUAL_BASE).resolve()} if os.path.isdir(USUAL_BASE) else set()
    for base in map(Path, bases):
        roots.add(base.parent if any(map(is_lineage_name, os.listdir(base))) else base)
        roots.update(each for each in base.parents if each.name == USUAL_BASE)
    return sorted(str(root) for root in roots if roots.isdisjoint(root.parents))


def listings_in(roots: Iterable[str]) -> list[Listing]:
    """Returns each run folder once, however many links lead to it."""
    found = {os.path.realpath(each.folder): each for root in roots for each in scan(root)}
    return [found[folder] for folder in sorted(found)]


def runs_in(listings: Iterable[Listing]) -> list[Run]:
    """Returns the latest run of each folder."""
    mirror = mirror_of(os.curdir)
    return [run for each in listings if (run := read_listed(each, mirror))]
