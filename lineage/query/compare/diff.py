"""What differs between runs."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.notebook import table_html
from lineage.provenance.snapshot import read_snapshot
from lineage.provenance.snapshot.diff import FileDiff, diff_snapshots
from lineage.query.compare.comparable import Facts, all_same, details_of, facts_of
from lineage.query.compare.inputs import compared_inputs, unseen_notes, with_subsets
from lineage.query.compare.layers import layer_differences
from lineage.query.graph.files import EVALUATION, input_files
from lineage.query.table.display import cell, in_full
from lineage.query.table.fields import FIELDS, Group, Kind, field_of, in_field_order, only_repeats
from lineage.query.table.metrics import lower_is_better
from lineage.query.table.pipelines import match_steps, outline
from lineage.query.table.rows import peak_rates
from lineage.query.table.scanning import load_run
from lineage.run import Run


@dataclass(frozen=True)
class Difference:
    group: Group
    name: str
    change: str
    """`changed` or `unknown`; or since the first run `added`, `removed` or, for a step, `moved`."""
    values: tuple[Any, ...]
    """One for each run, None where it has none. For a whole step, its place in the pipeline, from 1."""


@dataclass(frozen=True)
class CodeDiff:
    """A run's source and config files, compared with the first run's."""

    run: str
    lines: int | None
    """Added and removed together. None if either run has no snapshot that can be read."""
    files: tuple[FileDiff, ...] = ()
    note: str | None = None
    """Why `lines` is not known."""

    @property
    def summary(self) -> str:
        """One line that tells how many lines differ, and in which files."""
        if self.lines is None:
            return f"lines are not compared: {self.note}"
        files = ", ".join(each.name for each in self.files[:3]) + ", ..." * (len(self.files) > 3)
        return (
            f"{self.lines} {'line differs' if self.lines == 1 else 'lines differ'}{files and f' in {files}'}"
        )


@dataclass(frozen=True)
class Diff:
    runs: tuple[str, ...]
    differences: tuple[Difference, ...]
    unknown: tuple[Difference, ...]
    """What cannot be compared because a run did not record it, such as a missing digest."""
    code: tuple[CodeDiff, ...] = ()
    """One for each run after the first."""
    notes: tuple[str, ...] = ()
    """Why there may be more differences than these."""

    def __repr__(self) -> str:
        names = ", ".join(each.name for each in self.differences[:5]) + ", ..." * (len(self.differences) > 5)
        count = f"{len(self.differences)} in all"
        return f"<Diff of {', '.join(self.runs[:5])}: {f'{names} ({count})' if names else 'none'}>"

    def _repr_html_(self) -> str:
        rows = [[each.group.value, title_of(each), *texts_of(each)] for each in self.differences]
        code = [f"{each.run}: {each.summary}" for each in self.code if each.files]
        caption = "; ".join([*code, *self.notes]) or ("" if rows else "No differences.")
        return table_html(["", "", *self.runs], rows, caption)


def diff_runs(runs: Iterable[Run | StrPath], *, everything: bool = False) -> Diff:
    """Compares two or more runs, each a `Run` or what `load_run` takes, and returns what differs.

    `everything` adds times, output paths and hosts. Raises `LineageError` if a run cannot be found.
    """
    given = [runs] if isinstance(runs, (str, os.PathLike)) else list(runs)
    if len(given) < 2:
        raise LineageError("there is nothing to compare: give two runs or more")
    loaded = [run if isinstance(run, Run) else load_run(run) for run in given]
    facts = [facts_of(run) for run in loaded]
    found = [
        *_field_differences(facts),
        *_pipeline_differences("pipeline", facts),
        *_pipeline_differences("valid_pipeline", facts),
    ]
    if not everything:
        found = [each for each in found if not _is_noise(each, facts)]
        found = [each for each in found if not _repeats_another_column(each.name, facts)]
    found += _network_differences(loaded)
    found += _input_differences(loaded)
    found += _detail_differences(loaded, everything)
    found.sort(key=lambda each: list(Group).index(each.group))
    return Diff(
        tuple(run.name for run in loaded),
        tuple(each for each in found if each.change != "unknown"),
        tuple(each for each in found if each.change == "unknown"),
        tuple(_code_diff(loaded[0], run) for run in loaded[1:]),
        unseen_notes((run.name, run.unseen) for run in loaded),
    )


def title_of(difference: Difference) -> str:
    """Returns the difference's name, with the kind of change unless it is `changed`."""
    return difference.name if difference.change == "changed" else f"{difference.name} ({difference.change})"


