"""One run on one screen."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence

from lineage.commands.render.curve import curve_lines
from lineage.commands.render.grid import grid_lines, section, shortened, terminal_width, width_of
from lineage.commands.render.output import bold
from lineage.commands.render.record import earlier_section, ending_text, parent_text, status_text
from lineage.commands.render.terminal import inert
from lineage.commands.render.trace import code_text, data_texts
from lineage.errors import LineageError
from lineage.query.graph.checkpoint_metrics import Score, is_score_of, standing_scores
from lineage.query.graph.parents import Link, files_of
from lineage.query.table.display import cell, in_full, local_time
from lineage.query.table.fields import Group, field_of, in_field_order
from lineage.query.table.metrics import curve_of_score, lower_is_better
from lineage.query.table.rows import failure_text, row_of
from lineage.run import Dataset, Evaluation, Run, Training, Values
from lineage.storage.mirror import with_local_files
from lineage.summary.curves import read_series

_PIPE_WIDTH = 120
_LABEL_WIDTH = 16
_LINES_PER_LIST = 3
_MOST_SCORES = 8
# These are told in sentences of their own. Any other field that tables show is listed under its group.
_TOLD = {
    *("status", "metrics", "max", "min", "max_epoch", "min_epoch", "evaluated_epoch", "loss", "attempts"),
    *(
        "network",
        "parameters",
        "trained_parameters",
        "epoch",
        "planned_epochs",
        "seed",
        "seeds",
        "tags",
        "note",
    ),
    *("losses", "train_dataset_size", "valid_dataset_size", "pipeline", "git_branch", "git_dirty"),
}
_logger = logging.getLogger("lineage")


def summary_lines(run: Run, parents: Sequence[Link]) -> Iterator[str]:
    row, training = row_of(run), run.training or Training()
    room = max((terminal_width() or _PIPE_WIDTH) - _LABEL_WIDTH, 20)
    entries = [
        *_ending(run, row),
        ("network", _network(training)),
        ("seeds", _seeds(training)),
        *((label, line) for label, items in _lists(row) for line in _filled(items, room)),
        *_first("data", _data(training.dataset)),
        ("pipeline", row.get("pipeline", "")),
        *_origins(run, parents),
        ("code", code_text(run.code)),
        *_outputs(run, training),
        ("tags", ", ".join(run.tags)),
        *_first("note", (run.note or "").splitlines()),
    ]
    entries = [(label, text) for label, text in entries if text]
    labels = [
        inert(label) if label != before else ""
        for (label, _), (before, _) in zip(entries, [("", ""), *entries])
    ]
    yield bold(inert(run.name))
    rows = [[label, shortened(inert(text), room)] for label, (_, text) in zip(labels, entries)]
    yield from (f"  {line}" for line in grid_lines(rows))
    yield from _scores(run)
    yield from _loss(run, training)
    yield from section("Damage", [[warning] for warning in run.warnings])
    yield from earlier_section(run, _LINES_PER_LIST)
    yield "\n--all prints the rest."


def _first(label: str, texts: Sequence[str]) -> list[tuple[str, str]]:
    more = len(texts) - _LINES_PER_LIST
    shown = [*texts[: _LINES_PER_LIST - 1], f"and {more + 1} more"] if more > 0 else texts
    return [(label, text) for text in shown]


def _ending(run: Run, row: Values) -> Iterator[tuple[str, str]]:
    training = run.training or Training()
    planned = f" of {training.planned_epochs}" if training.planned_epochs else ""
    progress = [
        f"epoch {training.epoch or 0}{planned}" if training.epoch is not None or planned else "",
        f"{training.steps:,} steps" if training.steps else "",
        in_full("duration", row.get("duration")),
    ]
    yield "status", status_text(run)
    yield from _first("failure", list(map(failure_text, run.failures)))
    yield "progress", ", ".join(filter(None, progress))
    yield "started", " on ".join(filter(None, [local_time(run.started), run.host]))
    if run.attempts:
        yield "attempts", f"{len(run.attempts)}: {', '.join(map(ending_text, run.attempts))}"
    failed = [each for each in run.evaluations if each.failure]
    yield from _first(
        "evaluation",
        [
            f"{each.name or 'one'} failed: {failure_text(each.failure)}"
            for each in failed[::-1]
            if each.failure
        ],
    )


def _network(training: Training) -> str:
    count, trained = training.parameters, training.trained_parameters
    facts = [
        training.network or " and ".join(f"{each.name} {each.type}".strip() for each in training.layers),
        count is not None and f"{count:,} parameters",
        trained not in (None, count) and f"{trained:,} trained",
    ]
    return ", ".join(each for each in facts if each)


def _lists(row: Values) -> Iterator[tuple[str, list[str]]]:
    columns = [
        each
        for each in in_field_order(row)
        if field_of(each).in_overviews and field_of(each).name not in _TOLD
    ]
    for group in Group:
        own = [
            each for each in columns if field_of(each).group is group and (each != "synthetic" or row[each])
        ]
        own.sort(key=lambda each: not field_of(each).leads)
        names = [each.partition(".")[2] if field_of(each).bare else each for each in own]
        label = "settings" if group is Group.HYPERPARAMETERS else group.value
        yield label, [f"{name} {cell(column, row[column])}" for name, column in zip(names, own)]


def _filled(items: list[str], room: int) -> list[str]:
    """As many as fit in a few lines."""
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


def _seeds(training: Training) -> str:
    if training.seeds is None:
        return "" if training.seed is None else str(training.seed)
    return ", ".join(f"{name} {seed}" for name, seed in training.seeds.items()) or "none was set"


def _data(dataset: Dataset) -> list[str]:
    first, *rest = data_texts(dataset) or [""]
    rows = "" if dataset.size is None else f"{dataset.size:,} rows"
    return [", ".join(filter(None, [rows, first])), *rest]


def _origins(run: Run, parents: Sequence[Link]) -> Iterator[tuple[str, str]]:
    yield from _first("parent", list(map(parent_text, parents)))
    yield from _first("input", [f"{each.role or 'input'}: {each.url or each.path}" for each in run.inputs])


def _outputs(run: Run, training: Training) -> Iterator[tuple[str, str]]:
    if files := files_of(training):
        count = len(files) + training.checkpoints_dropped
        yield "checkpoint", f"{files[-1].url or files[-1].path}{f' (the last of {count})' * (count > 1)}"
    yield from _first("artifact", list(dict.fromkeys(each.url or each.path for each in run.artifacts)))


def _scores(run: Run) -> Iterator[str]:
    scores, extremes = standing_scores(run), run.extremes

    def best(score: Score) -> str:
        found, lower = extremes.get(curve_of_score(score.name)), lower_is_better(f"metrics.{score.name}")
        if not found or found.min == found.max:
            return ""
        ends = {"lowest": (found.min, found.min_epoch), "highest": (found.max, found.max_epoch)}
        return ", ".join(
            f"{word} {cell('metrics', value)}{f' at epoch {epoch}' * (epoch is not None)}"
            for word, (value, epoch) in ends.items()
            if lower in (None, word == "lowest")
        )

    # Each name gets its turn, so that many scores of one evaluation do not crowd out the test's.
    turns = [
        sum(other.evaluation == score.evaluation for other in scores[:number])
        for number, score in enumerate(scores)
    ]
    shown = sorted(sorted(range(len(scores)), key=turns.__getitem__)[:_MOST_SCORES])
    rows = [
        [
            f"metrics.{each.name}",
            shortened(cell("metrics", each.value), 30),
            _weights(each, run),
            _scored_data(each),
            best(each),
        ]
        for each in map(scores.__getitem__, shown)
    ]
    return section(f"Scores ({len(rows)} of {len(scores)})" if len(rows) < len(scores) else "Scores", rows)


def _weights(score: Score, run: Run) -> str:
    """Networks that were scored together may be saved apart, as a generator and its critic are."""
    training, evaluation = run.training or Training(), run.evaluation_of(score.name) or Evaluation()
    parts = {
        each.weights: each.path for each in training.checkpoints if is_score_of(evaluation, each, training)
    }
    apart = len(parts) > 1 and sum(map(len, parts)) == len(set().union(*parts))
    file = " and ".join(map(os.path.basename, parts.values() if apart else [score.checkpoint or ""]))
    return ", ".join(filter(None, [f"epoch {score.epoch}" if score.epoch is not None else "", file]))


def _scored_data(score: Score) -> str:
    first, *rest = [each.url or each.path for each in score.data] or [""]
    rows = "" if score.data_size is None else f"{score.data_size:,} rows"
    return " of ".join(filter(None, [rows, shortened(first, 40) + f" and {len(rest)} more" * bool(rest)]))


def _loss(run: Run, training: Training) -> Iterator[str]:
    try:
        series = read_series(with_local_files([run])[0])
    except (OSError, LineageError) as error:
        _logger.warning("%s: its curves cannot be read: %s", run.name, error)
        series = {}
    tag = min((each for each in series if each.partition(".")[0] == "loss"), default="loss")
    facts = [] if training.loss is None else [f"{cell('loss', training.loss)} at the last step"]
    facts += [f"{name} {cell('loss', value)}" for name, value in training.losses.items()]
    if (found := training.loss_extremes.get("loss")) and found.min < found.max:
        facts.append(f"lowest {cell('loss', found.min)} at epoch {found.min_epoch}")
    rows = [[", ".join(facts)]] if facts else []
    if tag in series and len(set(series[tag].steps)) > 1:
        rows += [[line] for line in curve_lines(series[tag].steps, series[tag].values)]
    return section(
        "Loss" if tag == "loss" or tag not in series else f"Loss, with the curve of {inert(tag)}", rows
    )
