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

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.digests import has_digest
from lineage.query.graph.files import (
    NO_TRAINING,
    POSSIBLE_INPUT,
    Read,
    as_read,
    code_reads,
    files_of,
    reads_of,
    unwatched_reasons,
)
from lineage.query.graph.joined_scripts import joined_scripts
from lineage.query.graph.relocation import BucketFiles, local_places, packed_files
from lineage.query.table.scanning import default_base, load_run, read_runs
from lineage.run import Checkpoint, Run, Status
from lineage.storage.backend import StorageError
from lineage.storage.copying import download
from lineage.storage.listing import Expected, stat_file, survey
from lineage.storage.mirror import mirror_of
from lineage.storage.urls import is_bucket_url
from lineage.storage.waiting import as_query
from lineage.summary.names import is_lineage_name
from lineage.summary.removals import removed_files

_FAILURES = ("changed", "missing", "unreadable")
_UNFINISHED = (Status.RUNNING, Status.KILLED, Status.SILENT)
_OUTPUTS = ("checkpoint", "artifact")
_Members = tuple[tuple[str, str], ...]
_ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)


@dataclass(frozen=True)
class Finding:
    """The state of one file or folder that a run recorded."""

    kind: str
    """`record`, `code`, `data`, `parent`, `input`, `checkpoint` or `artifact`."""
    path: str
    """The path or URL that was checked."""
    state: str
    """`same`; `changed`, `missing` or `unreadable`, which fail; or `rotated`, `removed`, `referred` or
    `unknown`, which do not."""
    note: str | None = None

    @property
    def failed(self) -> bool:
        return self.state in _FAILURES


@dataclass(frozen=True)
class Verification:
    """The state of all the files that one run recorded."""

    run: str
    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...] = ()
    """What the findings leave out, such as the files of a program that was not watched."""

    @property
    def ok(self) -> bool:
        """Whether no file has changed, is missing or cannot be read."""
        return not any(finding.failed for finding in self.findings)

    @property
    def summary(self) -> str:
        counts = Counter(each.state for each in self.findings)
        text = ", ".join(f"{count} {state}" for state, count in counts.items())
        return text or "it recorded no code, data or checkpoint"

    def __repr__(self) -> str:
        return f"<Verification of {self.run}: {self.summary}>"


def verify_run(run: Run | StrPath) -> Verification:
    """Compares the code, inputs and outputs of a run, or of the one in a folder, with their recorded digests.

    Every byte is read again, since the cache of digests trusts file times. Raises LineageError if the folder
    holds no run.
    """
    loaded = run if isinstance(run, Run) else load_run(run)
    with as_query():
        return _Verifier(loaded.folder).verify(loaded)


def verify_runs(base: StrPath | None = None) -> list[Verification]:
    """Verifies the latest run of each folder below a folder or bucket URL, reading shared files once.

    Raises LineageError if there is no run.
    """
    base = default_base() if base is None else base
    runs = read_runs(base)
    if not runs:
        raise LineageError(f"{os.fspath(base)} holds no lineage file; give a run, or a folder of runs")
    with as_query():
        return list(map(_Verifier(os.fspath(base)).verify, runs))


def is_one_run(place: str) -> bool:
    """Returns whether a place names a run, as FOLDER@ID does too, rather than a folder of runs."""
    try:
        names = os.listdir(mirror_of(place, deep=False).folder)
    except (OSError, LineageError):
        if is_bucket_url(place) and "@" not in place:
            raise
        return True
    return any(is_lineage_name(name) for name in names)


def _files_to_verify(run: Run) -> dict[Read, bool]:
    """Returns each file with whether the run itself replaced it. The code is the latest attempt's."""
    later = [each.code for each in run.evaluations] + [each.code for each in joined_scripts(run)]
    read = code_reads(filter(None, (run.code, *later)))
    code_files = {(each.path, each.digest) for each in read}
    others = [each for each in reads_of(run) if (each.path, each.digest) not in code_files]
    read += sorted(others, key=lambda each: each.kind != "data")
    checkpoints = files_of(run.training or NO_TRAINING)
    written = {as_read(each)._replace(kind="checkpoint"): each.rotated for each in checkpoints}
    last: dict[str, str | None] = {each.path: each.digest for each in checkpoints if not each.rotated}
    last.update({each.path: each.digest for each in run.artifacts})
    for each in run.artifacts:
        file = Read("artifact", each.path, each.digest, each.url, size=each.size, note=each.note)
        written[file] = last[each.path] != each.digest
    # The role and the time would only make two findings of one file.
    inputs = (
        each._replace(role=each.role if each.role == POSSIBLE_INPUT else None, time=None) for each in read
    )
    return {**{each: last.get(each.path, each.digest) != each.digest for each in inputs}, **written}