def texts_of(difference: Difference) -> list[str]:
    """Returns the shortest form in which different values look different: 0.1 and 0.10001, or 8 and "8"."""
    values = difference.values
    if difference.group is Group.PIPELINE and difference.change != "changed":
        return ["-" if place is None else f"step {place}" for place in values]
    exact = [json.dumps(value, ensure_ascii=False) for value in values]
    for form in (cell, in_full):
        texts = ["-" if value is None else form(difference.name, value) or '""' for value in values]
        if len({text.strip() for text in texts}) == len(set(exact)):
            return texts
    return exact


def _column_values(facts: list[Facts], column: str) -> list[Any]:
    return [each.values.get(column) for each in facts]


def _values_of_evaluated_runs(column: str, facts: list[Facts]) -> list[Any]:
    """Returns a column of a named evaluation, for only the runs that have such an evaluation."""
    prefix = f"{column.rpartition('.')[0]}."
    return [each.values.get(column) for each in facts if any(name.startswith(prefix) for name in each.values)]


def _with_gaps(values: Iterable[Any], has_value: Iterable[Any]) -> tuple[Any, ...]:
    """Returns one value for each run, from those of only the runs that have one. The others get None."""
    given = iter(values)
    return tuple(next(given) if each else None for each in has_value)


def _field_differences(facts: list[Facts]) -> Iterator[Difference]:
    """Compares the runs' columns, such as hyperparameters and metrics."""
    values_of = functools.partial(_column_values, facts)
    # Equal paths must not pass for equal data, so a digest that no run has is listed too.
    digests = {
        field.content
        for field in FIELDS
        if field.content and all(field.name in each.values for each in facts)
    }
    for column in in_field_order(digests.union(*(each.values for each in facts))):
        field = field_of(column)
        values = tuple(peak_rates(values_of) if column == "max_learning_rate" else values_of(column))
        if field.name == "evaluations" and all_same(_values_of_evaluated_runs(column, facts)):
            continue  # That a run has no evaluation of this name shows in its metrics.
        known = [value for value, each in zip(values, facts) if field.name in each.complete]
        if not all_same(known):
            yield Difference(field.group, column, "changed", values)
        elif len(known) < len(values):
            yield Difference(field.group, column, "unknown", values)


def _pipeline_differences(name: str, facts: list[Facts]) -> Iterator[Difference]:
    known = [each.pipelines[name] for each in facts if name in each.pipelines]

    def difference(label: str, change: str, values: Iterable[Any]) -> Difference:
        has_pipeline = (name in each.pipelines for each in facts)
        return Difference(Group.PIPELINE, label, change, _with_gaps(values, has_pipeline))

    if not known:
        return
    if len(known) < len(facts):
        yield difference(name, "unknown", map(outline, known))
    for step in match_steps(known):
        label, places = f"{name}.{step.label}", [None if each is None else each + 1 for each in step.places]
        if None in places:
            yield difference(label, "added" if places[0] is None else "removed", places)
        if step.moved:
            yield difference(label, "moved", places)
        params = [None if place is None else steps[place].params for steps, place in zip(known, step.places)]
        present = [each for each in params if each is not None]
        for key in sorted({key for each in present for key in each}):
            if not all_same([each.get(key) for each in present]):
                yield difference(f"{label}.{key}", "changed", ((each or {}).get(key) for each in params))


