"""Runs in groups, over their seeds or by some columns, with the mean and spread of their results."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.notebook import MAX_ROWS
from lineage.query.compare.comparable import all_same, is_output
from lineage.query.compare.inputs import unseen_notes
from lineage.query.compare.overview import by_interest
from lineage.query.compare.seed_inputs import split_by_inputs
from lineage.query.compare.seeds import finished, is_seed, seed_groups, tells_apart
from lineage.query.compare.selection import (
    Selection,
    columns_in,
    filled_columns,
    rows_of,
    select_runs,
    sort_keys,
    warn_if_unfair,
    without_steps,
)
from lineage.query.compare.statistics import spread_of, too_close, total_of
from lineage.query.table.columns import hashable, ordered, split_list
from lineage.query.table.display import MAX_NOTEBOOK_COLUMNS, columns_html, table_cell
from lineage.query.table.fields import (
    LEADING,
    LISTED_KEYS,
    Group,
    Kind,
    Shown,
    field_of,
    is_setting,
    only_repeats,
)
from lineage.query.table.metrics import is_finite, is_metric, is_number, lower_is_better, metrics_in
from lineage.query.table.scanning import collector_paused
from lineage.run import Run, Training
from lineage.values import listed

FLAGS = ("failed", "diverged", "unfinished")
_MOST_COMPARED = 20
# These may hold the seed, and so differ within a group. The shortest that tells the groups apart is shown.
_LONG_COLUMNS = {"parent_run": 0, "parent": 1, "command": 2, "parent_digest": 3}
_FAILED_OR_ENDED_WELL = ("failed", "completed", "stopped", "unknown")


class Groups:
    """Groups of runs, in order. `rows()` has what `lineage ls --across-seeds --format json` prints."""

    def __init__(
        self,
        selection: Selection,
        members: list[list[int]],
        by: Sequence[str],
        order: Sequence[tuple[str, bool]] = (),
    ) -> None:
        self._selection, self._members = selection, members
        self.by, self.order = tuple(by), tuple(order)
        """The columns to group by (none across seeds), and those to sort by, as in a Selection."""
        self.total = selection.total
        self.notes: tuple[str, ...] = ()
        """What to know before trusting the order, such as that the best two are too close to tell apart."""
        self._too_close: list[list[int]] = []
        self._compared_with: Groups | None = None
        self._means: dict[str, list[float | None]] = {}
        self._columns = columns_in(selection, itertools.chain.from_iterable(members))

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        how = f"by {', '.join(self.by)}" if self.by else "across seeds"
        return f"<{len(self)} groups of {sum(map(len, self._members))} runs, {how}>"

    def _repr_html_(self) -> str:
        first = self._subset(range(min(len(self), MAX_ROWS)))
        columns = itertools.islice(table_of(first, named=True), MAX_NOTEBOOK_COLUMNS)
        shown = sorted(columns, key=lambda column: place_of(first, column[0]))
        caption = repr(self)[1:-1] + (f"; the first {MAX_ROWS} are shown" if len(self) > MAX_ROWS else "")
        return columns_html(shown if self else (), ". ".join([caption, *self.notes]))

    def rows(self, columns: str | Iterable[str] | None = None) -> list[dict[str, Any]]:
        """Returns what each group's runs share, its `count`, `runs`, and `mean`, `std` and `n` by column."""
        if not self:
            return []
        if columns is None:
            usual = [] if self.by else filter(is_setting, LISTED_KEYS[:-2])
            results = filter(self._is_result, self._columns)
            names = [*usual, *self._differing_columns(), *results, *self._summed_columns()]
        else:
            names = self._expand_columns(split_list(columns) if isinstance(columns, str) else list(columns))
        values = dict(self._aggregate_columns(names))
        measured = [name for name in values if self._is_aggregated(name)]
        rows = []
        for number, (runs, flags) in enumerate(zip(self._values_per_group("run"), self._flagged_runs())):
            spreads = {name: values[name][number] for name in measured}
            means = {name: each for name, each in spreads.items() if not field_of(name).summed}
            row = {name: each[number] for name, each in values.items() if name not in spreads}
            row["count"] = len(runs)
            row.update({name: each and each.mean for name, each in spreads.items() if name not in means})
            row.update(_count_flags(flags))
            row["mean"] = {name: each and each.mean for name, each in means.items()}
            row["std"] = {name: each and each.std for name, each in means.items()}
            row["n"] = {name: each.n if each else 0 for name, each in spreads.items()}
            row["too_close"] = any(self._members[number] is each for each in self._too_close)
            rows.append({**row, "runs": runs, "flagged": flags})
        return rows

    def to_pandas(self, columns: str | Iterable[str] | None = None) -> Any:
        """Returns a row for each group, with columns such as `mean.loss`. Needs the `pandas` extra."""
        from lineage.query.table.frames import data_frame

        return data_frame(flat_columns(self, columns))

    def _subset(self, numbers: Iterable[int]) -> Groups:
        """Returns the groups with these numbers, in that order."""
        return Groups(self._selection, _values_at(self._members, numbers), self.by, self.order)

    def _expand_columns(self, asked: Sequence[str]) -> list[str]:
        """Returns the columns that the typed names stand for, such as all of `metrics.*`."""
        return filled_columns(rows_of(self._selection, itertools.chain.from_iterable(self._members)), asked)

    def _summed_columns(self) -> list[str]:
        """Returns the columns of which a group has a total, such as `device_hours`."""
        return [name for name in self._columns if field_of(name).summed and self._is_aggregated(name)]

    def _values_per_group(self, name: str) -> list[list[Any]]:
        values, ends = self._columns[name], list(itertools.accumulate(map(len, self._members)))
        return [list(values[start:end]) for start, end in zip([0, *ends], ends)]

    def _is_result(self, name: str) -> bool:
        """Tells whether the column is a metric, a loss or a best epoch that is averaged."""
        is_result = is_metric(name) or name.startswith(("losses.", "max_epoch.", "min_epoch."))
        return is_result and self._is_aggregated(name)

    def _is_aggregated(self, name: str) -> bool:
        """Tells whether a group has a mean or a total in this column, and not one shared value."""
        field = field_of(name)
        if name in self.by or field.shown is Shown.TIME or (field.kind is Kind.SETTING and not self.by):
            return False
        return any(map(is_number, self._columns[name]))

    def _aggregate_columns(self, names: Iterable[str]) -> Iterator[tuple[str, list[Any]]]:
        """Yields the columns to group and sort by, and then the named ones, each once and aggregated."""
        seen = {"run", "count"}
        for name in itertools.chain(self.by, (name for name, _ in self.order), names):
            if name not in seen:
                seen.add(name)
                yield name, self._aggregate(name)

    def _aggregate(self, name: str) -> list[Any]:
        """Returns for each group a Spread, or the value that its runs share, or their distinct values."""
        if name == "count":
            return list(map(len, self._members))
        if self._is_aggregated(name):
            return list(map(total_of if field_of(name).summed else spread_of, self._values_per_group(name)))
        groups = self._values_per_group(name)
        if not self.by and tells_apart(name):
            # Unfinished runs lack some values, and have not reached their planned epochs.
            done = iter(finished(self._columns))
            groups = [[value for value in group if next(done)] or group for group in groups]
        return [
            group[0] if all_same(group) else list(dict(zip(hashable(group), group)).values())
            for group in groups
        ]

    def _differing_columns(self, shown: Sequence[str] = ()) -> Iterator[str]:
        """Yields the hyperparameters in which the groups differ, then other columns that tell them apart.

        If columns are `shown` on request, one with the same values as an earlier one is left out.
        """
        if self._compared_with:
            yield from self._compared_with._differing_columns(shown)
        if self.by or self._compared_with:
            return
        columns, done, rows = self._columns, finished(self._columns), itertools.count()
        # Unfinished runs lack some facts, so a group is represented by its finished ones.
        groups = [list(itertools.islice(rows, len(group))) for group in self._members]
        groups = [[row for row in group if done[row]] or group[:1] for group in groups]
        firsts = [group[0] for group in groups]
        pairs = [(group[0], row) for group in groups for row in group[1:]]
        candidates = filter(tells_apart, dict.fromkeys([*shown, *LEADING, *by_interest(columns)]))
        hyperparameters = (name for name in candidates if not self._is_output_column(name, firsts))
        others = [
            name for name in columns if _describes_input(name) or (tells_apart(name) and not is_setting(name))
        ]
        labels: list[int] = [0] * len(self)
        yielded: set[tuple[Any, ...]] = set()
        for needed, names in (
            (False, hyperparameters),
            (True, [*sorted(others, key=lambda name: _LONG_COLUMNS.get(name, 0)), "pipeline"]),
        ):
            for name in filter(columns.__contains__, names):
                if needed and len(set(labels)) == len(self):
                    return
                values, codes = hashable(columns[name]), dict[Hashable, int]()
                own = tuple(_values_at(values, firsts))
                finer = list(map(codes.setdefault, zip(labels, own), itertools.count()))
                differs = finer != labels if needed else len(set(own)) > 1
                if not differs or (shown and own in yielded):
                    continue
                shared = name in _LONG_COLUMNS or all(values[a] == values[b] for a, b in pairs)
                if shared and not only_repeats(name, lambda each: _values_at(columns[each], firsts)):
                    labels = finer
                    yielded.add(own)
                    yield name

    def _is_output_column(self, name: str, rows: list[int]) -> bool:
        """Tells whether a user's column only names each run's own folder, as `--out` does."""
        if field_of(name).group is not Group.USER:
            return False
        base, key = self._selection._table.mirror.source, name.rpartition(".")[2]
        facts = zip(*(_values_at(self._columns[each], rows) for each in (name, "run", "model_path")))
        return all(
            is_output(value, key, Run(folder=f"{base}/{run}", training=Training(model_path=model)))
            for value, run, model in facts
        )

    def _flagged_runs(self) -> list[dict[str, list[str]]]:
        """Returns for each group the runs that did not end well, each with its `FLAGS`."""
        columns = self._columns
        results = [
            columns[name] for name in columns if name == "loss" or name.startswith(("losses.", "metrics."))
        ]
        diverged = {
            row
            for values in results
            for row, value in enumerate(values)
            if type(value) is float and not math.isfinite(value)
        }
        rows = enumerate(zip(columns["run"], columns["status"]))
        flags: list[dict[str, list[str]]] = [{} for _ in self._members]
        for group, flagged in zip(self._members, flags):
            for row, (name, status) in itertools.islice(rows, len(group)):
                holds = status == "failed", row in diverged, status not in _FAILED_OR_ENDED_WELL
                if any(holds):
                    flagged[name] = list(itertools.compress(FLAGS, holds))
        return flags


