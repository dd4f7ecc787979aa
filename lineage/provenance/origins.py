"""The receipt that lies beside each staged input: where it came from, and which files it brought.

A receipt is JSON lines. The first holds the URL, and each later one a file's name, size and time.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from lineage.disk import MARKER_PREFIX, StrPath, replace_file
from lineage.storage.urls import is_bucket_url, join


def origin_of(path: StrPath) -> str | None:
    """Returns the bucket URL that a local file or folder was staged from. Never raises.

    All that came out of an archive has the archive's URL.
    """
    with contextlib.suppress(OSError, ValueError):
        local = Path(os.path.realpath(path))
        for target in (local, *local.parents):
            receipt = Receipt.read(target)
            name = "/".join(local.relative_to(target).parts)
            if receipt and _is_intact_staged_file(target, name):
                if not is_bucket_url(receipt.url) or (receipt.mixed and local.is_dir()):
                    return None
                if receipt.unpacked or not name:
                    return receipt.url
                return join(receipt.url, f"{name}/" if local.is_dir() else name)
    return None


def tag(*texts: str) -> str:
    """Returns a short file name that stands for the texts."""
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:12]


def marker_path(target: Path, kind: str) -> Path:
    """Returns a marker file's path: beside the target if possible, since scripts take all in it for data."""
    inside = target.is_dir() and (os.path.ismount(target) or not os.access(target.parent, os.W_OK))
    return (target if inside else target.parent) / f"{MARKER_PREFIX}{tag(target.name)}.{kind}"


@dataclass(frozen=True)
class StagedFile:
    name: str
    """Relative to the target, and '' where the target is this file."""
    size: int
    mtime_ns: int

    def is_intact(self, target: Path) -> bool:
        try:
            status = os.lstat(target / self.name)
        except OSError:
            return False
        return (status.st_size, status.st_mtime_ns) == (self.size, self.mtime_ns)


@dataclass(frozen=True)
class Receipt:
    url: str
    fingerprint: str
    """Of the source's listing, when it was fetched."""
    unpacked: bool
    mixed: bool = False
    """The target already held other files, so only single files can be traced to the URL."""

    @classmethod
    def read(cls, target: Path) -> Receipt | None:
        try:
            with open(marker_path(target, "receipt"), "rb") as file:
                return cls(**json.loads(file.readline()))
        except (OSError, TypeError, ValueError):
            return None

    def write(self, target: Path, files: Iterable[StagedFile]) -> None:
        lines = [asdict(self), *([file.name, file.size, file.mtime_ns] for file in files)]
        replace_file(marker_path(target, "receipt"), "\n".join(map(json.dumps, lines)).encode())


def staged_files(target: Path) -> Iterator[StagedFile]:
    """Yields the files on the target's receipt."""
    try:
        with open(marker_path(target, "receipt"), "rb") as file:
            file.readline()
            for line in file:
                yield StagedFile(*json.loads(line))
    except (OSError, TypeError, ValueError):
        return


def _is_intact_staged_file(target: Path, name: str) -> bool:
    # A receipt outlives its files, and a user may have put others in their place.
    for file in staged_files(target):
        if not name or file.name == name or file.name.startswith(f"{name}/"):
            return file.is_intact(target)
    return False
