"""Runs as OpenLineage's run events."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timezone
from typing import Any

from lineage.disk import StrPath
from lineage.exporting.contents import named
from lineage.exporting.files import PublicFile, inputs_of, linked_files, public_file
from lineage.exporting.publishing import Publisher
from lineage.query.compare.selection import select_runs
from lineage.query.graph.files import unknown_reads, written_by
from lineage.query.graph.parents import Family
from lineage.query.table.scanning import read_runs
from lineage.redaction import is_credential_file
from lineage.run import Run, Status
from lineage.summary.annotations import key_of
from lineage.values import json_safe

_PRODUCER = "pkg:generic/mindlineage"
_SPEC = "https://openlineage.io/spec"
_CORE = f"{_SPEC}/2-0-2/OpenLineage.json#/$defs"
_FACET_VERSIONS = {
    "DatasetVersionDatasetFacet": "1-0-1",
    "ErrorMessageRunFacet": "1-0-1",
    "JobTypeJobFacet": "2-0-4",
    "ProcessingEngineRunFacet": "1-1-1",
}
_LAST_EVENTS = {
    **dict.fromkeys((Status.COMPLETED, Status.STOPPED), "COMPLETE"),
    **dict.fromkeys((Status.INTERRUPTED, Status.KILLED), "ABORT"),
    Status.FAILED: "FAIL",
    Status.RUNNING: "RUNNING",
}
_LAST_SECOND = 1e11


def openlineage_events(
    base: StrPath,
    *,
    where: str | None = None,
    earlier: bool = False,
    namespace: str = "mindlineage",
    include: Collection[str] = (),
) -> list[dict[str, Any]]:
    """Return OpenLineage's events for the runs, oldest first: a `START` for each, and one for its status.

    `base`, `where` and `earlier` are as in `select_runs`, and `include` is as in `model_card`. Jobs and
    datasets are in `namespace`. Raises `LineageError` if the runs cannot be read.
    """
    chosen = {key_of(run) for run in select_runs(base, where, earlier=earlier).runs()}
    latest = read_runs(base)
    runs = {key_of(each): each for run in latest for each in (*run.earlier, run)}
    family, public = Family(latest), Publisher(runs.values(), include)
    events = [
        event
        for key, run in runs.items()
        if key in chosen
        for event in _start_and_last_event(run, named(run, base).name, family, public, namespace)
    ]
    public.finish()
    return sorted(map(json_safe, events), key=lambda event: event["eventTime"])


def _start_and_last_event(
    run: Run, name: str, family: Family, public: Publisher, namespace: str
) -> Iterator[dict[str, Any]]:
    times = [each for each in (run.started, run.updated) if each and 0 < each < _LAST_SECOND]
    if not times:
        logging.getLogger("lineage").warning("%s is left out: an event needs a time, and it has none", name)
        return
    code = run.code
    program = code and (code.script or next(iter(code.command), None))
    job_type = _facet(
        "JobTypeJobFacet", processingType="BATCH", integration="MINDLINEAGE", jobType=run.kind.upper()
    )
    outputs = [public_file(each, public) for each in written_by(run) if not is_credential_file(each.path)]
    outputs += [each for link in family.children(run) for each in linked_files(link, public)]
    start: dict[str, Any] = {
        "eventType": "START",
        "eventTime": _iso_time(min(times)),
        "producer": _PRODUCER,
        "schemaURL": f"{_CORE}/RunEvent",
        "run": {"runId": str(uuid.uuid5(uuid.NAMESPACE_URL, f"mindlineage:{key_of(run)}"))},
        "job": {
            "namespace": namespace,
            "name": public.file_name(program or name),
            "facets": {"jobType": job_type},
        },
    }
    yield start
    yield start | {
        "eventType": _LAST_EVENTS.get(run.status, "OTHER"),
        "eventTime": _iso_time(max(times)),
        "run": {**start["run"], "facets": dict(_run_facets(run, name, public))},
        "inputs": _datasets((each.file for each in inputs_of(run, family.parents(run), public)), namespace),
        "outputs": _datasets(outputs, namespace),
    }


def _run_facets(run: Run, name: str, public: Publisher) -> Iterator[tuple[str, dict[str, Any]]]:
    facts = {
        "name": public.text(name),
        "status": run.status.value,
        "synthetic": run.synthetic,
        "command": public.command(run),
        "commit": run.code and run.code.commit,
        "hyperparameters": public.params(run),
        "metrics": {public.text(metric): value for metric, value in public.metrics(run).items()},
        "inputsComplete": not unknown_reads(run),
    }
    yield "mindlineage_run", {"_producer": _PRODUCER, "_schemaURL": f"{_CORE}/RunFacet", **facts}
    if run.training and run.environment and (version := run.environment.mindspore):
        yield "processing_engine", _facet("ProcessingEngineRunFacet", name="MindSpore", version=version)
    if run.failures:  # Only the type: a message may hold anything.
        kind = public.text(run.failures[0].type)
        yield "errorMessage", _facet("ErrorMessageRunFacet", message=kind, programmingLanguage="python")


def _datasets(files: Iterable[PublicFile], namespace: str) -> list[dict[str, Any]]:
    """Return the files as OpenLineage's datasets, each with its digest as the version."""
    datasets: dict[str, dict[str, Any]] = {}
    for _, key, digest in files:
        datasets[key] = {"namespace": namespace, "name": key}
        if digest:
            datasets[key]["facets"] = {"version": _facet("DatasetVersionDatasetFacet", datasetVersion=digest)}
    return list(datasets.values())


def _facet(kind: str, /, **fields: Any) -> dict[str, Any]:
    schema = f"{_SPEC}/facets/{_FACET_VERSIONS[kind]}/{kind}.json#/$defs/{kind}"
    return {"_producer": _PRODUCER, "_schemaURL": schema, **fields}


def _iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")
