"""What the page shows of a run once it is opened or compared. `detailsOf` in page/data.js reads it."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

from lineage.query.graph.checkpoint_metrics import checkpoint_scored, exported_from, scores_of
from lineage.query.graph.files import NO_TRAINING, files_of
from lineage.query.table.rows import failure_text
from lineage.report.columns import for_page, time_text
from lineage.report.curves import POINTS_IN_PAGE, pack_curves
from lineage.report.parts import Parts
from lineage.run import Artifact, Attempt, Checkpoint, Evaluation, Run, Training, Values
from lineage.values import flatten, json_safe

_CHECKPOINTS_IN_PAGE = 40_000
_CHECKPOINTS_IN_RUN = 50


@dataclass(frozen=True)
class Details:
    """How the runs of one report are packed."""

    runs_in_page: int
    curve: str | None
    """The name of the curve that belongs to the report's metric."""
    compared_columns: Set[str]

    def pack(self, runs: Sequence[Run], folders: Sequence[str]) -> tuple[dict[str, Any], list[list[str]]]:
        """Returns a batch of runs for the page, and the damage in each run's curve files.

        The batch has a list under each key, with an entry for each run, and the parts that they share.
        `folders` are the local folders that hold the curves.
        """
        parts, points = Parts(), POINTS_IN_PAGE // self.runs_in_page
        entries = [self._pack_run(run, parts) for run in runs]
        curves = [
            pack_curves(run, folder, ("loss", self.curve), points) for run, folder in zip(runs, folders)
        ]
        batch = {
            "curves": [each.metrics for each in curves],
            "resourceCurves": [each.resources for each in curves],
            **{key: [entry[key] for entry in entries] for key in entries[0]},
            "parts": parts.stored,
        }
        return batch, [each.damage for each in curves]

    def _pack_run(self, run: Run, parts: Parts) -> dict[str, Any]:
        training, unnamed = run.training or NO_TRAINING, run.evaluation
        files = files_of(training)
        evaluations = [
            _pack_evaluation(each, training) for each in (unnamed, *run.named_evaluations.values()) if each
        ]
        artifacts = [{**_pack_artifact(each), **_source_checkpoint(each, training)} for each in run.artifacts]
        limit = min(_CHECKPOINTS_IN_RUN, _CHECKPOINTS_IN_PAGE // self.runs_in_page)
        listed = {each["file"] for each in (*evaluations, *artifacts) if "file" in each}
        listed.update(range(len(files))[-limit:])
        pipelines = (training.dataset.pipeline, unnamed and unnamed.dataset.pipeline)
        return {
            "facts": parts.facts(run, self.compared_columns),
            "pipelines": [parts.stage(each) if each else None for each in pipelines],
            "layers": list(map(parts.layer, training.layers)),
            "sources": parts.sources(training.dataset),
            "evaluations": evaluations,
            "checkpoints": [pack_checkpoint(n, files[n], scores_of(run, files[n])) for n in sorted(listed)],
            "checkpointCount": len(files) + training.checkpoints_dropped,
            "inputs": [_pack_artifact(each) for each in run.inputs],
            "artifacts": artifacts,
            "attempts": list(map(_pack_attempt, run.attempts)),
            "resources": _without_none(**json_safe(vars(run.resources), lambda _: None))
            if run.resources
            else {},
            "unseen": run.unseen,
            "earlier": len(run.earlier),
        }


def _without_none(**facts: Any) -> dict[str, Any]:
    return {key: value for key, value in facts.items() if value is not None}


def _pack_evaluation(evaluation: Evaluation, training: Training) -> dict[str, Any]:
    file = checkpoint_scored(evaluation, training)
    path = file.path if file else evaluation.checkpoint
    return _without_none(
        name=evaluation.name,
        data=", ".join([each.url or each.path for each in evaluation.dataset.sources]) or None,
        rows=evaluation.dataset.size,
        epoch=evaluation.epoch,
        checkpoint=posixpath.basename(path) if path else None,
        file=training.checkpoints.index(file) if file else None,
    )


def pack_checkpoint(number: int, file: Checkpoint, metrics: Values) -> tuple[Any, ...]:
    """Returns a checkpoint's row in the page. `number` is its place among the run's checkpoints."""
    pairs = [(name, for_page(value)) for name, value in flatten(metrics).items()]
    return number, posixpath.basename(file.path), file.epoch, file.step, file.size, file.rotated, pairs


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
