"""All that is known of one run, as text and as JSON. The keys of the JSON are public, and stay."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from lineage.commands.render.grid import section, tree_lines
from lineage.commands.render.output import bold, inert
from lineage.commands.render.trace import code_text, data_texts, link_document
from lineage.query.compare.inputs import INPUT_COLUMNS
from lineage.query.compare.layers import layer_text
from lineage.query.graph.checkpoint_metrics import checkpoint_path, is_overwritten, scores_of, standing_scores
from lineage.query.graph.parents import Link
from lineage.query.table.display import cell, in_full, local_time, scores_text
from lineage.query.table.fields import LEADING, LISTED_KEYS, Group, field_of, in_field_order
from lineage.query.table.health import Health
from lineage.query.table.rows import failure_text, row_of
from lineage.run import (
    Artifact,
    Attempt,
    Checkpoint,
    Evaluation,
    Layer,
    Operation,
    Run,
    Stage,
    Status,
    Training,
)
from lineage.values import as_text, flatten

_LISTS_OF_FILES = {
    "unseen",
    *INPUT_COLUMNS,
    *(name.replace("inputs", "input_paths", 1) for name in INPUT_COLUMNS),
}


def record_document(run: Run, parents: Sequence[Link], health: Health) -> dict[str, Any]:
    """Returns the JSON of `lineage show`."""
    return {
        **run_document(run),
        "scores": standing_scores(run),
        "extremes": run.extremes,
        "not_finite": health.not_finite,
        "last_lines": health.last_lines,
        "parents": list(map(link_document, parents)),
    }


def run_document(run: Run) -> dict[str, Any]:
    """Returns a run for JSON: the keys that `ls` lists, and then the whole record."""
    row = {**row_of(run), "metrics": run.metrics, "user": run.user}
    record = {
        each.name: getattr(run, each.name) for each in fields(run) if each.name not in ("name", "process")
    }
    record["evaluations"] = [
        replace(each, checkpoint=checkpoint_path(each, run)) if each.checkpoint else each
        for each in run.evaluations
    ]
    listed = {key: row.get(key) for key in (*LISTED_KEYS, "kind", "device_hours", "peak_memory")}
    return {**listed, **dict(sorted(record.items())), "earlier": list(map(run_document, run.earlier))}


def record_lines(run: Run, parents: Sequence[Link]) -> Iterator[str]:
    """Yields what `lineage show --all` prints."""
    row = row_of(run)
    # A user's None is no value to filter by, but it was recorded.
    row.update({f"user.{key}": "null" for key, value in flatten(run.user).items() if value is None})
    # These have sections of their own, which name the files.
    row = {name: value for name, value in row.items() if name not in _LISTS_OF_FILES}
    for name, evaluation in run.named_evaluations.items():
        if not checkpoint_path(evaluation, run):
            row.pop(f"evaluations.{name}.checkpoint", None)
    row["status"] = status_text(run)
    yield bold(inert(row.pop("run")))
    yield from section("Damage", [[warning] for warning in run.warnings])
    for group in Group:
        if group is Group.PIPELINE:
            yield from _pipeline_sections(run)
        else:
            columns = [column for column in in_field_order(row) if field_of(column).group is group]
            notes = _missing_digest_rows(run) if group is Group.DATA else []
            yield from section(
                group.value.title(), [*([name, in_full(name, row[name])] for name in columns), *notes]
            )
    training = run.training or Training()
    layers = tree_lines(training.layers, _layer_lines, lambda layer: layer.children)
    yield from section("Layers", [[line] for line in layers])
    yield from section("Parents", [[parent_text(link)] for link in parents])
    yield from section("Inputs", list(map(_artifact_row, run.inputs)))
    yield from section("Not seen", [[reason] for reason in run.unseen or ()])
    used = vars(run.resources) if run.resources else {}
    yield from section(
        "Resources", [[name, as_text(value)] for name, value in used.items() if value is not None]
    )
    yield from section("Attempts", list(map(_attempt_row, run.attempts)))
    yield from _capped_section(
        "Evaluations", [_evaluation_row(each, run) for each in run.evaluations], run.evaluations_dropped
    )
    checkpoints = [row for each in training.checkpoints for row in _checkpoint_rows(each, run)]
    yield from _capped_section("Checkpoints", checkpoints, training.checkpoints_dropped)
    yield from section("Artifacts", list(map(_artifact_row, run.artifacts)))
    yield from earlier_section(run, len(run.earlier))
    yield from section("Lineage files", [[name] for name in run.files])


def status_text(run: Run) -> str:
    """Formats the status, with the time of the last update if the run may still be alive."""
    is_open = run.status in (Status.SILENT, Status.RUNNING) and run.updated
    return f"{run.status}, last seen {local_time(run.updated)}" if is_open else run.status.value


def ending_text(attempt: Attempt) -> str:
    """Tells how an attempt ended: `failed after epoch 3`."""
    return attempt.status.value if attempt.epoch is None else f"{attempt.status} after epoch {attempt.epoch}"


def checkpoint_text(checkpoint: Checkpoint) -> str:
    """Tells where a checkpoint is, with its name on the hub if it has one."""
    place = f"{checkpoint.url or checkpoint.path}{count_text(len(checkpoint.members))}"
    if not checkpoint.hub_name:
        return place
    revision = f" at revision {checkpoint.revision[:12]}" if checkpoint.revision else ""
    return f"{checkpoint.hub_name}{revision}, in {place}"


def count_text(files: int) -> str:
    """Returns what follows a folder's path, or nothing for a file."""
    return f", a folder of {files:,} file{'s' * (files > 1)}" if files else ""


