"""Copying a run's record, curves, snapshots and console, without secrets and without its neighbours."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from lineage.packing.data_files import without_data_files
from lineage.provenance.snapshot import Snapshot, SnapshotArchive, read_snapshots
from lineage.provenance.snapshot.redacting import secrets_of_files
from lineage.redaction import redact, redact_file, redact_run, secrets_of
from lineage.run import Run
from lineage.storage.mirror import with_local_files
from lineage.summary.annotations import Annotation, encode_annotation, next_annotation_name
from lineage.summary.curves import curve_files
from lineage.summary.encode import encode_run
from lineage.summary.names import console_name, is_record_name, lineage_name, run_id_in, snapshot_name


def copy_records(runs: dict[Path, Run]) -> list[Run]:
    """Write each run into its new folder, and return the runs as written. One's secret is hidden in all."""
    local = with_local_files(runs.values(), is_record_name)
    snapshots = [read_snapshots(run) for run in local]
    files = [file for own in snapshots for snapshot in own for file in snapshot.files]
    secrets = secrets_of_files(files).union(*map(secrets_of, local))
    return [_copy_redacted_run(*each, secrets) for each in zip(runs, local, snapshots)]


def _copy_redacted_run(folder: Path, run: Run, snapshots: list[Snapshot], secrets: Collection[str]) -> Run:
    source, run_id = Path(run.folder), run.id or "0"
    # Another writer's summary may hold samples of the data.
    curves = [name for name in curve_files(run, os.listdir(source)) if run_id_in(name)]
    files = {name: (source / name).read_bytes() for name in curves}
    if run.warnings and run.unseen is not None:  # The copy is whole, and must not pass for complete.
        run = replace(run, unseen=(*run.unseen, "its record was damaged"))
    run, snapshots = without_data_files(run, snapshots)
    run = redact_run(replace(run, earlier=()), secrets)
    record = lineage_name(run.started or run.updated or 0, run_id, run.host)
    files[record] = encode_run(run)
    if run.tags or run.note:
        files[next_annotation_name(())] = encode_annotation(
            Annotation(run.id or record, run.tags, note=run.note)
        )
    if (console := source / console_name(run_id)).exists():
        files[console.name] = redact(console.read_text("utf-8", "replace"), secrets).encode()
    for snapshot in snapshots:
        archive = SnapshotArchive(files.get(snapshot_name(run_id), b""))
        files[snapshot_name(run_id)] = archive.holding(_redact_snapshot(snapshot, secrets))
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return replace(run, name=folder.name, folder=str(folder))


def _redact_snapshot(snapshot: Snapshot, secrets: Collection[str]) -> Snapshot:
    files = []
    for file in snapshot.files:
        text = redact_file(file.name, file.content.decode(errors="surrogateescape"), secrets)
        content = text.encode(errors="surrogateescape")
        files.append(file if content == file.content else replace(file, content=content, redacted=True))
    hidden = redact(dict(snapshot.variables), secrets)
    variables = {
        name: value if hidden.get(name) == value else None for name, value in snapshot.variables.items()
    }
    command = tuple(redact(list(snapshot.command), secrets))
    return replace(snapshot, files=tuple(files), command=command, variables=variables)