def _is_noise(difference: Difference, facts: list[Facts]) -> bool:
    """Tells whether it is a difference of times, hosts or outputs, or of paths to the same data."""
    field, name = field_of(difference.name), difference.name
    if field.group is Group.PIPELINE:
        name = f"{field.name}.{name.rpartition('.')[2]}"
    essences = [each.essences.get(name) for each in facts]
    is_noise = field.kind is Kind.NOISE and field.name != "evaluations"
    return is_noise or (essences[0] is not None and all_same(essences))


def _repeats_another_column(column: str, facts: list[Facts]) -> bool:
    """Tells whether the column adds nothing: it equals another, or is a metric's worst or last value."""
    values_of = functools.partial(_column_values, facts)
    family, _, curve = column.partition(".")
    if family not in ("max", "min", "max_epoch", "min_epoch"):
        return only_repeats(column, values_of)
    last = curve.replace("loss.", "losses.", 1) if curve.partition(".")[0] == "loss" else f"metrics.{curve}"
    if not any(last in each.values for each in facts):
        last = last.replace("metrics.eval_", "metrics.", 1)  # A metric that is called `loss`.
    end = family.removesuffix("_epoch")
    if lower_is_better(curve) not in (None, end == "min"):
        return True
    return all(best in (None, value) for best, value in zip(values_of(f"{end}.{curve}"), values_of(last)))


def _network_differences(runs: Sequence[Run]) -> Iterator[Difference]:
    """Compares the layers of the runs' networks."""
    trees = [run.training.layers if run.training else () for run in runs]
    known = [each for each in trees if each]
    if known and not all(trees):
        types = _with_gaps((each[0].type for each in known), trees)
        yield Difference(Group.HYPERPARAMETERS, "layers", "unknown", types)
    for name, texts in layer_differences(known):
        change = "changed" if None not in texts else "added" if texts[0] is None else "removed"
        yield Difference(Group.HYPERPARAMETERS, name, change, _with_gaps(texts, trees))


def _input_differences(runs: Sequence[Run]) -> Iterator[Difference]:
    """Compares the files that the runs read, by name. One that has only moved is no difference."""
    runs = with_subsets([replace(run, inputs=input_files(run)) for run in runs])
    files = list(map(compared_inputs, runs))
    everywhere = set.intersection(*({each.digest for each in own.values()} for own in files)) - {None}
    for name in sorted(set().union(*files)):
        found = [own.get(name) for own in files]
        values = tuple(each and each.digest for each in found)
        if None in found and all(each.digest in everywhere for each in found if each):
            continue
        is_evaluations = any(each and each.role == EVALUATION for each in found)
        # A run that lacks the file did not read it, if its reads were recorded at all.
        known = [
            value
            for value, file, run in zip(values, found, runs)
            if value or not (file or is_evaluations or (run.unseen is None and not run.inputs))
        ]
        if not all_same(known):
            yield Difference(Group.DATA, f"inputs.{name}", "changed", values)
        elif len(known) < len(values) and not (is_evaluations and None in found):
            yield Difference(Group.DATA, f"inputs.{name}", "unknown", values)


def _detail_differences(runs: Sequence[Run], everything: bool) -> Iterator[Difference]:
    """Compares what no column holds: artifacts, earlier attempts, and the code of evaluations."""
    details = [details_of(replace(run, inputs=()), everything=everything) for run in runs]
    for key in dict.fromkeys(key for each in details for key in each):
        values = tuple(each.get(key) for each in details)
        # A key without a value was not recorded, while a run without the key has no such thing.
        known = [value for value, each in zip(values, details) if value is not None or key not in each]
        if not all_same(known) or len(known) < len(values):
            yield Difference(*key, "unknown" if all_same(known) else "changed", values)


def _code_diff(first: Run, other: Run) -> CodeDiff:
    try:
        before, after = (read_snapshot(run) if run.folder else None for run in (first, other))
    except (LineageError, OSError) as error:
        return CodeDiff(other.name, None, note=str(error))
    if before is None or after is None:
        lacking = other if before else first
        return CodeDiff(other.name, None, note=f"{lacking.name} has no snapshot of its code")
    files = diff_snapshots(before, after, (first.name, other.name))
    return CodeDiff(other.name, sum(each.added + each.removed for each in files), files)
