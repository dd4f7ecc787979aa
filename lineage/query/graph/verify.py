"""Whether a run's code, data and results still are what it used and wrote, on a disk or in a bucket."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import NamedTuple

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.digests import has_digest
from lineage.query.graph.link_keys import source_path
from lineage.query.graph.parents import files_of, named_parent
from lineage.query.graph.relocation import BucketFiles, local_places
from lineage.query.table.scanning import default_base, load_run, read_runs
from lineage.run import Checkpoint, Run, Status
from lineage.storage.backend import StorageError
from lineage.storage.copying import download
from lineage.storage.listing import Expected, stat_file, survey
from lineage.storage.mirror import mirror_of
from lineage.storage.urls import is_bucket_url
from lineage.storage.waiting import as_query
from lineage.summary.names import is_lineage_name

_FAILURES = ("changed", "missing", "unreadable")
_UNFINISHED = (Status.RUNNING, Status.KILLED, Status.SILENT)
_OUTPUTS = ("checkpoint", "artifact")
_ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)


@dataclass(frozen=True)
class Finding:
    kind: str
    """`record`, `code`, `data`, `parent`, `input`, `checkpoint` or `artifact`."""
    path: str
    """The path or URL that was checked."""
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

    @property
    def summary(self) -> str:
        counts = Counter(each.state for each in self.findings)
        text = ", ".join(f"{count} {state}" for state, count in counts.items())
        return text or "it recorded no code, data or checkpoint"

    def __repr__(self) -> str:
        return f"<Verification of {self.run}: {self.summary}>"


def verify_run(run: Run | StrPath) -> Verification:
    """Reads every byte again: the cache of digests trusts file times, which is just what is in doubt here."""
    loaded = run if isinstance(run, Run) else load_run(run)
    with as_query():
        return _Verifier(loaded.folder).verify(loaded)


def verify_runs(base: StrPath | None = None) -> list[Verification]:
    """Of each run below a folder or bucket URL. What several of them used is read once."""
    base = default_base() if base is None else base
    runs = read_runs(base)
    if not runs:
        raise LineageError(f"{os.fspath(base)} holds no lineage file; give a run, or a folder of runs")
    with as_query():
        return list(map(_Verifier(os.fspath(base)).verify, runs))


def is_one_run(place: str) -> bool:
    """Whether it names a run, as FOLDER@ID does too, rather than a folder of runs."""
    try:
        names = os.listdir(mirror_of(place, deep=False).folder)
    except (OSError, LineageError):
        if is_bucket_url(place) and "@" not in place:
            raise
        return True
    return any(is_lineage_name(name) for name in names)


class _Recorded(NamedTuple):
    kind: str
    file: Checkpoint
    note: str | None = None
    """Why it has no digest."""


def _recorded(run: Run) -> list[_Recorded]:
    """Of a resumed run, the code is the latest attempt's."""
    found = [
        _Recorded("code", Checkpoint(source_path(code, name), digest=digest))
        for code in filter(None, (run.code, *(each.code for each in run.evaluations)))
        for name, digest in code.files.items()
    ]
    for source in (
        source for each in (run.training, *run.evaluations) if each for source in each.dataset.sources
    ):
        found.append(
            _Recorded("data", Checkpoint(source.path, digest=source.digest, url=source.url), source.note)
        )
    if parent := named_parent(run):
        found.append(_Recorded("parent", parent))
    found += [_Recorded("checkpoint", each) for each in (files_of(run.training) if run.training else ())]
    latest = {each.path: each for each in run.artifacts}
    for kind, artifacts in (("input", run.inputs), ("artifact", run.artifacts)):
        for each in artifacts:
            rewritten = kind == "artifact" and latest[each.path].digest != each.digest
            file = Checkpoint(each.path, each.size, each.digest, rotated=rewritten, url=each.url)
            found.append(_Recorded(kind, file, each.note))
    return list(dict.fromkeys(found))


