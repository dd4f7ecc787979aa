"""Files and folders are put together under a hidden name, and get their own only when whole."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from lineage.disk import temporary_name


@contextlib.contextmanager
def new_file(target: Path) -> Iterator[Path]:
    """Yields a path to write, which replaces the target if all goes well."""
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "a folder is in the way", str(target))
    make_folder(target.parent)
    with hidden(temporary_in(target.parent)) as partial:
        yield partial
        os.replace(partial, target)


@contextlib.contextmanager
def hidden(path: Path) -> Iterator[Path]:
    """A place that is clear before and after."""
    _remove(path)
    try:
        yield path
    finally:
        _remove(path)


def temporary_in(folder: Path) -> Path:
    return folder / temporary_name()


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(errno.ENOTDIR, "a file is in the way", error.filename) from None


def move_into(partial: Path, target: Path) -> None:
    """In one step if the target is new. A folder that is there keeps its other files, and stays itself."""
    if partial.is_symlink() or not partial.is_dir():
        _replace(partial, target)
        return
    if not os.path.lexists(target):
        # Another process may be quicker.
        with contextlib.suppress(OSError):
            os.rename(partial, target)
            return
    make_folder(target)
    for name in os.listdir(partial):
        move_into(partial / name, target / name)


def require_space(folder: Path, size: int) -> None:
    usage = shutil.disk_usage(folder)
    # Some mounted file systems report no size at all.
    if usage.total and usage.free < size:
        raise OSError(errno.ENOSPC, f"{size:,} bytes are needed in {folder}, and {usage.free:,} are free")


def _replace(partial: Path, target: Path) -> None:
    if target.is_dir() and not target.is_symlink():
        raise IsADirectoryError(errno.EISDIR, "a folder is in the way", str(target))
    try:
        os.replace(partial, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with new_file(target) as near:
            shutil.copy2(partial, near, follow_symlinks=False)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()