def parent_text(link: Link) -> str:
    """Names a parent run and its checkpoints, with the evidence for the link."""
    name = f"{link.parent.name}: " if link.parent else ""
    if link.parent and link.parent.folder == link.child.folder:
        name = f"the earlier training {link.parent.id or 'here'}: "
    files = " or ".join(dict.fromkeys(map(checkpoint_text, link.checkpoints))) or "its final weights"
    return f"{'' if link.certain else 'possibly '}{name}{files} ({link.evidence})"


def earlier_section(run: Run, most: int) -> Iterator[str]:
    """Yields a section on the last `most` earlier runs in the folder."""
    rows = list(map(_earlier_run_row, run.earlier[len(run.earlier) - min(most, len(run.earlier)) :]))
    count = f" (the last {len(rows)} of {len(run.earlier)})" if len(rows) < len(run.earlier) else ""
    return section(f"Earlier trainings in this folder{count}", rows)


def _layer_lines(layer: Layer) -> list[str]:
    text = f"{layer.name}: {layer_text(layer)}" if layer.name else layer_text(layer)
    return [text if layer.repeats == 1 else f"{text}, {layer.repeats} times"]


def _pipeline_sections(run: Run) -> Iterator[str]:
    for title, holder in (("Pipeline", run.training), ("Evaluation pipeline", run.evaluation)):
        if holder and holder.dataset.pipeline:
            lines = tree_lines([holder.dataset.pipeline], _pipeline_stage_lines, lambda stage: stage.children)
            yield from section(f"{title}, from its last stage to its sources", [[line] for line in lines])


def _pipeline_stage_lines(stage: Stage) -> list[str]:
    inner = [*stage.operations, *filter(None, [stage.sampler])]
    return [_call_text(stage), *(f"- {_call_text(operation)}" for operation in inner)]


def _call_text(step: Stage | Operation) -> str:
    """Formats a pipeline's stage or operation as a call: `Resize(size=32)`."""
    return f"{step.name}({', '.join(f'{key}={as_text(value)}' for key, value in step.params.items())})"


def _missing_digest_rows(run: Run) -> list[list[str]]:
    sources = [source for each in (run.training, run.evaluation) if each for source in each.dataset.sources]
    return [["no digest", f"{source.path}: {source.note}"] for source in sources if source.note]


def _capped_section(title: str, rows: Sequence[Sequence[str]], dropped: int) -> Iterable[str]:
    """Returns a section whose title tells how many entries the record dropped."""
    return section(f"{title} ({dropped} more were not kept)" if dropped else title, rows)


def _epoch_and_step_text(entry: Evaluation | Checkpoint) -> str:
    counts = {"epoch": entry.epoch, "step": entry.step}
    return ", ".join(f"{name} {count}" for name, count in counts.items() if count is not None)


def _evaluation_row(evaluation: Evaluation, run: Run) -> list[str]:
    weights = checkpoint_path(evaluation, run) or ""
    if evaluation.other_weights:
        weights = f"not the latest weights{weights and ': '}{weights}"
    outcome = (
        f"failed: {failure_text(evaluation.failure)}"
        if evaluation.failure
        else scores_text(evaluation.metrics)
    )
    data, code = ", ".join(data_texts(evaluation.dataset)), code_text(evaluation.code)
    return [
        local_time(evaluation.time),
        evaluation.name or "",
        _epoch_and_step_text(evaluation),
        outcome,
        weights,
        data,
        code,
    ]


def _checkpoint_rows(checkpoint: Checkpoint, run: Run) -> Iterator[list[str]]:
    digest, metrics = cell("files", checkpoint.digest), scores_text(scores_of(run, checkpoint))
    fate = "overwritten" if is_overwritten(checkpoint, run) else "rotated away" * checkpoint.rotated
    yield [checkpoint.path, _epoch_and_step_text(checkpoint), digest, metrics, fate, checkpoint.url or ""]
    for name, member in checkpoint.members.items():
        yield [f"  {name}", "", cell("files", member), "", "", ""]


def _artifact_row(artifact: Artifact) -> list[str]:
    digest = cell("files", artifact.digest) or artifact.note or "no digest"
    path = artifact.path + count_text(artifact.files or 0)
    return [artifact.role or "", path, cell("model_size", artifact.size), digest, artifact.url or ""]


def _attempt_row(attempt: Attempt) -> list[str]:
    start = f"from {attempt.resumed_from}" if attempt.resumed_from else ""
    failures = "; ".join(map(failure_text, attempt.failures))
    return [
        local_time(attempt.started),
        attempt.host or "",
        ending_text(attempt),
        code_text(attempt.code),
        start,
        failures,
    ]


def _earlier_run_row(run: Run) -> list[str]:
    row = row_of(run)
    hyperparameters = ", ".join(f"{name} {cell(name, row[name])}" for name in LEADING if name in row)
    return [
        run.id or "",
        local_time(run.started or run.updated),
        run.status.value,
        hyperparameters,
        scores_text(run.metrics),
    ]
