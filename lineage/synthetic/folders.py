"""Putting runs on disk: whole or not at all, and never over another."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.synthetic.plan import Plan

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


@contextlib.contextmanager
def new_folder(folder: StrPath) -> Iterator[None]:
    """Raises FileExistsError if the name is taken: making the folder is what claims it."""
    os.mkdir(folder)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def write_folder(folder: StrPath, files: Iterable[tuple[str, bytes]]) -> None:
    # Like `replace_file`, without its buffering and random name, which show over 100,000 runs.
    temporary = f"{folder}/.lineage-new.tmp"
    with new_folder(folder):
        for name, content in files:
            descriptor = os.open(temporary, _NEW_FILE, 0o666)
            try:
                while content:
                    content = content[os.write(descriptor, content) :]
            finally:
                os.close(descriptor)
            os.rename(temporary, f"{folder}/{name}")


def require_free_names(folder: Path, plan: Plan) -> None:
    taken = min((number for number in _numbers_in(folder, plan) if number in plan.numbers), default=None)
    if taken is not None:
        raise name_taken(folder, plan, plan.name(taken))


def name_taken(folder: Path, plan: Plan, name: str) -> LineageError:
    free = max(_numbers_in(folder, plan), default=plan.numbers.stop) + 1
    return LineageError(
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
    except BrokenPipeError:
        raise  # Not the folder's fault: whoever read our output has left.
    except OSError as error:
        raise LineageError(
            f"cannot write runs to {folder}: {error.strerror}; choose a folder that is writable and has room"
        ) from error