def _count_flags(flags: dict[str, list[str]]) -> dict[str, int]:
    """Returns how many of a group's runs have each of `FLAGS`."""
    return {flag: sum(flag in each for each in flags.values()) for flag in FLAGS}


def _describes_input(column: str) -> bool:
    """Tells whether the column is about a run's data, code or parent."""
    field = field_of(column)
    return (field.group in (Group.DATA, Group.CODE) and not field.incidental) or column in _LONG_COLUMNS


def _values_at(values: Sequence[Any], rows: Iterable[int]) -> list[Any]:
    return list(map(values.__getitem__, rows))


def table_of(
    groups: Groups, asked: Sequence[str] = (), *, named: bool = False
) -> Iterator[tuple[str, list[Any]]]:
    """Yields a table's columns by importance: the count, the failures, the main results, and what differs.

    `named` adds each group's first run, by which to look it up.
    """
    yield "count", groups._aggregate("count")
    if named or "run" in asked:
        yield "first_run", [runs[0] for runs in groups._values_per_group("run")]
    counts = map(_count_flags, groups._flagged_runs())
    texts = [", ".join(f"{count} {flag}" for flag, count in each.items() if count) for each in counts]
    if any(texts):
        yield "flagged", [text or None for text in texts]
    if asked:
        shown = groups._expand_columns(asked)
        names = itertools.chain(shown, groups._differing_columns(shown))
    else:
        results = [name for name in metrics_in(groups._columns) if not field_of(name).minor]
        names = itertools.chain(
            results[:2], groups._differing_columns(), results[2:], groups._summed_columns()
        )
    yield from groups._aggregate_columns(names)


