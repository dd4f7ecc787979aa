"""Choosing runs: a condition, an order and a limit."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.query.columns import expand, ordered, resolve, split_list
from lineage.query.fields import NESTED, field_of
from lineage.query.index.table import ORDER, Table
from lineage.query.scanning import collector_paused
from lineage.run import Run
from lineage.storage.mirror import mirror_of
from lineage.summary.reader import read_folder


class Selection:
    """Chosen runs, in order, as columns. Unknown is None, paths are text, and times are Unix seconds."""

    def __init__(self, table: Table, positions: list[int], criteria: Iterable[str] = ()) -> None:
        self._table = table
        self._positions = positions
        self.criteria = tuple(dict.fromkeys(criteria))
        """The columns that the order and the condition name."""

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return f"<Selection of {len(self)} of the {self.total} runs in {self._table.mirror.source}>"

    @property
    def total(self) -> int:
        """How many runs there were to choose from."""
        return len(self._table)

    @property
    def names(self) -> list[str]:
        return self.column("run")

    @property
    def columns(self) -> list[str]:
        """The union over all runs, chosen or not."""
        return list(self._table.known) or ["run"]

    def column(self, name: str) -> list[Any]:
        """One value for each run. `metrics` and `user` give whole dicts, nested as they were recorded."""
        name = name if name in NESTED else resolve(name, self._table.columns)
        return self._table.cells(name, self._positions)

    def expand(self, columns: str | Iterable[str] | None = None) -> list[str]:
        """The columns that these names stand for, with `run` first unless it is among them."""
        if columns is None:
            return self.columns
        found: list[str] = []
        for name in split_list(columns) if isinstance(columns, str) else columns:
            family = name.removesuffix(".*")
            if family in NESTED:  # It is no mistake to ask for the metrics before there are any.
                found += [column for column in self._table.known if field_of(column).name == family]
            elif self.total:
                found += expand(name, self._table.columns if name != "*" else self.columns)
        return list(dict.fromkeys(found if "run" in found else ["run", *found]))

    def rows(self, columns: str | Iterable[str] | None = None) -> list[dict[str, Any]]:
        names = self.expand(columns)
        return [dict(zip(names, values)) for values in zip(*map(self.column, names))]

    def runs(self) -> list[Run]:
        """Reads the chosen runs in full. One that has been deleted since is left out."""
        mirror, runs = self._table.mirror, []
        with collector_paused():
            for name in self.names:
                with contextlib.suppress(FileNotFoundError):
                    if run := read_folder(mirror.folder_of(name), name):
                        runs.append(mirror.at_source(run))
        return runs

    def to_pandas(self, columns: str | Iterable[str] | None = None) -> Any:
        """A DataFrame with one row for each run. Needs the `pandas` extra."""
        from lineage.query.frames import data_frame

        return data_frame({name: self.column(name) for name in self.expand(columns)})


def select_runs(
    base: StrPath,
    where: str | None = None,
    sort: str | Iterable[str] | None = None,
    limit: int | None = None,
) -> Selection:
    """The runs at any depth below a folder or bucket URL that meet `where`, an SQL condition.

    `sort` names columns, each with `-` in front for descending. Ties are in the order of the runs' names.
    """
    if limit is not None and limit < 0:
        raise LineageError(f"the limit is {limit}: give 0 or more")
    with collector_paused():
        table = Table(mirror_of(base))
        positions = list(range(len(table)))
        if not positions:
            return Selection(table, positions)
        keys = [(resolve(key.removeprefix("-"), table.columns), key[0] == "-") for key in split_list(sort)]
        tested: list[str] = []
        if where and where.strip():
            from lineage.query.sql.condition import matching

            positions, tested = matching(where, table)
        positions.sort(key=table.column(ORDER).__getitem__)
        for name, descending in reversed(keys):
            positions = ordered(
                positions, table.column(ORDER if name == "run" else name), descending=descending
            )
        return Selection(table, positions[:limit], [*(name for name, _ in keys), *tested])
