"""Choosing runs: a condition, an order and a limit."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.notebook import MAX_ROWS
from lineage.query.compare.overview import default_columns
from lineage.query.graph.linked_table import LinkedTable
from lineage.query.table.columns import expand, ordered, resolve, split_list
from lineage.query.table.display import columns_html
from lineage.query.table.fields import FIELDS, NESTED, Group, field_of
from lineage.query.table.index.table import ORDER, Table
from lineage.query.table.metrics import Columns, is_metric, unfair_text
from lineage.query.table.scanning import collector_paused, default_base
from lineage.run import Run

_logger = logging.getLogger("lineage")
# The name of a pipeline is its outline, and does not stand for its parameters.
_WHOLE_FAMILIES = {field.name for field in FIELDS if field.family and field.group is not Group.PIPELINE}


class _LazyColumns(Mapping[str, list[Any]]):
    """The columns that some run has, each read on demand. A field that none has can still be looked up."""

    def __init__(self, table: Table, positions: Sequence[int]) -> None:
        self._table, self._positions, self._names = table, positions, dict.fromkeys(table.known)

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._table.columns:
            raise KeyError(name)
        return self._table.cells(name, self._positions)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Selection:
    """Chosen runs, in order, as columns. Unknown is None, paths are text, and times are Unix seconds."""

    def __init__(
        self,
        table: Table,
        positions: Sequence[int],
        criteria: Iterable[str] = (),
        order: Iterable[tuple[str, bool]] = (),
    ) -> None:
        self._table = table
        self._positions = positions
        self.criteria = tuple(dict.fromkeys(criteria))
        """The columns that the order and the condition name."""
        self.order = tuple(order)
        """The columns that it is sorted by, each with whether it is descending."""

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return f"<Selection of {len(self)} of the {self.total} runs in {self._table.mirror.source}>"

    def _repr_html_(self) -> str:
        first = columns_in(self, range(min(len(self), MAX_ROWS)))
        caption = repr(self)[1:-1] + (f"; the first {MAX_ROWS} are shown" if len(self) > MAX_ROWS else "")
        return columns_html(default_columns(first, self.criteria) if self else (), caption)

    @property
    def total(self) -> int:
        """How many runs there were to choose from."""
        return len(self._table)

    @property
    def names(self) -> list[str]:
        """The runs' names: their folders' paths below the base."""
        return self.column("run")

    @property
    def columns(self) -> list[str]:
        """The names of the columns of all runs, chosen or not."""
        return list(self._table.known) or ["run"]

    def column(self, name: str) -> list[Any]:
        """Returns one value for each run. `metrics` and `user` give whole dicts, nested as recorded."""
        name = name if name in NESTED else resolve(name, self._table.columns)
        return self._table.cells(name, self._positions)

    def expand(self, columns: str | Iterable[str] | None = None) -> list[str]:
        """Returns the columns that these names stand for, with `run` first unless it is among them."""
        if columns is None:
            return self.columns
        found: list[str] = []
        for name in split_list(columns) if isinstance(columns, str) else columns:
            family = name.removesuffix(".*")
            if family in _WHOLE_FAMILIES:  # It is no mistake to ask for the metrics before there are any.
                found += [column for column in self._table.known if field_of(column).name == family]
            elif self.total:
                found += expand(name, self._table.columns if name != "*" else self.columns)
        return list(dict.fromkeys(found if "run" in found else ["run", *found]))

    def rows(self, columns: str | Iterable[str] | None = None) -> list[dict[str, Any]]:
        """Returns a dict for each run, of the named columns or else of all."""
        names = self.expand(columns)
        return [dict(zip(names, values)) for values in zip(*map(self.column, names))]

    def runs(self) -> list[Run]:
        """Reads the chosen runs in full. One that has been deleted since is left out."""
        with collector_paused():
            return [run for run in self._table.runs(self._positions) if run]

    def to_pandas(self, columns: str | Iterable[str] | None = None) -> Any:
        """Returns a DataFrame with one row for each run. Needs the `pandas` extra."""
        from lineage.query.table.frames import data_frame

        return data_frame({name: self.column(name) for name in self.expand(columns)})


def rows_of(selection: Selection, rows: Iterable[int]) -> Selection:
    """Returns a selection of the runs in these rows."""
    return Selection(selection._table, list(map(selection._positions.__getitem__, rows)))


def columns_in(selection: Selection, rows: Iterable[int] | None = None) -> Columns:
    """Returns the columns of all its runs, or of those in some rows, each read on demand."""
    chosen = selection if rows is None else rows_of(selection, rows)
    return _LazyColumns(chosen._table, chosen._positions)


def without_steps(selection: Selection, named: Collection[str] = ()) -> Selection:
    """Drops the steps, unless there is nothing else, or `kind` is in the condition or among `named`."""
    if not selection or "kind" in (*selection.criteria, *named):
        return selection
    kinds = selection.column("kind")
    kept = [position for position, kind in zip(selection._positions, kinds) if kind != "step"]
    return Selection(selection._table, kept, selection.criteria, selection.order) if kept else selection


def filled_columns(selection: Selection, asked: Sequence[str] | None) -> list[str]:
    """Expands names as `Selection.expand` does, but a prefix or `*` only to columns that its runs have."""
    names = selection.expand(asked)
    if len(selection) in (0, selection.total):
        return names
    named = set()
    for name in asked or ():
        with contextlib.suppress(LineageError):
            named.add(resolve(name, selection._table.columns))
    return [
        name
        for name in names
        if name in named or any(value not in (None, []) for value in selection.column(name))
    ]


def sort_keys(sort: str | Iterable[str] | None, columns: Collection[str]) -> list[tuple[str, bool]]:
    """Returns each column that `sort` names, and whether it is descending."""
    return [(resolve(key.removeprefix("-"), columns), key[0] == "-") for key in split_list(sort)]


def warn_if_unfair(column: str, columns: Columns) -> None:
    """Logs a warning if the column is a metric that the runs measured on different data."""
    if is_metric(column) and column != "loss" and (warning := unfair_text(column, columns)):
        _logger.warning("%s", warning)


def select_runs(
    base: StrPath | None = None,
    where: str | None = None,
    sort: str | Iterable[str] | None = None,
    limit: int | None = None,
    *,
    earlier: bool = False,
) -> Selection:
    """Selects the runs at any depth below a folder or bucket URL that meet `where`, an SQL condition.

    `sort` names columns, each with `-` in front for descending. Ties are in the order of the runs' names,
    and in the order of a metric, steps come last. `earlier` adds the earlier runs of folders that were used
    again, each named `FOLDER@ID`. The base defaults to `runs`, or else the current folder.

    Raises `LineageError` for a base that cannot be listed, an unknown column or a bad condition.
    """
    if limit is not None and limit < 0:
        raise LineageError(f"the limit is {limit}: give 0 or more")
    with collector_paused():
        table = LinkedTable(default_base() if base is None else base, earlier=earlier)
        positions = list(range(len(table)))
        if not positions:
            return Selection(table, positions)
        keys = sort_keys(sort, table.columns)
        tested: list[str] = []
        if where and where.strip():
            from lineage.query.table.sql.condition import matching

            positions, tested = matching(where, table)
        positions.sort(key=table.column(ORDER).__getitem__)
        for name, descending in reversed(keys):
            values = table.column(ORDER if name == "run" else name)
            positions = ordered(positions, values, descending=descending)
            if is_metric(name) or name.startswith("losses."):
                positions = _with_steps_last(table, positions, name)
        return Selection(table, positions[:limit], [*(name for name, _ in keys), *tested], keys)


def _with_steps_last(table: Table, positions: list[int], metric: str) -> list[int]:
    """Moves the steps behind the trainings, and warns if those measured the metric on different data."""
    kinds = table.column("kind")
    steps = [position for position in positions if kinds[position] == "step"]
    models = [position for position in positions if kinds[position] != "step"]
    values = table.column(metric)
    if all(values[position] is None for position in models):
        steps, models = [], positions  # Only steps have this metric.
    warn_if_unfair(metric, _LazyColumns(table, models))
    return models + steps


def listed_runs(base: StrPath) -> Selection:
    """Selects all runs quickly, for a caller that needs no column beyond `LISTED_KEYS`."""
    table = LinkedTable(base, brief=True)
    return Selection(table, sorted(range(len(table)), key=table.column(ORDER).__getitem__))