def place_of(groups: Groups, name: str) -> int:
    """Returns a sort key that puts hyperparameters first in a row, then the count, then the results."""
    if name in ("count", "flagged"):
        return 1
    return 3 if name == "first_run" else 2 if groups._is_aggregated(name) else 0


def flat_columns(groups: Groups, columns: str | Iterable[str] | None) -> dict[str, list[Any]]:
    """Returns `Groups.rows` by columns, with names such as `mean.loss` for the nested values."""
    flat: dict[str, list[Any]] = {} if groups else {"count": []}
    for row in groups.rows(columns):
        spreads = {f"{key}.{name}": row[key][name] for name in row["mean"] for key in ("mean", "std", "n")}
        for name, value in {**row, **spreads}.items():
            if name not in ("mean", "std", "n"):
                flat.setdefault(name, []).append(value)
    return flat


def group_runs(
    base: StrPath | None = None,
    by: str | Iterable[str] | None = None,
    *,
    where: str | None = None,
    sort: str | Iterable[str] | None = None,
    limit: int | None = None,
    earlier: bool = False,
    judged_by: Sequence[str] = (),
) -> Groups:
    """Groups the runs that agree in the columns `by`, or without it those that differ only in their seed.

    `where` chooses runs. `sort` orders the groups by their means or by `count`, and `limit` counts groups.
    The best two are compared by the sorted metric, or else by the main one, among `judged_by` if given.
    Steps are left out, unless there is nothing else, or `where` or `by` names `kind`.
    Raises `LineageError` as `select_runs` does.
    """
    if limit is not None and limit < 0:
        raise LineageError(f"the limit is {limit}: give 0 or more")
    chosen = select_runs(base, where, earlier=earlier)
    if not chosen:
        return Groups(chosen, [], split_list(by))
    with collector_paused():
        named = (column for name in split_list(by) for column in _group_by_columns(chosen, name))
        names = list(dict.fromkeys(named))
        selection = without_steps(chosen, names)
        columns = columns_in(selection)
        keys = sort_keys(sort, dict.fromkeys([*selection._table.columns, "count"]))
        if names:
            by_key: dict[Hashable, list[int]] = {}
            for row, key in enumerate(zip(*(hashable(columns[name]) for name in names))):
                by_key.setdefault(key, []).append(row)
            members, files = list(by_key.values()), list[str]()
        else:
            members, files = across_seeds(selection)
        every = Groups(selection, members, names, keys)
        places = list(range(len(members)))
        for name, descending in reversed([*keys, *((name, False) for name in names)]):
            warn_if_unfair(name, columns)
            places = ordered(places, _sort_values(every, name), descending=descending)
        groups = every._subset(places[:limit])
        if len(groups) < min(len(every), _MOST_COMPARED):  # Alone, the best group would differ in nothing.
            groups._compared_with = every._subset(places[:_MOST_COMPARED])
        groups._too_close, groups.notes = _compare_best_two(every, judged_by)
        groups.notes += tuple(_caveats(groups, files, len(chosen) - len(selection)))
        return groups


