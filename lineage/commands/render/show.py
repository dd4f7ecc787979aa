"""One run on one screen."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Iterator, Sequence

from lineage.commands.render.curve import curve_lines
from lineage.commands.render.grid import PIPE_WIDTH, grid_lines, section, shortened, terminal_width, width_of
from lineage.commands.render.output import bold, inert
from lineage.commands.render.record import (
    checkpoint_text,
    count_text,
    earlier_section,
    ending_text,
    parent_text,
    status_text,
)
from lineage.commands.render.trace import code_text, data_texts
from lineage.query.graph.checkpoint_metrics import Score, is_overwritten, is_score_of, standing_scores
from lineage.query.graph.files import files_of
from lineage.query.graph.parents import Link
from lineage.query.table.display import cell, in_full, local_time, size_text
from lineage.query.table.fields import Group, field_of, in_field_order
from lineage.query.table.health import Health
from lineage.query.table.metrics import curve_of_score, lower_is_better
from lineage.query.table.rows import failure_text, row_of
from lineage.run import Artifact, Dataset, Evaluation, Resources, Run, Status, Training, Values
from lineage.summary.curves import Series

_LABEL_WIDTH = 16
_LINES_PER_LIST = 3
_MOST_METRICS = 8
# Any other field that tables show is listed under its group.
_HAVE_OWN_LINES = {
    *("status", "metrics", "max", "min", "max_epoch", "min_epoch", "evaluated_epoch", "loss", "attempts"),
    *("network", "parameters", "trained_parameters", "epoch", "planned_epochs", "seed", "seeds"),
    *("tags", "note", "parent_hub_name"),
    *("losses", "train_dataset_size", "valid_dataset_size", "pipeline", "git_branch", "git_dirty"),
}


def summary_lines(run: Run, parents: Sequence[Link], health: Health) -> Iterator[str]:
    """Yields what `lineage show` prints."""
    row, training = row_of(run), run.training or Training()
    room = max((terminal_width() or PIPE_WIDTH) - _LABEL_WIDTH, 20)
    entries = [
        ("kind", "step" * run.is_step),
        *_status_entries(run, row),
        ("warning", _divergence_text(health)),
        *_resource_use_entries(run),
        ("command", shlex.join(run.code.launcher or run.code.command) if run.code and run.is_step else ""),
        ("network", _network_text(training)),
        ("seeds", _seeds_text(training)),
        *((label, line) for label, items in _values_by_group(row) for line in _wrap_items(items, room)),
        *_capped_entries("data", _dataset_texts(training.dataset)),
        ("pipeline", row.get("pipeline", "")),
        *_capped_entries("parent", list(map(parent_text, parents))),
        *_file_entries("input", run.inputs, run),
        ("code", code_text(run.code)),
        *_checkpoint_and_artifact_entries(run, training),
        *_capped_entries("not seen", run.unseen or ()),
        ("tags", ", ".join(run.tags)),
        *_capped_entries("note", (run.note or "").splitlines()),
    ]
    entries = [(label, text) for label, text in entries if text]
    labels = [
        inert(label) if label != before else ""
        for (label, _), (before, _) in zip(entries, [("", ""), *entries])
    ]
    yield bold(inert(run.name))
    rows = [[label, shortened(inert(text), room)] for label, (_, text) in zip(labels, entries)]
    yield from (f"  {line}" for line in grid_lines(rows))
    yield from _metrics_section(run)
    yield from _loss_section(training, health)
    if run.status in (Status.KILLED, Status.SILENT):
        yield from section("Memory in GiB", _curve_rows(health.curves.get("system.memory_gib"), "seconds"))
    last_lines = [
        [shortened(inert(line.expandtabs()), room + _LABEL_WIDTH - 2)] for line in health.last_lines
    ]
    yield from section("Last lines (`lineage logs` prints more)", last_lines)
    yield from section("Damage", [[warning] for warning in run.warnings])
    yield from earlier_section(run, _LINES_PER_LIST)
    yield "\n--all prints the rest."


def _capped_entries(label: str, texts: Sequence[str], lines: int = _LINES_PER_LIST) -> list[tuple[str, str]]:
    """Pairs the label with each text. If there are more than `lines`, the last line counts the rest."""
    shown = [*texts[: lines - 1], f"and {len(texts) - lines + 1} more"] if len(texts) > lines else texts
    return [(label, text) for text in shown]


def _status_entries(run: Run, row: Values) -> Iterator[tuple[str, str]]:
    """Yields labelled lines on the run's status, failures, progress and attempts."""
    training = run.training or Training()
    planned = f" of {training.planned_epochs}" if training.planned_epochs else ""
    progress = [
        f"epoch {training.epoch or 0}{planned}" if training.epoch is not None or planned else "",
        f"{training.steps:,} steps" if training.steps else "",
        in_full("duration", row.get("duration")),
    ]
    yield "status", status_text(run)
    yield from _capped_entries("failure", list(map(failure_text, run.failures)))
    yield "duration" if run.is_step else "progress", ", ".join(filter(None, progress))
    yield "started", " on ".join(filter(None, [local_time(run.started), run.host]))
    if run.attempts:
        yield "attempts", f"{len(run.attempts)}: {', '.join(map(ending_text, run.attempts))}"
    failed = [
        f"{each.name or 'one'} failed: {failure_text(each.failure)}"
        for each in reversed(run.evaluations)
        if each.failure
    ]
    yield from _capped_entries("evaluation", failed)


