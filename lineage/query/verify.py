"""Whether the files on this machine still are what a run used and wrote."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

from lineage.disk import StrPath
from lineage.provenance.digests import data_digest
from lineage.query.parents import files_of
from lineage.query.scanning import load_run
from lineage.run import Checkpoint, Run, Status

_FAILURES = ("changed", "missing", "unreadable")
_UNFINISHED = (Status.RUNNING, Status.KILLED, Status.SILENT)


@dataclass(frozen=True)
class Finding:
    kind: str
    """`record`, `code`, `data`, `parent` or `checkpoint`."""
    path: str
    state: str
    """`same`; `changed`, `missing` or `unreadable`, which fail; `rotated` or `unknown`, which do not."""
    note: str | None = None

    @property
    def failed(self) -> bool:
        return self.state in _FAILURES


@dataclass(frozen=True)
class Verification:
    run: str
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return not any(finding.failed for finding in self.findings)


def verify_run(run: Run | StrPath) -> Verification:
    """Reads every byte again: the cache of digests trusts file times, which is just what is in doubt here."""
    loaded = run if isinstance(run, Run) else load_run(run)
    return Verification(loaded.name, tuple(_findings(loaded)))


def _findings(run: Run) -> Iterator[Finding]:
    if run.warnings:
        yield Finding("record", run.folder, "unreadable", "it is damaged, so this list may have gaps")
    if run.code:
        for name, digest in run.code.files.items():
            yield _compared("code", os.path.normpath(os.path.join(run.code.folder or "", name)), digest)
    datasets = [each.dataset for each in (run.training, *run.evaluations) if each]
    sources = {(source.path, source.digest): source for dataset in datasets for source in dataset.sources}
    for source in sources.values():
        finding = _compared("data", source.path, source.digest)
        if finding.state == "missing" and source.url:
            finding = replace(finding, note=f"it was staged from {source.url}")
        yield replace(finding, note=source.note) if finding.state == "unknown" and source.note else finding
    if run.training:
        if parent := run.training.parent:
            yield _compared("parent", parent.path, parent.digest, parent.size)
        yield from (_checkpoint(each, run) for each in files_of(run.training))


def _compared(kind: str, path: str, digest: str | None, size: int | None = None) -> Finding:
    try:
        actual_size = os.stat(path).st_size
        if digest:
            return Finding(kind, path, "same" if data_digest(path) == digest else "changed")
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return Finding(kind, path, "missing")
    except OSError as error:
        return Finding(kind, path, "unreadable", error.strerror)
    if size is not None and size != actual_size:
        return Finding(kind, path, "changed", f"it has {actual_size} bytes, and had {size}")
    return Finding(kind, path, "unknown", "it exists, but no digest was recorded")


def _checkpoint(checkpoint: Checkpoint, run: Run) -> Finding:
    if checkpoint.rotated:
        return Finding("checkpoint", checkpoint.path, "rotated")
    finding = _compared("checkpoint", checkpoint.path, checkpoint.digest, checkpoint.size)
    if finding.state != "missing":
        return finding
    # Results are often moved, or downloaded from the machine that made them, with their checkpoints inside.
    parts = PurePath(checkpoint.path).parts
    for start in range(1, len(parts)):
        moved = _compared(
            "checkpoint", os.path.join(run.folder, *parts[start:]), checkpoint.digest, checkpoint.size
        )
        if moved.state != "missing":
            return replace(moved, note=moved.note or f"it was written as {checkpoint.path}")
    if run.status in _UNFINISHED and _has_successor(checkpoint, run):
        return replace(
            finding, state="unknown", note="the training may have rotated it after its last record"
        )
    return finding


def _has_successor(checkpoint: Checkpoint, run: Run) -> bool:
    suffix = PurePath(checkpoint.path).suffix
    with contextlib.suppress(OSError, ValueError), os.scandir(os.path.dirname(checkpoint.path)) as entries:
        return any(
            each.name.endswith(suffix) and each.stat().st_mtime > (run.updated or 0) for each in entries
        )
    return False
