"""One run in full, as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from lineage.commands.render.grid import section, tree_lines
from lineage.commands.render.output import bold
from lineage.commands.render.terminal import inert
from lineage.query.display import cell, in_full, local_time
from lineage.query.fields import LEADING, Group, field_of, in_field_order
from lineage.query.rows import row_of
from lineage.run import Checkpoint, Evaluation, Operation, Run, Stage, Status, Training, Values
from lineage.values import as_text, flatten


def run_lines(run: Run) -> Iterator[str]:
    row = row_of(run)
    # A user's None is no value to filter by, but it was recorded.
    row.update({f"user.{key}": "null" for key, value in flatten(run.user).items() if value is None})
    if run.status is Status.SILENT:
        row["status"] += f", last seen {local_time(run.updated)}"
    yield bold(inert(row.pop("run")))
    yield from section("Damage", [[warning] for warning in run.warnings])
    for group in Group:
        if group is Group.PIPELINE:
            yield from _pipelines(run)
        else:
            columns = [column for column in in_field_order(row) if field_of(column).group is group]
            notes = _missing_digests(run) if group is Group.DATA else []
            yield from section(
                group.value.title(), [*([name, in_full(name, row[name])] for name in columns), *notes]
            )
    training = run.training or Training()
    yield from _history("Evaluations", list(map(_evaluation, run.evaluations)), run.evaluations_dropped)
    yield from _history(
        "Checkpoints", list(map(_checkpoint, training.checkpoints)), training.checkpoints_dropped
    )
    yield from section("Earlier trainings in this folder", list(map(_earlier, run.earlier)))
    yield from section("Lineage files", [[name] for name in run.files])


def _pipelines(run: Run) -> Iterator[str]:
    for title, holder in (("Pipeline", run.training), ("Evaluation pipeline", run.evaluation)):
        if holder and holder.dataset.pipeline:
            lines = tree_lines([holder.dataset.pipeline], _stage_lines, lambda stage: stage.children)
            yield from section(f"{title}, from its last stage to its sources", [[line] for line in lines])


def _stage_lines(stage: Stage) -> list[str]:
    inner = [*stage.operations, *filter(None, [stage.sampler])]
    return [_call(stage), *(f"- {_call(operation)}" for operation in inner)]


def _call(step: Stage | Operation) -> str:
    return f"{step.name}({', '.join(f'{key}={as_text(value)}' for key, value in step.params.items())})"


def _missing_digests(run: Run) -> list[list[str]]:
    sources = [source for each in (run.training, run.evaluation) if each for source in each.dataset.sources]
    return [["no digest", f"{source.path}: {source.note}"] for source in sources if source.note]


def _history(title: str, rows: Sequence[Sequence[str]], dropped: int) -> Iterable[str]:
    return section(f"{title} ({dropped} more were not kept)" if dropped else title, rows)


def _progress(entry: Evaluation | Checkpoint) -> str:
    counts = {"epoch": entry.epoch, "step": entry.step}
    return ", ".join(f"{name} {count}" for name, count in counts.items() if count is not None)


def _evaluation(evaluation: Evaluation) -> list[str]:
    weights = evaluation.checkpoint or ""
    if evaluation.other_weights:
        weights = f"not the latest weights{weights and ': '}{weights}"
    return [local_time(evaluation.time), _progress(evaluation), metrics_text(evaluation.metrics), weights]


def _checkpoint(checkpoint: Checkpoint) -> list[str]:
    digest = cell("model_path", checkpoint.digest)
    return [checkpoint.path, _progress(checkpoint), digest, "rotated away" if checkpoint.rotated else ""]


def _earlier(run: Run) -> list[str]:
    row = row_of(run)
    settings = ", ".join(f"{name} {cell(name, row[name])}" for name in LEADING if name in row)
    return [local_time(run.started or run.updated), run.status.value, settings, metrics_text(run.metrics)]


def metrics_text(metrics: Values, most: int = 4) -> str:
    texts = [
        f"{name} {cell('metrics', value)}"
        for name, value in metrics.items()
        if not isinstance(value, (list, dict))
    ]
    return ", ".join(texts[:most] + ["..."] * (len(metrics) > len(texts[:most])))