def _caveats(groups: Groups, files: list[str], steps: int) -> Iterator[str]:
    """Yields notes on the input files that split groups, on unrecorded reads, and on steps left out."""
    if files:
        yield f"Some runs are no repeats of each other, since they read different files: {listed(files, 3)}."
        yield "A folder differs too if they read different parts of it. --group-by averages them anyway."
    if not groups.by:
        rows = (row for group in groups._members if len(group) > 1 for row in group)
        averaged = columns_in(groups._selection, rows)
        yield from unseen_notes(zip(averaged["run"], averaged["unseen"]))
    if steps:
        left_out = "1 step is" if steps == 1 else f"{steps:,} steps are"
        yield f"{left_out} left out; name `kind` in --where or --group-by to count steps."


def across_seeds(selection: Selection) -> tuple[list[list[int]], list[str]]:
    """Returns the rows of each experiment's runs, and the names of the input files that tell any apart."""
    # Nearly all columns are compared, which is quickest in the order that the index has them in.
    table, rows = selection._table, sorted(range(len(selection)), key=selection._positions.__getitem__)
    stored = Selection(table, range(len(table)) if len(rows) == len(table) else sorted(selection._positions))
    groups = seed_groups(stored)
    return split_by_inputs(selection, [sorted(map(rows.__getitem__, group)) for group in groups])


