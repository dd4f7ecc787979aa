"""Bringing one input to its place on this node, unless a complete and current copy is there."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lineage.disk import is_marker, make_folders
from lineage.errors import LineageError
from lineage.provenance.origins import Receipt, StagedFile, marker_path, staged_files
from lineage.staging.claims import Lease, hold, is_held, markers
from lineage.staging.election import InUseError, once_per_node
from lineage.staging.unpacking import unpack
from lineage.storage.backend import Entry, on_disk
from lineage.storage.copying import download, is_one_file
from lineage.storage.listing import Expected, empty, survey
from lineage.storage.placing import move_into, remove, temporary_place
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
    """Makes `target` a copy of the source, without the files that an earlier fetch brought.

    With `merge`, those from another URL stay. The copy stays as it is until this process ends: another job
    that would change it gets InUseError.
    """
    target = Path(os.path.realpath(target))
    if identity(source.url) == str(target) and not source.unpack:
        survey(source.url, source.expected)
        return
    task = f"{'unpack' if source.unpack else 'stage'} {source.url} in {target}"

    def refresh(lease: Lease) -> None:
        # Here too, so that those who wait are given the disk's reason in words.
        with on_disk(task):
            _refresh_copy(source, target, merge, lease)

    with on_disk(task):
        make_folders(target.parent)
        once_per_node(target, task, refresh, lambda: hold(target))


def remove_unused(target: Path) -> None:
    """Frees the room of a copy that no job holds."""

    def discard(_: Lease) -> None:
        if not is_held(target):
            _discard_copy(target)

    if Receipt.read(target) and not is_held(target):
        with contextlib.suppress(OSError, LineageError):
            once_per_node(target, f"remove {target}", discard, lambda: None)


def _refresh_copy(source: Input, target: Path, merge: bool, lease: Lease) -> None:
    """Downloads the source to `target`, unless a complete and current copy is there."""
    entries = survey(source.url, source.expected)
    if is_one_file(entries) and not entries[0].size:
        raise empty(source.url)
    unpacked = source.unpack and is_one_file(entries)
    fingerprint = _listing_fingerprint(source.url, entries)
    earlier = Receipt.read(target)
    if earlier and (earlier.fingerprint, earlier.unpacked) == (fingerprint, unpacked) and _is_intact(target):
        logging.getLogger("lineage").info("%s is a current copy of %s", target, source.url)
        return
    outdated = earlier and identity(earlier.url) == identity(source.url)
    replaces = outdated or not merge or any(os.path.lexists(target / each.name) for each in entries)
    if earlier and replaces and is_held(target, by_others=True):
        raise InUseError(
            f"cannot put {source.url} in {target}: a running job uses the other files that are there; "
            "choose another folder, or wait for it to end"
        )
    for path in (*markers(target, "partial"), *markers(target, "archive")):
        remove(path)
    if outdated and not _has_room_for_both(target, entries):
        _discard_copy(target)
    with temporary_place(marker_path(target, f"{os.urandom(4).hex()}.partial")) as partial:
        try:
            files = _download_and_unpack(source.url, entries, partial, unpacked)
        except LineageError:
            if outdated and lease.is_ours():
                _discard_copy(target)  # A script must not take the old copy for the changed source.
            raise
        if not lease.is_ours():
            raise LineageError(f"another node took over {target} while this one stood still: start again")
        _put_in_place(partial, target, files, Receipt(source.url, fingerprint, unpacked), merge)


def _put_in_place(
    partial: Path, target: Path, files: list[StagedFile], receipt: Receipt, merge: bool
) -> None:
    """Moves a finished download to `target` with its receipt, and removes the copy that it replaces."""
    earlier = Receipt.read(target)
    outdated = earlier if earlier and identity(earlier.url) == identity(receipt.url) else None
    if outdated:
        _discard_copy(target, keep={file.name for file in files})
    elif earlier and not merge:
        _discard_copy(target)
        logging.getLogger("lineage").warning("%s: %s replaces %s", target, receipt.url, earlier.url)
    if target.exists() and target.is_dir() != partial.is_dir():
        cause = f"a {'folder' if target.is_dir() else 'file'} is in the way"
        raise LineageError(f"cannot put {receipt.url} at {target}: {cause}; move it, or go elsewhere")
    mixed = outdated.mixed if outdated else target.is_dir() and any(_files_in(target))
    receipt = replace(receipt, mixed=mixed)
    # A rename keeps sizes and times, so the receipt holds from the moment that the last file is in place.
    receipt.write(target, files)
    move_into(partial, target)
    if not _is_intact(target):  # The mount cannot rename, so the files were copied and have new times.
        receipt.write(target, [each for file in files for each in _files_in(target / file.name, file.name)])


def _has_room_for_both(target: Path, entries: list[Entry]) -> bool:
    """Returns whether a new copy fits beside the old, whose size stands in for what an archive unpacks to."""
    needed = sum(each.size for each in staged_files(target)) + sum(entry.size for entry in entries)
    return shutil.disk_usage(target.parent).free >= needed


def _download_and_unpack(url: str, entries: list[Entry], partial: Path, unpacked: bool) -> list[StagedFile]:
    if not unpacked:
        download(url, entries, partial)
    elif not is_bucket_url(url):
        unpack(Path(url), partial, url)
    else:
        with temporary_place(partial.with_suffix(".archive")) as archive:
            download(url, entries, archive)
            unpack(archive, partial, url)
    files = list(_files_in(partial))
    if not files:
        raise empty(url)
    return files


def _listing_fingerprint(url: str, entries: list[Entry]) -> str:
    digest = hashlib.sha256(ascii(identity(url)).encode())
    for entry in sorted(entries, key=lambda entry: entry.name):
        digest.update(ascii((entry.name, entry.size, entry.version)).encode())
    return digest.hexdigest()


def _is_intact(target: Path) -> bool:
    """Returns whether each file on the copy's receipt is there, with its size and time."""
    verdicts = {file.is_intact(target) for file in staged_files(target)}
    return verdicts == {True}


def _discard_copy(target: Path, keep: Collection[str] = ()) -> None:
    """Removes the files that we brought and nobody changed since, and their receipt."""
    for file in staged_files(target):
        if file.name not in keep and file.is_intact(target):
            path = target / file.name
            path.unlink()
            with contextlib.suppress(OSError):
                while (path := path.parent) != target and file.name:
                    path.rmdir()
    if target.is_dir() and not any(_files_in(target)):
        for name in os.listdir(target):
            if not is_marker(name):
                shutil.rmtree(target / name, ignore_errors=True)
    marker_path(target, "receipt").unlink(missing_ok=True)


def _files_in(path: Path, name: str = "") -> Iterator[StagedFile]:
    if path.is_symlink() or not path.is_dir():
        status = path.lstat()
        yield StagedFile(name, status.st_size, status.st_mtime_ns)
        return
    for child in sorted(os.listdir(path)):
        if not is_marker(child):
            yield from _files_in(path / child, f"{name}/{child}".lstrip("/"))
