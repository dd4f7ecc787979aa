"""Writing a pack."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from lineage.disk import StrPath, replacing
from lineage.errors import LineageError
from lineage.exporting import model_card
from lineage.exporting.contents import named
from lineage.exporting.cyclonedx import trace_to_writers
from lineage.packing.private import private_things
from lineage.packing.records import copy_records
from lineage.provenance.digests import folder_digest, folder_files
from lineage.provenance.snapshot import read_snapshots
from lineage.query.graph.files import EVALUATION
from lineage.query.graph.relocation import PACK_MANIFEST
from lineage.query.graph.trace import Trace
from lineage.query.table.scanning import default_base
from lineage.report.writing import write_report
from lineage.run import Run
from lineage.storage.urls import is_bucket_url

_RUNS, _CARD, _REPORT, _SUMS = "runs", "README.md", "report.html", "SHA256SUMS"
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Packed:
    """What `pack` wrote."""

    output: str
    file: str
    """Where the packed file or folder lies in the zip."""
    digest: str
    runs: tuple[str, ...]
    """The names of the runs, each after those that it was made from."""
    referred: tuple[str, ...]
    """The files at the top of the chain, such as the raw data. The pack only refers to them."""
    private: Mapping[str, tuple[str, ...]]
    """The private things that it holds, by their kind, such as `hosts`."""


def pack(
    file: StrPath, output: StrPath, base: StrPath | None = None, *, include: Collection[str] = ()
) -> Packed:
    """Write a zip with a file or folder, the records and code of its ancestors, a model card and a report.

    `file` and `base` are as in `trace_checkpoint`, and `include` is for `model_card`. It needs the `report`
    extra. Raises `LineageError` if no run wrote the file, or if `output` exists and is no pack.
    """
    source, target = Path(os.path.abspath(file)), Path(output)
    _refuse_unsafe_output(os.fspath(output), source)
    base = default_base() if base is None else base
    trace = trace_to_writers(file, base)
    is_reserved = source.name in (_RUNS, _CARD, _REPORT, _SUMS, PACK_MANIFEST)
    name = f"model/{source.name}" if is_reserved else source.name
    files = {name: str(source)}
    if source.is_dir():
        files = {f"{name}/{member}": path for member, path, _ in folder_files(str(source))}
    with tempfile.TemporaryDirectory(prefix="lineage-pack-") as scratch:
        top = Path(scratch, target.stem)
        folders = {top / _RUNS / _run_folder_in_pack(trace, run, base): run for run in trace.runs}
        runs = copy_records(folders)
        main = next(folder for folder, run in folders.items() if run is _main_run(trace))
        (top / _CARD).write_text(model_card(main, base=top / _RUNS, include=include), "utf-8")
        write_report(top / _RUNS, top / _REPORT)
        private, kept = private_things(runs, files), _paths_in_snapshots(runs)
        try:
            with replacing(target) as temporary, zipfile.ZipFile(temporary, "x") as archive:
                _fill_zip(archive, top, files, name, trace)
        except OSError as error:
            raise LineageError(f"cannot pack {file} into {output}: {error.strerror}") from error
        except UnicodeEncodeError as error:
            raise LineageError(f"{error.object!r}: a zip cannot hold this name; rename the file") from error
    for label, reasons in trace.unknown.items():
        logging.getLogger("lineage").warning("%s may have more ancestors: %s", label, "; ".join(reasons))
    names = tuple(each.relative_to(top / _RUNS).as_posix() for each in folders)
    referred = tuple(
        each.hub_name or each.url or each.path for each in trace.sources if each.path not in kept
    )
    return Packed(os.fspath(output), f"{top.name}/{name}", trace.digest, names, referred, private)


def _refuse_unsafe_output(output: str, source: Path) -> None:
    if is_bucket_url(output) or Path(output).stem in ("", ".", ".."):
        raise LineageError(f"{output}: give the path of a local file as the output, such as model.zip")
    if Path(output).resolve().is_relative_to(source.resolve()):
        raise LineageError(f"{output} is what would be packed, or lies in it; choose another output")
    if os.path.lexists(output) and not _is_pack(output):
        raise LineageError(f"{output} exists and is no pack; choose another output")


def _is_pack(path: str) -> bool:
    if not (os.path.isfile(path) and zipfile.is_zipfile(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(each.partition("/")[2] == PACK_MANIFEST for each in archive.namelist())


def _run_folder_in_pack(trace: Trace, run: Run, base: StrPath) -> str:
    return named(run, base).name + trace.label(run).removeprefix(run.name)


def _paths_in_snapshots(runs: Iterable[Run]) -> set[str]:
    snapshots = [snapshot for run in runs for snapshot in read_snapshots(run)]
    return {
        os.path.normpath(os.path.join(each.folder, file.name)) for each in snapshots for file in each.files
    }


def _main_run(trace: Trace) -> Run:
    """Return the training that the card is of: for a converted model, that is not the run that wrote it."""
    parents = [each.parent for each in trace.ancestors if each.parent and each.role != EVALUATION]
    runs = [*(each.run for each in trace.writers), *parents]
    return next((run for run in runs if run.training), runs[0])


def _fill_zip(archive: zipfile.ZipFile, top: Path, files: Mapping[str, str], name: str, trace: Trace) -> None:
    """Add the packed files, then all that lies in `top`, and last the digests of both."""
    sums = {member: _add(archive, f"{top.name}/{member}", path) for member, path in files.items()}
    members = ((member.removeprefix(f"{name}/"), digest) for member, digest in sums.items())
    if (sums.get(name) or folder_digest(members)) != trace.digest:
        raise LineageError(
            f"{trace.checkpoint} changed while it was packed; pack it when nothing writes to it"
        )
    held = {digest: member for member, digest in sums.items()} | {trace.digest: name}
    for each in (each for match in trace.writers for each in match.checkpoints if each.members):
        # A model's folder is recorded by its weights and config alone.
        if each.digest and all(
            sums.get(f"{name}/{member}") == digest for member, digest in each.members.items()
        ):
            held[each.digest] = name
    (top / PACK_MANIFEST).write_text(json.dumps({"format": 1, "file": name, "files": held}, indent=2))
    for path in sorted(filter(Path.is_file, top.rglob("*"))):
        member = path.relative_to(top).as_posix()
        sums[member] = _add(archive, f"{top.name}/{member}", str(path), zipfile.ZIP_DEFLATED)
    (top / _SUMS).write_bytes("".join(map(_sha256sum_line, sums, sums.values())).encode())
    _add(archive, f"{top.name}/{_SUMS}", str(top / _SUMS))


def _add(archive: zipfile.ZipFile, name: str, path: str, method: int = zipfile.ZIP_STORED) -> str:
    """Copy a file into the zip, and return the digest of the very bytes that were copied."""
    entry, digest = zipfile.ZipInfo.from_file(path, name, strict_timestamps=False), hashlib.sha256()
    entry.compress_type = method
    with open(path, "rb") as source, archive.open(entry, "w") as target:
        while chunk := source.read(_CHUNK_BYTES):
            digest.update(chunk)
            target.write(chunk)
    return f"sha256:{digest.hexdigest()}"


def _sha256sum_line(name: str, digest: str) -> str:
    """Return a line of SHA256SUMS. `sha256sum` marks one whose name has escapes with a backslash."""
    escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return "\\" * (escaped != name) + f"{digest.removeprefix('sha256:')}  {escaped}\n"
