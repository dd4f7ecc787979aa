"""What the page shows of a run once it is opened or compared. `detailsOf` in page/data.js reads it."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from lineage.query.compare.selection import Selection, rows_of
from lineage.query.graph.checkpoint_metrics import (
    checkpoint_path,
    checkpoint_scored,
    exported_from,
    is_overwritten,
    scores_of,
)
from lineage.query.graph.files import NO_TRAINING, files_of
from lineage.query.table.rows import failure_text, row_of
from lineage.redaction import redact_run
from lineage.report.columns import for_page, time_text
from lineage.report.curves import POINTS_IN_PAGE, pack_curves
from lineage.report.parts import Parts
from lineage.run import Artifact, Attempt, Checkpoint, Evaluation, Run, Training
from lineage.values import flatten, json_safe

_CHECKPOINTS_IN_PAGE = 40_000
_CHECKPOINTS_IN_RUN = 50


class Batch(NamedTuple):
    """The details of some runs as JSON. Its dicts are keyed by the runs' rows in the report."""

    text: str
    warnings: dict[int, list[str]]
    redacted_rows: dict[int, dict[str, Any]]


def pack_batch(
    selection: Selection, curve: str | None, compared: Set[str], folders: Sequence[str] | None, rows: range
) -> Batch:
    """Reads, redacts and packs the runs in these rows. A run deleted meanwhile keeps only its name.

    The JSON has a list under each key, with an entry for each run, and the parts that they share.
    `curve` belongs to the report's metric, and `folders` hold the curves of runs in a bucket.
    """
    some, points = rows_of(selection, rows), POINTS_IN_PAGE // len(selection)
    found = {run.name: run for run in some.runs()}
    runs, redacted_rows = [], {}
    for row, name in zip(rows, some.names):
        stored = found.get(name)
        runs.append(run := redact_run(stored) if stored else Run(name=name))
        if not stored or (run, run.tags, run.note) != (stored, stored.tags, stored.note):
            redacted_rows[row] = row_of(run)
    # One pass for each kind of work is quicker than one for all.
    parts, entries, warnings = Parts(), [], {}
    details = [_pack_run(run, parts, compared, len(selection)) for run in runs]
    for row, run, packed in zip(rows, runs, details):
        curves, damage = pack_curves(run, folders[row] if folders else run.folder, ("loss", curve), points)
        entries.append({**curves, **packed})
        if run.warnings or damage:
            warnings[row] = [*run.warnings, *damage]
    lists = {key: [entry[key] for entry in entries] for key in entries[0]}
    return Batch(compact_json({**lists, "parts": parts.stored}), warnings, redacted_rows)


def compact_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False, check_circular=False)


def _pack_run(run: Run, parts: Parts, compared: Set[str], runs_in_page: int) -> dict[str, Any]:
    training, unnamed = run.training or NO_TRAINING, run.evaluation
    files = files_of(training)
    evaluations = [_pack_evaluation(each, run) for each in (unnamed, *run.named_evaluations.values()) if each]
    artifacts = [{**_pack_artifact(each), **_source_checkpoint(each, training)} for each in run.artifacts]
    limit = min(_CHECKPOINTS_IN_RUN, _CHECKPOINTS_IN_PAGE // runs_in_page)
    listed = {each["file"] for each in (*evaluations, *artifacts) if "file" in each}
    listed.update(range(len(files))[-limit:])
    pipelines = (training.dataset.pipeline, unnamed and unnamed.dataset.pipeline)
    return {
        "facts": parts.facts(run, compared),
        "pipelines": [parts.stage(each) if each else None for each in pipelines],
        "layers": list(map(parts.layer, training.layers)),
        "sources": parts.sources(training.dataset),
        "evaluations": evaluations,
        "checkpoints": [pack_checkpoint(n, files[n], run) for n in sorted(listed)],
        "checkpointCount": len(files) + training.checkpoints_dropped,
        "inputs": [_pack_artifact(each) for each in run.inputs],
        "artifacts": artifacts,
        "attempts": list(map(_pack_attempt, run.attempts)),
        "resources": _without_none(**json_safe(run.resources or {}, lambda _: None)),
        "unseen": run.unseen,
        "earlier": len(run.earlier),
    }


def _without_none(**facts: Any) -> dict[str, Any]:
    return {key: value for key, value in facts.items() if value is not None}


def _pack_evaluation(evaluation: Evaluation, run: Run) -> dict[str, Any]:
    training = run.training or NO_TRAINING
    file, path = checkpoint_scored(evaluation, training), checkpoint_path(evaluation, run)
    return _without_none(
        name=evaluation.name,
        data=", ".join([each.url or each.path for each in evaluation.dataset.sources]) or None,
        rows=evaluation.dataset.size,
        epoch=evaluation.epoch,
        checkpoint=posixpath.basename(path) if path else None,
        file=training.checkpoints.index(file) if file else None,
    )


def pack_checkpoint(number: int, file: Checkpoint, run: Run) -> tuple[Any, ...]:
    """Returns a checkpoint's row in the page. `number` is its place among the run's checkpoints."""
    pairs = [(name, for_page(value)) for name, value in flatten(scores_of(run, file)).items()]
    fate = (
        "overwritten" if (pairs or file.rotated) and is_overwritten(file, run) else "deleted" * file.rotated
    )
    return number, posixpath.basename(file.path), file.epoch, file.step, file.size, fate, pairs


def _source_checkpoint(output: Artifact, training: Training) -> dict[str, Any]:
    """Returns under `file` the number of the checkpoint that it is a copy or an export of, if known."""
    files = files_of(training)
    fitting = [each for each in files if each.digest and each.digest == output.digest]
    fitting = fitting or exported_from(output, training)
    if len({each.weights for each in fitting}) == 1:
        return {"file": files.index(max(reversed(fitting), key=lambda each: not each.rotated))}
    return {}


def _pack_artifact(artifact: Artifact) -> dict[str, Any]:
    return _without_none(
        path=artifact.url or artifact.path,
        role=artifact.role,
        size=artifact.size,
        digest=artifact.digest,
        note=artifact.note,
        files=artifact.files,
    )


def _pack_attempt(attempt: Attempt) -> dict[str, Any]:
    code = attempt.code
    return _without_none(
        status=attempt.status.value,
        started=time_text(attempt.started),
        updated=time_text(attempt.updated),
        host=attempt.host,
        job=attempt.job_id,
        resumedFrom=attempt.resumed_from and posixpath.basename(attempt.resumed_from),
        epoch=attempt.epoch,
        steps=attempt.steps,
        code=code and code.commit and code.commit[:10] + (", with changes" if code.dirty else ""),
        failure="; ".join(map(failure_text, attempt.failures)) or None,
    )
