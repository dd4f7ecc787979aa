"""Everything that the page knows, as JSON. page/data.js reads it."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable
from typing import Any

from lineage import __version__
from lineage.errors import LineageError
from lineage.process.forks import map_on_cores
from lineage.query.compare.importance.ranking import with_steps
from lineage.query.table.fields import FIELDS, Field, Group
from lineage.query.table.metrics import Columns, metrics_in, require_numbers
from lineage.query.table.seeds import seed_groups
from lineage.query.table.selection import Selection, columns_in, rows_of
from lineage.report.columns import pack_columns
from lineage.report.details import Details
from lineage.report.families import pack_families
from lineage.report.metrics import curve_of, directions_of, pack_metric, pack_ranking, rankings_to_make
from lineage.report.parts import diff_traits
from lineage.run import Run
from lineage.storage.mirror import with_local_files
from lineage.storage.urls import is_bucket_url, join

MAX_CELLS = 10_000_000
_RUNS_IN_BATCH = 500
_OF_PARENTS = ("parent", "parent_run")  # Slow, since they depend on the other runs.


def content_of(
    selection: Selection, metric: str | None, lower_is_better: bool | None, **further: Any
) -> dict[str, str]:
    """JSON texts by their ids: `data`, and the batches of details, which the page parses when it needs one.

    No process holds all the runs: columns come from the index, and workers read the rest.
    """
    own = _columns(selection, [name for name in selection.columns if name not in _OF_PARENTS])
    if metric:
        require_numbers(metric, own.get(metric, ()))
    directions = directions_of([*dict.fromkeys(filter(None, [metric, *metrics_in(own)]))], lower_is_better)
    compared = {name for name in selection.columns if diff_traits(name)["isCompared"]}
    details = Details(len(selection), next(map(curve_of, directions), None), compared)
    pack_batch = functools.partial(_batch, selection, details, _curve_folders(selection))

    def do_all(*jobs: Callable[[], Any]) -> list[Any]:
        """Jobs are dealt to the workers in turn, so list those of a like cost side by side."""
        is_large = len(selection) > _RUNS_IN_BATCH
        return map_on_cores(lambda job: job(), jobs) if is_large else [job() for job in jobs]

    of_parents, families, *batches = do_all(
        lambda: _columns(selection, [name for name in selection.columns if name in _OF_PARENTS]),
        lambda: pack_families(selection),
        *(functools.partial(pack_batch, start) for start in range(0, len(selection), _RUNS_IN_BATCH)),
    )
    every = {**own, **of_parents}
    columns = {name: every[name] for name in selection.columns if name in every}
    shown = with_steps({name: values for name, values in columns.items() if name != "tags"})

    def seeds_and_metrics() -> tuple[list[list[int]], list[dict[str, Any]]]:
        groups = seed_groups(columns, selection._table.mirror.source)
        repeated = [members for members in groups if len(members) > 1]
        return repeated, [
            pack_metric(shown, *each, groups if repeated else ()) for each in directions.items()
        ]

    wanted = rankings_to_make(directions, len(selection))
    packed_columns, (groups, metrics), *rankings = do_all(
        lambda: [{**each, **diff_traits(each["name"])} for each in pack_columns(shown)],
        seeds_and_metrics,
        *(functools.partial(pack_ranking, shown, *each) for each in wanted),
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
        "fields": {field.name: _traits(field) for field in FIELDS},
        "columns": packed_columns,
        "metrics": metrics,
        "seedGroups": groups,
        "warnings": {row: texts for _, warnings in batches for row, texts in warnings.items()},
        "tags": {row: tags for row, tags in enumerate(columns.get("tags", ())) if tags},
        "families": families,
        "runsInBatch": _RUNS_IN_BATCH,
    }
    return {"data": _dumps(content), **{f"batch-{number}": text for number, (text, _) in enumerate(batches)}}


def _traits(field: Field) -> dict[str, Any]:
    # A named score's data and epoch are noise in a table, but they matter in a comparison.
    is_incidental = field.incidental and field.name != "evaluations"
    return {
        "group": field.group.value,
        "content": field.content,
        "repeats": field.repeats,
        "isIncidental": is_incidental,
    }


def _columns(selection: Selection, names: list[str]) -> Columns:
    """Those that one of the runs has, with the very values that `ls` and `importance` go by."""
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


def _curve_folders(selection: Selection) -> list[str] | None:
    """For runs in a bucket, the local folders that their curves have now been fetched to."""
    source = selection._table.mirror.source
    if not is_bucket_url(source):
        return None
    places = [Run(folder=source if name == "." else join(source, name)) for name in selection.names]
    return [run.folder for run in with_local_files(places)]


def _batch(
    selection: Selection, details: Details, folders: list[str] | None, start: int
) -> tuple[str, dict[int, tuple[str, ...]]]:
    """As JSON, and the warnings by row. A run that has been deleted since keeps only its columns."""
    some = rows_of(selection, range(len(selection))[start : start + _RUNS_IN_BATCH])
    found = {run.name: run for run in some.runs()}
    runs = [found.get(name) or Run(name=name) for name in some.names]
    local = (
        [dataclasses.replace(run, folder=folder) for run, folder in zip(runs, folders[start:])]
        if folders
        else runs
    )
    warnings = {row: run.warnings for row, run in enumerate(runs, start) if run.warnings}
    return _dumps(details.pack(runs, local)), warnings


def _dumps(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False, check_circular=False)
