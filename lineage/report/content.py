"""Everything that the page knows, as JSON. page/data.js reads it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from lineage import __version__
from lineage.errors import LineageError
from lineage.process.forks import map_on_cores
from lineage.query.compare.groups import across_seeds
from lineage.query.compare.importance.ranking import with_steps
from lineage.query.compare.selection import Selection, columns_in, rows_of
from lineage.query.table.fields import FIELDS, Field, Group, in_field_order
from lineage.query.table.index.table import PARENT_COLUMNS
from lineage.query.table.metrics import Columns, metrics_in, require_numbers
from lineage.report.columns import WORKED_OUT, diff_traits, pack_columns
from lineage.report.details import compact_json, pack_batch
from lineage.report.families import pack_families
from lineage.report.metrics import curve_of, directions_of, pack_metric, pack_ranking, rankings_to_make
from lineage.run import Run
from lineage.storage.mirror import with_local_files
from lineage.storage.urls import is_bucket_url, join

MAX_CELLS = 10_000_000
_RUNS_IN_BATCH = 500


def content_of(
    selection: Selection, metric: str | None, lower_is_better: bool | None, **further: Any
) -> dict[str, str]:
    """Returns JSON texts by their ids: `data`, and batches of details, which the page parses on demand.

    No process holds all the runs: columns come from the index, and workers read the rest.
    """
    own = _nonempty_columns(selection, [name for name in selection.columns if name not in PARENT_COLUMNS])
    steps = [row for row, kind in enumerate(own["kind"]) if kind == "step"]
    all_rows = range(len(selection))
    ranked = sorted(set(all_rows).difference(steps)) or steps
    if metric:
        require_numbers(metric, _take_rows(own, ranked).get(metric, ()))
    metrics_found = metrics_in(_take_rows(own, ranked))
    compared = {name for name in selection.columns if diff_traits(name)["isCompared"]}
    curve = next(map(curve_of, filter(None, [metric, *metrics_found])), None)
    pack_rows = functools.partial(pack_batch, selection, curve, compared, _fetch_curve_folders(selection))

    def do_all(*jobs: Callable[[], Any]) -> list[Any]:
        """Jobs are dealt to the workers in turn, so list those of a like cost side by side."""
        is_large = len(selection) > _RUNS_IN_BATCH
        return map_on_cores(lambda job: job(), jobs) if is_large else [job() for job in jobs]

    of_parents, families, *batches = do_all(
        lambda: _nonempty_columns(selection, [name for name in selection.columns if name in PARENT_COLUMNS]),
        lambda: pack_families(selection),
        *(functools.partial(pack_rows, all_rows[n : n + _RUNS_IN_BATCH]) for n in all_rows[::_RUNS_IN_BATCH]),
    )
    rows = {row: cells for batch in batches for row, cells in batch.redacted_rows.items()}
    columns = _with_redacted_rows({**own, **of_parents}, rows)
    shown = with_steps({name: values for name, values in columns.items() if name != "tags"})
    judged = _take_rows(shown, ranked)
    names = dict.fromkeys(name for name in (metric, *metrics_found) if name and name in judged)
    directions = directions_of(list(names), lower_is_better)
    source = selection._table.mirror.source

    def seeds_and_metrics() -> tuple[list[list[int]], list[dict[str, Any]]]:
        groups, _ = across_seeds(rows_of(selection, ranked))
        repeated = [[ranked[each] for each in members] for members in groups if len(members) > 1]
        return repeated, [
            pack_metric(judged, *each, groups if repeated else ()) for each in directions.items()
        ]

    wanted = rankings_to_make(directions, len(ranked))
    packed_columns, (groups, metrics), *rankings = do_all(
        lambda: pack_columns(shown, source),
        seeds_and_metrics,
        *(functools.partial(pack_ranking, judged, *each) for each in wanted),
    )
    by_name = {each["name"]: each for each in metrics}
    for (name, lower), ranking in zip(wanted, rankings):
        by_name[name]["lower" if lower else "higher"].update(ranking)

    content = {
        "version": __version__,
        "count": len(selection),
        "total": selection.total,
        **further,
        "groups": [group.value for group in Group],
        "fields": {field.name: _field_traits(field) for field in FIELDS},
        "columns": packed_columns,
        "metrics": metrics,
        "steps": steps,
        "seedGroups": groups,
        "warnings": {row: texts for batch in batches for row, texts in batch.warnings.items()},
        "tags": {row: tags for row, tags in enumerate(columns.get("tags", ())) if tags},
        "families": families,
        "runsInBatch": _RUNS_IN_BATCH,
    }
    return {
        "data": compact_json(content),
        **{f"batch-{number}": batch.text for number, batch in enumerate(batches)},
    }


def _field_traits(field: Field) -> dict[str, Any]:
    # A named evaluation's data and epoch are noise in a table, but they matter in a comparison.
    is_incidental = field.incidental and field.name != "evaluations"
    return {
        "group": field.group.value,
        "content": field.content,
        "repeats": field.repeats,
        "isIncidental": is_incidental,
    }


def _nonempty_columns(selection: Selection, names: list[str]) -> Columns:
    """Returns those that any run has, with the values that `ls` and `importance` use."""
    every, columns = columns_in(selection), {}
    for name in names:
        if (values := every[name]).count(None) < len(values):
            columns[name] = values
        if len(selection) * len(columns) > MAX_CELLS:
            raise LineageError(
                f"{len(selection):,} runs with {len(columns):,} columns or more are more than the "
                f"{MAX_CELLS:,} cells that a report holds; choose fewer runs with --where"
            )
    return columns


def _take_rows(columns: Columns, rows: list[int]) -> Columns:
    if len(rows) == len(columns["run"]):
        return columns
    some = {name: [values[row] for row in rows] for name, values in columns.items()}
    return {name: values for name, values in some.items() if values.count(None) < len(values)}


def _with_redacted_rows(columns: Columns, rows: dict[int, dict[str, Any]]) -> Columns:
    """Replaces these rows, since the index holds the stored values, which may be private."""
    blank = [None] * len(columns["run"])
    changed = {}
    for name in in_field_order({*columns}.union(*rows.values())):
        values = list(columns.get(name, blank))
        for row, cells in rows.items():
            if name in cells or name not in WORKED_OUT:
                values[row] = cells.get(name)
        if values != blank:
            changed[name] = values
    return changed


def _fetch_curve_folders(selection: Selection) -> list[str] | None:
    """Fetches the curves of runs in a bucket, and returns their local folders. None for local runs."""
    source = selection._table.mirror.source
    if not is_bucket_url(source):
        return None
    places = [Run(folder=source if name == "." else join(source, name)) for name in selection.names]
    return [run.folder for run in with_local_files(places)]
