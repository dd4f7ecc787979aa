"""A run's inputs and outputs as they are now, from its part of the log: what is left, and in few entries."""

from __future__ import annotations

import contextlib
import math
import os
from collections import Counter
from collections.abc import Collection, Container
from typing import NamedTuple

from lineage.disk import is_marker, stamp_of
from lineage.provenance.digests import is_data
from lineage.provenance.file_access.attribution import Attribution
from lineage.provenance.file_access.folding import folded, outermost
from lineage.provenance.file_access.log import Access
from lineage.provenance.user_code import is_local
from lineage.redaction import is_credential_file
from lineage.summary.names import is_record_name

_MANY_FILES = 100
_ENTRIES = 150
_MAX_ENTRIES = 400
_MAX_REASONS = 10


class Listing(NamedTuple):
    inputs: list[Access]
    outputs: list[Access]
    """A file's `stamp` is the one that it has now."""
    unseen: list[str]


def listed(
    found: Attribution,
    *,
    read_elsewhere: Container[str],
    written_elsewhere: Container[str],
    shared: set[str],
    until: float,
) -> Listing:
    """Returns the inputs and outputs, without what the run holds as a dataset, parent or checkpoint."""
    inputs = [each for each in found.reads.values() if _should_list(each.path, read_elsewhere)]
    outputs = []
    for each in found.writes.values():
        if _should_list(each.path, written_elsewhere):
            stamp = stamp_of(each.path)
            stamp = stamp and found.closed.get(each.path, stamp)
            if os.path.isdir(each.path) if each.is_folder else stamp and stamp != each.stamp:
                outputs.append(each._replace(stamp=stamp))
    # A file that was written under one name may have been read under another, through a link.
    written = {each.stamp: each.time for each in outputs if each.stamp and each.path not in found.reads}
    inputs = [each for each in inputs if not (each.stamp and written.get(each.stamp, math.inf) < each.time)]
    unseen = list(found.unseen)
    for each in inputs:
        now = each.stamp and each.path not in found.writes and stamp_of(each.path)
        has_changed = now and now != each.stamp and each.time < now.mtime_ns / 1e9 < until
        if has_changed and len(unseen) < _MAX_REASONS:
            unseen.append(f"{each.path} changed while it ran, and may have been read again")
    inputs, outputs = _merge_into_folders(inputs, shared), _merge_into_folders(outputs, shared)
    for verb, entries in (("read", inputs), ("wrote", outputs)):
        if len(entries) > _MAX_ENTRIES:
            unseen.append(f"it {verb} more files than can be listed in {os.path.dirname(entries[-1].path)}")
    return Listing(inputs[:_MAX_ENTRIES], outputs[:_MAX_ENTRIES], unseen)


def _should_list(path: str, elsewhere: Container[str]) -> bool:
    """Returns whether a path is the user's, and not our record, hidden credentials, or held elsewhere."""
    name = os.path.basename(path)
    is_ours = is_marker(name) or (is_record_name(name) and not name.startswith("rank_"))
    is_private = f"{os.sep}." in path and is_credential_file(path)
    return not (is_ours or is_private or outermost(path, elsewhere)) and is_local(path)


def _merge_into_folders(entries: Collection[Access], shared: set[str]) -> list[Access]:
    """Returns the entries in order of time, with a folder in place of the many files below it."""
    folders = {each.path for each in entries if each.is_folder}
    holders = {each.path: outermost(each.path, folders) or each.path for each in entries}
    higher = folded(set(holders.values()), _MANY_FILES, _ENTRIES, shared)
    paths = {higher.get(each, each) for each in holders.values()}
    folders = _with_complete_parents(paths, (folders & paths) | set(higher.values()), shared)
    kept: dict[str, Access] = {}
    for each in sorted(entries, key=lambda each: each.time):
        folder = outermost(each.path, folders)
        kept.setdefault(folder or each.path, Access(folder, each.time, is_folder=True) if folder else each)
    return list(kept.values())


def _with_complete_parents(paths: set[str], folders: set[str], shared: set[str]) -> set[str]:
    """Returns `folders`, plus each parent of several of them whose children are all in `paths`.

    A folder of class folders is one. A `shared` folder is never added.
    """
    for parent, count in Counter(map(os.path.dirname, folders)).items():
        if count > 1 and parent not in shared and parent not in folders:
            with contextlib.suppress(OSError), os.scandir(parent) as children:
                if all(child.path in paths for child in children if is_data(child.name)):
                    return _with_complete_parents(paths | {parent}, folders | {parent}, shared)
    return folders
