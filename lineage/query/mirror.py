"""A bucket's lineage files, copied into the cache so that everything else needs to know only folders."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass

from lineage.disk import StrPath
from lineage.query.walking import is_run_file
from lineage.run import Run
from lineage.staging.urls import is_bucket_url, join, location
from lineage.summary.names import is_curves_name
from lineage.summary.typed_json import amended


@dataclass(frozen=True)
class Mirror:
    source: str
    folder: str
    """Where the files of `source` are on this machine. A local folder is its own mirror."""

    def folder_of(self, name: str) -> str:
        return self.folder if name == "." else os.path.join(self.folder, name)

    def at_source(self, run: Run) -> Run:
        """The run with its folder, and the files in its warnings, named as the user knows them."""
        if self.source == self.folder:
            return run
        folder = self.source.rstrip("/") + run.folder.removeprefix(self.folder)
        return amended(
            run,
            folder=folder,
            warnings=tuple(warning.replace(run.folder, folder) for warning in run.warnings),
            earlier=tuple(map(self.at_source, run.earlier)),
        )


def mirror_of(source: StrPath, *, deep: bool = True) -> Mirror:
    """Up to date as of now. Without `deep`, only the folder's own files are fetched."""
    place = location(source)
    if not is_bucket_url(place):
        return Mirror(place, place)
    from lineage.query.fetching import fetch

    def wanted(name: str) -> bool:
        return (deep or "/" not in name) and is_run_file(name.rpartition("/")[2])

    return Mirror(place, fetch(join(place, ""), wanted, "runs" if deep else "run"))


def with_local_files(runs: Iterable[Run]) -> list[Run]:
    """The same runs, each with a `folder` on this machine that also holds its curves."""
    return [_with_curves(run) if is_bucket_url(run.folder) else run for run in runs]


def _with_curves(run: Run) -> Run:
    from lineage.query.fetching import fetch

    def wanted(name: str) -> bool:
        return "/" not in name and (is_run_file(name) or is_curves_name(name))

    folder = fetch(join(run.folder, ""), wanted, "curves")
    return amended(run, folder=folder, earlier=tuple(amended(each, folder=folder) for each in run.earlier))
