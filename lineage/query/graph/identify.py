"""A file or folder on this machine, described as runs record theirs."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from lineage.errors import LineageError
from lineage.provenance.digests import data_digest, folder_digest, folder_files
from lineage.provenance.weights import checkpoint_weights
from lineage.query.graph.files import WEIGHTS_SUFFIXES
from lineage.run import Checkpoint

_MAX_MEMBERS = 10_000
_CACHED_BYTES = 1 << 20
_FOLDERS_ABOVE = 3


def identify(path: str, *, cached: bool = False) -> Checkpoint:
    """Returns its real path and digest, the hashes of all its tensors, and the digests of a folder's files.

    Of a folder with over 10,000 files, only code and checkpoints are members. Raises LineageError.
    """
    if not os.path.isfile(path) and not os.path.isdir(path):
        raise LineageError(f"{path}: it is no regular file; give a file or a folder")
    real = os.path.realpath(path)
    try:
        if os.path.isfile(path):
            digest = data_digest(path, cached=cached)
            return Checkpoint(real, os.path.getsize(path), digest, weights=checkpoint_weights(path))
        is_large = any(itertools.islice(folder_files(real), _MAX_MEMBERS, None))
        members = {
            name: data_digest(file, cached=cached and status.st_size > _CACHED_BYTES)
            for name, file, status in folder_files(real)
            if not is_large or name.endswith((".py", *WEIGHTS_SUFFIXES))
        }
        models = (os.path.join(real, name) for name in members if name.endswith(WEIGHTS_SUFFIXES))
        weights = tuple({tensor for model in models for tensor in checkpoint_weights(model)})
        digest = data_digest(real, cached=cached) if is_large else folder_digest(members.items())
        return Checkpoint(real, digest=digest, weights=weights, members=members)
    except OSError as error:
        raise LineageError(f"{path}: {error.strerror}; give a file that you can read") from error


def digest_now(path: str) -> str | None:
    """Returns the digest of what is at a recorded path now, or None if nothing can be read there."""
    try:
        return data_digest(path, cached=True)
    except (OSError, ValueError):
        return None


def enclosing_folders(path: str, base: str) -> Iterator[str]:
    """Yields the nearest folders that hold a file, since one may be a moved dataset or output.

    It stops below the working folder, the home folder and the folder of runs, which are none.
    """
    ours = [Path(os.path.realpath(each)) for each in (".", base, os.path.expanduser("~"))]
    for folder in list(Path(path).parents)[:_FOLDERS_ABOVE]:
        if os.path.ismount(folder) or any(each.is_relative_to(folder) for each in ours):
            return
        yield str(folder)
