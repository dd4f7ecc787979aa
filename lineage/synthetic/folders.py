"""Putting runs on disk: whole or not at all, and never over another."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from lineage.errors import LineageError
from lineage.synthetic.curves import curves_file_name, encode_curves
from lineage.synthetic.fake import Fake, File, lineage_file
from lineage.synthetic.plan import Plan

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


def files_of(fake: Fake, *, curves: bool = False) -> list[File]:
    """The lineage file comes last, for it is what makes a folder a run."""
    lineage = lineage_file(fake.run)
    files = [fake.spoil(lineage) if fake.spoil else lineage]
    if curves and (content := encode_curves(fake.run)):
        files.insert(0, File(curves_file_name(fake.run), content))
    return files


def write_folder(folder: str, files: Sequence[tuple[str, bytes]]) -> None:
    """Raises FileExistsError if the name is taken: making the folder is what claims it."""
    os.mkdir(folder)
    temporary = f"{folder}/.lineage-new.tmp"
    try:
        for name, content in files:
            descriptor = os.open(temporary, _NEW_FILE, 0o666)
            try:
                while content:
                    content = content[os.write(descriptor, content) :]
            finally:
                os.close(descriptor)
            os.rename(temporary, f"{folder}/{name}")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def prepare(folder: Path, plan: Plan) -> None:
    """Make the base folder, and refuse before the first run if any name is taken."""
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        taken = min((number for number in _numbers_in(folder, plan) if number in plan.numbers), default=None)
    if taken is not None:
        raise LineageError(name_taken(folder, plan, plan.name(taken)))


def name_taken(folder: Path, plan: Plan, name: str) -> str:
    free = max(_numbers_in(folder, plan), default=plan.numbers.stop) + 1
    return (
        f"{folder / name} already exists, and is never overwritten; use --start-id {free} or another prefix"
    )


def _numbers_in(folder: Path, plan: Plan) -> Iterator[int]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if (number := plan.number_in(entry.name)) is not None:
                yield number


@contextlib.contextmanager
def explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LineageError(cannot_write(folder, error)) from error


def cannot_write(folder: Path, error: OSError) -> str:
    cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
    return f"cannot write runs to {folder}: {cause}; choose a folder that is writable and has room"
