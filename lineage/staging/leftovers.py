"""The runs that earlier jobs left in a results folder on a scratch disk. They are not this job's to send."""

from __future__ import annotations

import os
from pathlib import Path

from lineage.staging.ledger import Ledger
from lineage.storage.local import walk
from lineage.summary.names import is_lineage_name

_Stamps = dict[str, str]
_found: dict[Path, dict[str, _Stamps]] = {}
"""For each results folder, the files of each run that it held when this process staged its job."""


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
