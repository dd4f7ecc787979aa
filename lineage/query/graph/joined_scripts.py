"""Scripts that joined a training's run to evaluate, export or predict. Each left its own lineage file."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable

from lineage.errors import LineageError
from lineage.run import Checkpoint, Run
from lineage.storage.mirror import mirror_of
from lineage.summary.decode import decode_run
from lineage.summary.names import is_lineage_name
from lineage.summary.reader import read_file
from lineage.summary.records import DamageError


def joined_scripts(run: Run) -> tuple[Run, ...]:
    """Returns what each such script recorded by itself, oldest first. The run itself holds their sum."""
    if len(run.files) < 2 or not (run.training and (run.artifacts or run.inputs)):
        return ()
    return _read_scripts(run.folder, run.files[1:], len(run.inputs) + len(run.artifacts))


def author_of(run: Run, files: Iterable[Checkpoint]) -> Run:
    """Returns the joined script that wrote one of the run's files, or else the run."""
    wanted = {(each.path, each.digest) for each in files}
    for script in reversed(joined_scripts(run)):
        if script.code and any((each.path, each.digest) in wanted for each in script.artifacts):
            return script
    return run


@functools.lru_cache(maxsize=256)
def _read_scripts(folder: str, names: tuple[str, ...], version: int) -> tuple[Run, ...]:
    """Reads those of the lineage files that hold no training. `version` is only part of the cache's key."""
    found = []
    # The run's own warnings tell of a file that cannot be read.
    with contextlib.suppress(LineageError, DamageError, OSError):
        local = mirror_of(folder, deep=False).folder
        for name in filter(is_lineage_name, names):
            script = decode_run(read_file(os.path.join(local, name))).run
            found += [script] if script and not script.training else []
    return tuple(found)