def _network_text(training: Training) -> str:
    count, trained = training.parameters, training.trained_parameters
    facts = [
        training.network or " and ".join(f"inside {each.type}" for each in training.layers),
        count is not None and f"{count:,} parameters",
        trained not in (None, count) and f"{trained:,} trained",
    ]
    return ", ".join(each for each in facts if each)


def _values_by_group(row: Values) -> Iterator[tuple[str, list[str]]]:
    """Yields each heading with the `name value` texts of the columns that have no line of their own."""
    columns = [
        each
        for each in in_field_order(row)
        if field_of(each).in_overviews and field_of(each).name not in _HAVE_OWN_LINES
    ]
    for group in Group:
        own = [
            each for each in columns if field_of(each).group is group and (each != "synthetic" or row[each])
        ]
        own.sort(key=lambda each: not field_of(each).leads)
        names = [each.partition(".")[2] if field_of(each).bare else each for each in own]
        label = "params" if group is Group.HYPERPARAMETERS else group.value
        yield label, [f"{name} {cell(column, row[column])}" for name, column in zip(names, own)]


def _wrap_items(items: list[str], room: int) -> list[str]:
    """Joins as many items as fit in a few lines, and counts the rest."""
    lines: list[str] = []
    for number, item in enumerate(shortened(inert(each), room // 2) for each in items):
        is_last_line = len(lines) >= _LINES_PER_LIST
        if lines and width_of(f"{lines[-1]}, {item}") <= room - len(", and 100 more") * is_last_line:
            lines[-1] += f", {item}"
        elif is_last_line:
            lines[-1] += f", and {len(items) - number} more"
            break
        else:
            lines.append(item)
    return lines


def _seeds_text(training: Training) -> str:
    if training.seeds is None:
        return "" if training.seed is None else str(training.seed)
    return ", ".join(f"{name} {seed}" for name, seed in training.seeds.items()) or "none was set"


def _dataset_texts(dataset: Dataset) -> list[str]:
    first, *rest = data_texts(dataset) or [""]
    rows = "" if dataset.size is None else f"{dataset.size:,} rows"
    return [", ".join(filter(None, [rows, first])), *rest]


def _file_entries(label: str, files: Sequence[Artifact], run: Run) -> list[tuple[str, str]]:
    """Lists input or output files. A step has little else to show, so it gets more lines."""
    texts = [
        f"{each.role + ': ' if each.role else ''}{each.url or each.path}{count_text(each.files or 0)}"
        for each in files
    ]
    return _capped_entries(label, list(dict.fromkeys(texts)), _LINES_PER_LIST * (3 if run.is_step else 1))


def _checkpoint_and_artifact_entries(run: Run, training: Training) -> Iterator[tuple[str, str]]:
    if files := files_of(training):
        count = len(files) + training.checkpoints_dropped
        yield "checkpoint", f"{checkpoint_text(files[-1])}{f' (the last of {count})' * (count > 1)}"
    yield from _file_entries("artifact", run.artifacts, run)


def _metrics_section(run: Run) -> Iterator[str]:
    metrics, extremes = standing_scores(run), run.extremes

    def best(metric: Score) -> str:
        found, lower = extremes.get(curve_of_score(metric.name)), lower_is_better(f"metrics.{metric.name}")
        if not found or found.min == found.max:
            return ""
        ends = {"lowest": (found.min, found.min_epoch), "highest": (found.max, found.max_epoch)}
        return ", ".join(
            f"{word} {cell('metrics', value)}{f' at epoch {epoch}' * (epoch is not None)}"
            for word, (value, epoch) in ends.items()
            if lower in (None, word == "lowest")
        )

    # The evaluations take turns, so that the many metrics of one do not crowd out the test set's.
    turns = [
        sum(other.evaluation == metric.evaluation for other in metrics[:number])
        for number, metric in enumerate(metrics)
    ]
    shown = sorted(sorted(range(len(metrics)), key=turns.__getitem__)[:_MOST_METRICS])
    rows = [
        [
            f"metrics.{each.name}",
            shortened(cell("metrics", each.value), 30),
            _evaluated_weights_text(each, run),
            _evaluation_data_text(each),
            best(each),
        ]
        for each in map(metrics.__getitem__, shown)
    ]
    return section(
        f"Metrics ({len(rows)} of {len(metrics)})" if len(rows) < len(metrics) else "Metrics", rows
    )


def _evaluated_weights_text(metric: Score, run: Run) -> str:
    """Names a metric's epoch and checkpoint, or all its files if networks were saved apart, as in a GAN."""
    training, evaluation = run.training or Training(), run.evaluation_of(metric.name) or Evaluation()
    parts = {
        each.weights: each.path
        for each in training.checkpoints
        if is_score_of(evaluation, each, training) and not is_overwritten(each, run)
    }
    apart = len(parts) > 1 and sum(map(len, parts)) == len(set().union(*parts))
    file = " and ".join(map(os.path.basename, parts.values() if apart else [metric.checkpoint or ""]))
    if not file and evaluation.checkpoint:
        file = "its file was overwritten"
    return ", ".join(filter(None, [f"epoch {metric.epoch}" if metric.epoch is not None else "", file]))


def _evaluation_data_text(metric: Score) -> str:
    first, *rest = [each.url or each.path for each in metric.data] or [""]
    rows = "" if metric.data_size is None else f"{metric.data_size:,} rows"
    return " of ".join(filter(None, [rows, shortened(first, 40) + f" and {len(rest)} more" * bool(rest)]))


def _loss_section(training: Training, health: Health) -> Iterator[str]:
    facts = [] if training.loss is None else [f"{cell('loss', training.loss)} at the last step"]
    facts += [f"{name} {cell('loss', value)}" for name, value in training.losses.items()]
    if (found := training.loss_extremes.get("loss")) and found.min < found.max:
        facts.append(f"lowest {cell('loss', found.min)} at epoch {found.min_epoch}")
    rows = [[", ".join(facts)]] if facts else []
    title = "Loss" if health.loss_name == "loss" else f"Loss, with the curve of {inert(health.loss_name)}"
    return section(title, rows + _curve_rows(health.curves.get(health.loss_name), "steps"))


def _curve_rows(series: Series | None, unit: str) -> list[list[str]]:
    if not series or len(set(series.steps)) < 2:
        return []
    return [[line] for line in curve_lines(series.steps, series.values, unit)]


def _resource_use_entries(run: Run) -> Iterator[tuple[str, str]]:
    used = run.resources or Resources()
    if used.last_memory is not None and run.status not in (Status.COMPLETED, Status.STOPPED):
        limit = f", of a limit of {size_text(used.memory_limit)}" if used.memory_limit else ""
        yield "memory", f"last {size_text(used.last_memory)}{limit}"
    peaks = [
        used.peak_memory and f"memory {size_text(used.peak_memory)}",
        used.peak_cpu is not None and f"CPU {used.peak_cpu:.1f} cores",
        used.peak_device_memory and f"device memory {size_text(used.peak_device_memory)}",
        used.peak_device_use is not None and f"device use {used.peak_device_use:.0f}%",
        used.peak_device_power and f"power {used.peak_device_power:.0f} W",
    ]
    yield "peaks", ", ".join(each for each in peaks if each)


def _divergence_text(health: Health) -> str:
    if (found := health.not_finite) is None:
        return ""
    word = "NaN" if math.isnan(found.value) else "infinite"
    if found.recovered:
        return f"the {found.curve} was {word} at step {found.step}, and recovered"
    return f"the {found.curve} turned {word} by step {found.step}"