class _Verifier:
    def __init__(self, root: str) -> None:
        self._bucket = BucketFiles(root) if is_bucket_url(root) else None
        self._on_disk = functools.cache(_compare_on_disk)
        self._in_bucket = functools.cache(_compare_in_bucket)

    def verify(self, run: Run) -> Verification:
        """Returns the state of each file that the run recorded."""
        recorded = _files_to_verify(run)
        if self._bucket:
            findings = self._bucket_findings(run, recorded, self._bucket)
        elif (packed := packed_files(run.folder)) is not None:
            findings = (self._packed_finding(file, packed) for file in recorded)
        else:
            findings = self._local_findings(run, recorded)
        damage = Finding("record", run.folder, "unreadable", "it is damaged, so this list may have gaps")
        unchecked = [f"any other files, since {reason}" for reason in unwatched_reasons(run)]
        if run.earlier:
            unchecked.append(f"the folder's earlier runs ({len(run.earlier)}); give one as RUN@ID")
        return Verification(run.name, (*[damage] * bool(run.warnings), *findings), tuple(unchecked))

    def _compare(self, file: Read, place: str) -> tuple[str, str | None]:
        """Returns the state and note of a recorded file, judged by what is at `place` on disk."""
        return self._on_disk(place, file.digest, file.size, file.members)

    def _packed_finding(self, file: Read, packed: dict[str, str]) -> Finding:
        """Returns the state of a file in an unpacked pack, which may only refer to it."""
        if place := packed.get(file.digest or ""):
            return Finding(file.kind, place, *self._compare(file, place))
        return Finding(file.kind, file.path, "referred", "only referred to: not in this pack")

    def _local_findings(self, run: Run, recorded: dict[Read, bool]) -> Iterator[Finding]:
        """Yields the state of each file on this machine, also where it has moved with the run."""
        files, removed = {each.path: each for each in recorded}, removed_files(run)
        places = local_places(run, files, lambda path, place: self._compare(files[path], place)[0] == "same")
        for file, is_replaced in recorded.items():
            kind, place = file.kind, places.get(file.path, file.path)
            state, note = ("rotated", None) if is_replaced else self._compare(file, place)
            if state in _FAILURES and kind in _OUTPUTS and (file.path, file.digest) in removed:
                state, note = "removed", "by lineage gc"
            elif state in _FAILURES and file.role == POSSIBLE_INPUT:
                state, note = "unknown", f"it is {state}, but the run may not have read it"
            elif state == "unknown":
                note = file.note or note
            elif state == "missing" and kind == "checkpoint" and _has_newer_checkpoint(place, run):
                state, note = "unknown", "the training may have rotated it after its last record"
            elif state == "missing" and file.url:
                note = f"it was {'sent to' if kind in _OUTPUTS else 'staged from'} {file.url}"
            elif place != file.path and not is_replaced:
                note = note or f"it was {'written' if kind in _OUTPUTS else 'read'} as {file.path}"
            yield Finding(kind, place, state, note)

    def _bucket_findings(
        self, run: Run, recorded: dict[Read, bool], bucket: BucketFiles
    ) -> Iterator[Finding]:
        """Yields the state of each file in the bucket. No file of this machine is read."""
        for file, is_replaced in recorded.items():
            kind, output = file.kind, Checkpoint(file.path, file.size, rotated=is_replaced, url=file.url)
            url = bucket.url_of(run, output) if kind in _OUTPUTS else file.url
            if url and kind not in _OUTPUTS and _is_archive_of(url, file.path) and stat_file(url):
                finding = Finding(kind, url, "unknown", "it exists, but the digest is of what it unpacks to")
            elif url:
                finding = Finding(kind, url, *self._in_bucket(url, file.digest, file.size, file.members))
            elif kind not in _OUTPUTS:
                finding = Finding(kind, file.path, "unknown", "it is not in the bucket")
            elif run.status is Status.RUNNING and not file.url:
                finding = Finding(kind, file.path, "unknown", "it has not reached the bucket yet")
            else:
                finding = Finding(kind, file.url or file.path, "missing", "it is not in the bucket")
            if is_replaced and kind in _OUTPUTS and finding.state != "same":
                finding = Finding(kind, file.path, "rotated")
            yield finding


def _compare_on_disk(
    path: str, digest: str | None, size: int | None, members: _Members = ()
) -> tuple[str, str | None]:
    """Returns a state and a note. Beside the files of a model, its folder may hold any others."""
    try:
        actual_size = os.stat(path).st_size
        if members:
            states = {
                name: _compare_on_disk(os.path.join(path, name), each, None)[0] for name, each in members
            }
            faults = [f"{name}: {state}" for name, state in states.items() if state != "same"]
            return ("changed", ", ".join(faults)) if faults else ("same", None)
        if digest:
            return "same" if has_digest(path, digest) else "changed", None
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return "missing", None
    except OSError as error:
        return "unreadable", error.strerror
    if size not in (None, actual_size) and not os.path.isdir(path):
        return "changed", f"it has {actual_size} bytes, and had {size}"
    return "unknown", "it exists, but no digest was recorded"


def _compare_in_bucket(
    url: str, digest: str | None, size: int | None, members: _Members
) -> tuple[str, str | None]:
    """Returns a state and a note. The bytes are downloaded, since a bucket's hashes cannot be trusted."""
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
        return _compare_on_disk(str(copy), digest, None, members)


def _is_archive_of(url: str, path: str) -> bool:
    return bool(_ARCHIVE.search(url)) and not _ARCHIVE.search(path)


def _has_newer_checkpoint(path: str, run: Run) -> bool:
    """Returns whether an unfinished run has saved a checkpoint since its last record."""
    if run.status in _UNFINISHED:
        with contextlib.suppress(OSError, ValueError), os.scandir(os.path.dirname(path)) as entries:
            suffix, recorded = PurePath(path).suffix, run.updated or 0
            return any(each.name.endswith(suffix) and each.stat().st_mtime > recorded for each in entries)
    return False