class _Verifier:
    def __init__(self, root: str) -> None:
        self._bucket = BucketFiles(root) if is_bucket_url(root) else None
        self._on_disk = functools.cache(_compare_on_disk)
        self._in_bucket = functools.cache(_compare_in_bucket)

    def verify(self, run: Run) -> Verification:
        recorded = _recorded(run)
        findings = (
            self._bucket_findings(run, recorded, self._bucket) if self._bucket else self._local(run, recorded)
        )
        damage = Finding("record", run.folder, "unreadable", "it is damaged, so this list may have gaps")
        return Verification(run.name, (*[damage] * bool(run.warnings), *findings))

    def _local(self, run: Run, recorded: list[_Recorded]) -> Iterator[Finding]:
        digests = {each.file.path: each.file.digest for each in recorded}
        places = local_places(
            run, digests, lambda path, place: self._on_disk(place, digests[path], None)[0] == "same"
        )
        for kind, file, why_unknown in recorded:
            place = places.get(file.path, file.path)
            if file.rotated and kind in _OUTPUTS:
                yield Finding(kind, place, "rotated")
                continue
            state, note = self._on_disk(place, file.digest, file.size)
            if state == "unknown":
                note = why_unknown or note
            elif state == "missing" and kind == "checkpoint" and _has_successor(place, run):
                state, note = "unknown", "the training may have rotated it after its last record"
            elif state == "missing" and file.url:
                note = f"it was {'sent to' if kind in _OUTPUTS else 'staged from'} {file.url}"
            elif place != file.path:
                note = note or f"it was {'written' if kind in _OUTPUTS else 'read'} as {file.path}"
            yield Finding(kind, place, state, note)

    def _bucket_findings(self, run: Run, recorded: list[_Recorded], bucket: BucketFiles) -> Iterator[Finding]:
        """This machine's files say nothing of a bucket, so none of them is read."""
        for kind, file, _ in recorded:
            url = bucket.url_of(run, file) if kind in _OUTPUTS else file.url
            if url and kind not in _OUTPUTS and _is_archive_of(url, file.path) and stat_file(url):
                finding = Finding(kind, url, "unknown", "it exists, but the digest is of what it unpacks to")
            elif url:
                finding = Finding(kind, url, *self._in_bucket(url, file.digest, file.size))
            elif kind not in _OUTPUTS:
                finding = Finding(kind, file.path, "unknown", "it is not in the bucket")
            elif run.status is Status.RUNNING and not file.url:
                finding = Finding(kind, file.path, "unknown", "it has not reached the bucket yet")
            else:
                finding = Finding(kind, file.url or file.path, "missing", "it is not in the bucket")
            if file.rotated and kind in _OUTPUTS and finding.state != "same":
                finding = Finding(kind, file.path, "rotated")
            yield finding


def _compare_on_disk(path: str, digest: str | None, size: int | None) -> tuple[str, str | None]:
    """A state and a note."""
    try:
        actual_size = os.stat(path).st_size
        if digest:
            return "same" if has_digest(path, digest) else "changed", None
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return "missing", None
    except OSError as error:
        return "unreadable", error.strerror
    if size not in (None, actual_size) and not os.path.isdir(path):
        return "changed", f"it has {actual_size} bytes, and had {size}"
    return "unknown", "it exists, but no digest was recorded"


def _compare_in_bucket(url: str, digest: str | None, size: int | None) -> tuple[str, str | None]:
    """A bucket tells no hash that can be trusted, so the bytes are downloaded."""
    try:
        entries = survey(url, Expected.EITHER)
    except StorageError as error:
        if error.transient:
            raise
        return "unreadable", str(error)
    except LineageError:
        return "missing", None
    if len(entries) == 1 and size not in (None, entries[0].size):
        return "changed", f"it has {entries[0].size} bytes, and had {size}"
    if not digest:
        return "unknown", "it exists, but no digest was recorded"
    with tempfile.TemporaryDirectory(prefix="mindlineage-") as scratch:
        download(url, entries, copy := Path(scratch, "copy"))
        return _compare_on_disk(str(copy), digest, None)


def _is_archive_of(url: str, path: str) -> bool:
    return bool(_ARCHIVE.search(url)) and not _ARCHIVE.search(path)


def _has_successor(path: str, run: Run) -> bool:
    """Whether a run without an end has saved a checkpoint since its last record."""
    if run.status in _UNFINISHED:
        with contextlib.suppress(OSError, ValueError), os.scandir(os.path.dirname(path)) as entries:
            suffix, recorded = PurePath(path).suffix, run.updated or 0
            return any(each.name.endswith(suffix) and each.stat().st_mtime > recorded for each in entries)
    return False