def _group_by_columns(selection: Selection, name: str) -> list[str]:
    """Returns the columns that one name in --group-by stands for."""
    found = ["run"] if name == "run" else [each for each in selection.expand([name]) if each != "run"]
    if not found:
        raise LineageError(f"no run has a column below {name}; choose another for --group-by")
    return found


def _sort_values(groups: Groups, name: str) -> list[Any]:
    """Returns for each group the value that it is sorted by: its mean, its total or what its runs share."""
    if name == "count" or not groups._is_aggregated(name):
        return (
            [each[0] for each in groups._values_per_group(name)] if name == "run" else groups._aggregate(name)
        )
    if field_of(name).summed:
        return [each and each.mean for each in groups._aggregate(name)]
    if name not in groups._means:
        groups._means[name] = list(map(_finite_mean, groups._values_per_group(name)))
    return groups._means[name]


def _finite_mean(values: list[Any]) -> float | None:
    if len(values) == 1:
        return float(values[0]) if is_finite(values[0]) else None
    finite = list(filter(is_finite, values))
    return math.fsum([value / len(finite) for value in finite]) if finite else None


def _compare_best_two(groups: Groups, judged_by: Sequence[str]) -> tuple[list[list[int]], tuple[str, ...]]:
    """Returns the best two groups if a t-test cannot tell them apart, and a note on them."""
    sorted_by = {name: not descending for name, descending in groups.order[:1] if is_metric(name)}
    allowed = groups._selection.expand(judged_by or None)
    metric = next(iter(sorted_by or filter(allowed.__contains__, metrics_in(groups._columns))), None)
    if metric is None:
        return [], ()
    lower = lower_is_better(metric)
    lower = sorted_by.get(metric) if lower is None else lower
    means = _sort_values(groups, metric)
    ranking = ordered([row for row, mean in enumerate(means) if is_number(mean)], means, descending=not lower)
    if lower is None or len(ranking) < 2:
        return [], ()
    best = groups._subset(ranking[:2])
    one, other = best._aggregate(metric)
    keys_shown = zip(*([table_cell(name, each) for each in best._aggregate(name)] for name in groups.by))
    first, second = (
        map(", ".join, keys_shown) if groups.by else (runs[0] for runs in best._values_per_group("run"))
    )
    subject = f"The best two groups by {metric}, {one} ({first}) and {other} ({second}),"
    if one.n < 2 or other.n < 2:
        return best._members, (f"{subject} cannot be told apart: that takes two runs or more in each.",)
    if too_close(*best._values_per_group(metric)):
        return best._members, (f"{subject} are too close to tell apart.",)
    seeds = [best._values_per_group(name) for name in filter(is_seed, best._columns)]
    repeated = (list(zip(*map(hashable, group))) for group in zip(*seeds) if any(map(any, group)))
    if not groups.by and any(len(set(each)) < len(each) for each in repeated):
        return [], (f"{subject} hold runs with the same seed, so their spread may be too small.",)
    return [], ()
