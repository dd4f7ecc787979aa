"""Files and folders are put together under a hidden name, and get their own only when whole."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from lineage.disk import make_folders, put_in_place, replacing


@contextlib.contextmanager
def new_file(target: Path) -> Iterator[Path]:
    """Yields a path to write, which replaces the target if all goes well."""
    _raise_if_folder(target)
    make_folders(target.parent)
    with replacing(target) as partial:
        yield Path(partial)


@contextlib.contextmanager
def temporary_place(path: Path) -> Iterator[Path]:
    """Yields a path that is new, and removes what is there afterwards."""
    try:
        yield path
    finally:
        remove(path)


def move_into(partial: Path, target: Path) -> None:
    """Moves a file or folder, in one step if the target is new. An existing folder keeps its other files."""
    if partial.is_symlink() or not partial.is_dir():
        _replace_file_or_link(partial, target)
        return
    if not os.path.lexists(target):
        # Another process may be quicker, and some mounts cannot rename.
        with contextlib.suppress(OSError):
            os.rename(partial, target)
            return
    make_folders(target)
    for name in os.listdir(partial):
        move_into(partial / name, target / name)


def require_space(folder: Path, size: int) -> None:
    """Raises OSError unless the folder's disk has that many bytes free."""
    usage = shutil.disk_usage(folder)
    # Some mounted file systems report no size at all.
    if usage.total and usage.free < size:
        raise OSError(errno.ENOSPC, f"{size:,} bytes are needed in {folder}, and {usage.free:,} are free")


def _replace_file_or_link(partial: Path, target: Path) -> None:
    if not target.is_symlink():
        _raise_if_folder(target)
    if partial.is_symlink():
        target.unlink(missing_ok=True)
        target.symlink_to(os.readlink(partial))
    elif partial.stat().st_dev == target.parent.stat().st_dev:
        put_in_place(partial, target)
    else:
        with replacing(target) as near:
            shutil.copyfile(partial, near)


def _raise_if_folder(target: Path) -> None:
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "a folder is in the way", str(target))


def remove(path: Path) -> None:
    """Removes a file or folder as far as it can. Never raises."""
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()
