"""`lineage-removed-<tag>.json`: the checkpoints of a folder's runs that `lineage gc` deleted.

Each is written before the files go, and never again. So a listed file may still be there.
"""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Optional

from lineage.disk import replace_file
from lineage.run import Run
from lineage.summary.reader import read_file
from lineage.summary.records import DamageError
from lineage.summary.typed_json import dump_entries, load_entries

_PREFIX = "lineage-removed-"


@dataclass(frozen=True)
class Removal:
    path: str
    """As the run recorded it."""
    digest: str
    run: Optional[str] = None
    time: Optional[float] = None


def write_removals(folder: str, removals: Iterable[Removal]) -> None:
    path = os.path.join(folder, f"{_PREFIX}{os.urandom(6).hex()}.json")
    replace_file(path, dump_entries(removals))


def removed_files(run: Run) -> set[tuple[str, str]]:
    """Returns the recorded path and digest of each file of a local run that `lineage gc` removed."""
    found: list[Removal] = []
    with contextlib.suppress(OSError):
        for name in os.listdir(run.folder):
            if name.startswith(_PREFIX):
                with contextlib.suppress(OSError, DamageError):
                    found += load_entries(Removal, read_file(os.path.join(run.folder, name)))
    return {(each.path, each.digest) for each in found if each.run == run.id}
