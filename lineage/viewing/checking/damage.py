"""The files of a run that cannot be read whole."""

from __future__ import annotations

import contextlib
import mmap
import os
from collections.abc import Iterator

from lineage.run import Run, Status
from lineage.summary.names import is_curves_name
from lineage.summary.records import DamageError, bodies
from lineage.viewing.checking.findings import Finding


def damage_in(run: Run, files: list[str]) -> Iterator[Finding]:
    """`files` are those that the run was read from."""
    for warning in run.warnings:
        text = warning.removeprefix(os.path.join(run.folder, ""))
        file = max((name for name in files if text.startswith(f"{name}: ")), key=len, default=None)
        yield Finding("damaged", run.name, file, text.removeprefix(f"{file}: "))
    if run.status is Status.RUNNING:
        return  # Curves are appended to, so a live run's last record may be on its way.
    with contextlib.suppress(FileNotFoundError):
        for name in sorted(filter(is_curves_name, os.listdir(run.folder))):
            if cause := _curves_damage(os.path.join(run.folder, name)):
                yield Finding("damaged", run.name, name, cause)


def _curves_damage(path: str) -> str | None:
    try:
        if os.path.isfile(path) and os.path.getsize(path):
            with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                for _ in bodies(content):
                    pass
    except DamageError as error:
        return f"{error}; the curves end there"
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    return None
