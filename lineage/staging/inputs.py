"""Bringing one input to its place on this node, unless a complete and current copy is there."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lineage.disk import is_marker
from lineage.errors import LineageError
from lineage.provenance.origins import Receipt, StagedFile, marker_path, staged_files
from lineage.staging.election import once_per_node
from lineage.staging.unpacking import unpack
from lineage.storage.backend import Entry, on_disk
from lineage.storage.copying import download, is_one_file
from lineage.storage.listing import Expected, empty, survey
from lineage.storage.placing import hidden, make_folder, move_into
from lineage.storage.urls import identity, is_bucket_url


@dataclass(frozen=True)
class Input:
    url: str
    name: str
    """Of its file or folder on the node."""
    expected: Expected
    unpack: bool = False
    """Applies if the URL turns out to be a file."""


def fetch(source: Input, target: Path, *, merge: bool = False) -> None:
    """Files that an earlier fetch brought are removed. With `merge`, those from another URL stay."""
    target = Path(os.path.realpath(target))
    if identity(source.url) == str(target) and not source.unpack:
        survey(source.url, source.expected)
        return
    task = f"{'unpack' if source.unpack else 'stage'} {source.url} in {target}"
    with on_disk(task):
        make_folder(target.parent)
        once_per_node(target, task, lambda: _refresh(source, target, merge, task))


def _refresh(source: Input, target: Path, merge: bool, task: str) -> None:
    entries = survey(source.url, source.expected)
    if is_one_file(entries) and not entries[0].size:
        raise empty(source.url)
    unpacked = source.unpack and is_one_file(entries)
    fingerprint = _fingerprint(source.url, entries)
    earlier = Receipt.read(target)
    if earlier and (earlier.fingerprint, earlier.unpacked) == (fingerprint, unpacked) and _is_intact(target):
        logging.getLogger("lineage").info("%s is a current copy of %s", target, source.url)
        return
    outdated = earlier if earlier and identity(earlier.url) == identity(source.url) else None
    # Here too, so that those who wait are given the disk's reason in words.
    with on_disk(task), hidden(marker_path(target, "partial")) as partial:
        if outdated:
            _discard(target)
        if unpacked:
            _fetch_archive(source.url, entries, partial, target)
        else:
            download(source.url, entries, partial)
        files = list(_files_in(partial))
        if not files:
            raise empty(source.url)
        if earlier and not merge and _discard(target):
            logging.getLogger("lineage").warning("%s: %s replaces %s", target, source.url, earlier.url)
        _check_kind(source.url, partial, target)
        mixed = outdated.mixed if outdated else target.is_dir() and any(_files_in(target))
        # Moving keeps sizes and times, so the receipt holds from the moment that the last file is in place.
        Receipt(source.url, fingerprint, unpacked, mixed).write(target, files)
        move_into(partial, target)


def _fetch_archive(url: str, entries: list[Entry], partial: Path, target: Path) -> None:
    if not is_bucket_url(url):
        unpack(Path(url), partial, url)
        return
    with hidden(marker_path(target, "archive")) as archive:
        download(url, entries, archive)
        unpack(archive, partial, url)


def _check_kind(url: str, partial: Path, target: Path) -> None:
    if target.exists() and target.is_dir() != partial.is_dir():
        kind = "folder" if target.is_dir() else "file"
        raise LineageError(f"cannot put {url} at {target}: a {kind} is in the way; move it, or go elsewhere")


def _fingerprint(url: str, entries: list[Entry]) -> str:
    digest = hashlib.sha256(ascii(identity(url)).encode())
    for entry in sorted(entries, key=lambda entry: entry.name):
        digest.update(ascii((entry.name, entry.size, entry.version)).encode())
    return digest.hexdigest()


def _is_intact(target: Path) -> bool:
    verdicts = {file.is_intact(target) for file in staged_files(target)}
    return verdicts == {True}


def _discard(target: Path) -> bool:
    """Remove the files that we brought and nobody changed since. True if there was a receipt."""
    for file in staged_files(target):
        if file.is_intact(target):
            path = target / file.name
            path.unlink()
            with contextlib.suppress(OSError):
                while (path := path.parent) != target and file.name:
                    path.rmdir()
    if target.is_dir() and not any(_files_in(target)):
        for name in os.listdir(target):
            if not is_marker(name):
                shutil.rmtree(target / name, ignore_errors=True)
    receipt = marker_path(target, "receipt")
    existed = receipt.exists()
    receipt.unlink(missing_ok=True)
    return existed


def _files_in(path: Path, name: str = "") -> Iterator[StagedFile]:
    if path.is_symlink() or not path.is_dir():
        status = path.lstat()
        yield StagedFile(name, status.st_size, status.st_mtime_ns)
        return
    for child in sorted(os.listdir(path)):
        if not is_marker(child):
            yield from _files_in(path / child, f"{name}/{child}".lstrip("/"))
