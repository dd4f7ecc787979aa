"""Bringing an MLflow experiment up to date with the runs, through MLflow's own client.

An MLflow run gets the training's key in the request that creates it, and the digest of its contents last.
So wherever an export was interrupted, the next one finds the run, sees that it is unfinished, and
sends what it lacks.
"""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError, MissingExtraError
from lineage.exporting.contents import Exported, Tally, chosen_runs, named
from lineage.exporting.mlflow_records import BUILT_IN_TAGS, OUR_TAGS, MetricPoint, Record, record_of
from lineage.query.graph.linked_table import LinkedTable
from lineage.query.graph.parents import Family, Link
from lineage.query.graph.run_graph import RunGraph
from lineage.redaction import redact
from lineage.run import Run
from lineage.values import shortest_float32

_KEY, _DIGEST, _ATTEMPTS = (OUR_TAGS + name for name in ("export.key", "export.digest", "attempts"))
_MAX_BATCH_BYTES = 500_000  # The server takes 1 MB. The client splits a batch only by its number of items.


def export_mlflow(
    base: StrPath,
    tracking_uri: str | None = None,
    *,
    experiment: str = "lineage",
    where: str | None = None,
    earlier: bool = False,
    progress: Callable[[Sequence[Run]], Iterable[Run]] = iter,
) -> Exported:
    """Create or update an MLflow run for each run. Needs the `mlflow` extra.

    `base`, `where` and `earlier` are as in `select_runs`. The URI defaults to MLflow's own setting.
    `progress` wraps the loop over the runs, as `tqdm` does.

    Returns the names of the runs that were sent. Raises `LineageError` if MLflow fails.
    """
    try:
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException
    except ModuleNotFoundError as error:
        if error.name == "mlflow":
            raise MissingExtraError.of("MLflow", "mlflow") from None
        raise
    runs, tally = chosen_runs(base, where, earlier), Tally()
    if not runs:
        return tally.finish()
    try:
        target = _Experiment(MlflowClient(tracking_uri), experiment, tally)
        if not earlier and any(_key(each) in target.runs for run in runs for each in run.earlier):
            # A training that was exported before its folder was used again must not stay RUNNING for ever.
            names = {run.name for run in runs}
            runs = [
                run
                for run in chosen_runs(base, None, True)
                if run.name in names or (run.name.rpartition("@")[0] in names and _key(run) in target.runs)
            ]
        parents, seen = _parents(base, runs), set()
        for run in progress(runs):
            # A copy of a run's folder has the same id. It keeps its own key when it is exported alone.
            as_copy = f"{_key(run)}/{run.name}"
            key = as_copy if _key(run) in seen or as_copy in target.runs else _key(run)
            seen.add(key)
            target.export(run, key, parents.get(_key(run), {}))
    except MlflowException as error:
        cause = redact(" ".join(str(error).split()))[:600]
        raise LineageError(f"MLflow failed: {cause}; check the tracking URI, and export again") from error
    return tally.finish()


def _key(run: Run) -> str:
    """Return what identifies a run in MLflow. It outlasts renaming the folder, if the run has an id."""
    return run.id or json.dumps([run.name.partition("@#")[0], *run.files[:1]])


def _parents(base: StrPath, children: Iterable[Run]) -> dict[str, dict[str | None, Run]]:
    """Return each run's certain parents by their roles. They need not be among the exported."""
    graph = RunGraph(LinkedTable(base))
    names = {".", *(name for run in children for name in (run.name, run.name.rpartition("@")[0]))}
    runs = graph.runs(graph.with_parents({row for name, row in graph.rows.items() if name in names}))
    family = Family(runs)
    return {_key(each): _by_role(family.parents(each), base) for run in runs for each in (*run.earlier, run)}


def _by_role(links: Iterable[Link], base: StrPath) -> dict[str | None, Run]:
    """Number the parents that share a role, as two steps do that each made some of the data."""
    parents: dict[str | None, Run] = {}
    for link in links:
        if link.parent and link.certain:
            roles = itertools.chain([link.role], (f"{link.role or 'weights'}{n}" for n in itertools.count(2)))
            parents[next(each for each in roles if each not in parents)] = named(link.parent, base)
    return parents


class _Experiment:
    def __init__(self, client: Any, name: str, tally: Tally) -> None:
        self._client, self._tally = client, tally
        found = client.get_experiment_by_name(name)
        if found and found.lifecycle_stage != "active":
            raise LineageError(f"the MLflow experiment {name} was deleted; restore it, or choose another")
        self._id = found.experiment_id if found else client.create_experiment(name)
        self.runs: dict[str, Any] = {}
        """What MLflow has of our runs, by their keys."""
        for stored in list(self._search_all_runs()):
            if (key := stored.data.tags.get(_KEY)) and self.runs.setdefault(key, stored) is not stored:
                client.delete_run(stored.info.run_id)  # The client repeats a request whose answer was lost.

    def _search_all_runs(self) -> Iterator[Any]:
        token = None
        while True:
            page = self._client.search_runs([self._id], page_token=token)
            yield from page
            if not (token := page.token):
                return

    def export(self, run: Run, key: str, parents: Mapping[str | None, Run]) -> None:
        relatives = {}
        for role, parent in parents.items():
            name = f"parent.{role}" if role else "parent"
            relatives[f"{name}_run"] = parent.name
            if exported := self.runs.get(_key(parent)):
                relatives[f"{name}_id"] = exported.info.run_id
        record, stored = record_of(run, relatives, self._tally), self.runs.get(key)
        if stored and stored.data.tags.get(_DIGEST) == record.digest:
            self._tally.unchanged.append(run.name)
            return
        (self._tally.updated if stored else self._tally.created).append(run.name)
        history, kept_tags = self._fetch_metric_history(stored, record) if stored else {}, {}
        if stored and (reason := _conflict(stored, history, record)):
            self._tally.adapt(
                run, f"{reason}, which MLflow cannot change, so a new MLflow run replaces the old"
            )
            kept_tags = {
                name: value for name, value in stored.data.tags.items() if not _is_our_tag(name, stored)
            }
            self._client.delete_run(stored.info.run_id)
            stored, history = None, {}
        if not stored:
            tags = {**kept_tags, "mlflow.runName": record.name, _KEY: key}
            stored = self.runs[key] = self._client.create_run(self._id, record.started, tags)
        self._send_missing(stored, history, record)

    def _fetch_metric_history(self, stored: Any, record: Record) -> dict[str, list[MetricPoint]]:
        return {
            name: [
                MetricPoint(each.step, each.timestamp, each.value)
                for each in self._client.get_metric_history(stored.info.run_id, name)
            ]
            for name in stored.data.metrics
            if name in record.metrics
        }

    def _send_missing(self, stored: Any, history: Mapping[str, list[MetricPoint]], record: Record) -> None:
        from mlflow import entities

        client, run_id, tags = self._client, stored.info.run_id, stored.data.tags
        outdated = [name for name in tags if _is_our_tag(name, stored) and name not in (*record.tags, _KEY)]
        for name in sorted(outdated, key=lambda name: (name != _DIGEST, name not in BUILT_IN_TAGS)):
            client.delete_tag(run_id, name)
        new_tags = [pair for pair in record.tags.items() if tags.get(pair[0]) != pair[1]]
        for batch in _batches(new_tags):
            client.log_batch(run_id, tags=[entities.RunTag(*pair) for pair in batch], synchronous=True)
        for batch in _batches(pair for pair in record.params.items() if pair[0] not in stored.data.params):
            client.log_batch(run_id, params=[entities.Param(*pair) for pair in batch], synchronous=True)
        points = (
            (name, value, milliseconds, step)
            for name, curve in record.metrics.items()
            for step, milliseconds, value in _unsent_points(curve, history.get(name, []))
        )
        for batch in _batches(points):
            client.log_batch(run_id, metrics=[entities.Metric(*each) for each in batch], synchronous=True)
        inputs = [
            entities.DatasetInput(
                entities.Dataset(use.name, use.digest, use.source_type, use.source, profile=use.profile),
                [entities.InputTag("mlflow.data.context", use.context)],
            )
            for use in record.datasets
        ]
        if inputs:
            client.log_inputs(run_id, inputs)
        if record.ended is None or stored.info.run_name != record.name:
            client.update_run(run_id, record.status, record.name)
        if record.ended is not None:
            client.set_terminated(run_id, record.status, record.ended)
        client.set_tag(run_id, _DIGEST, record.digest, synchronous=True)


def _is_our_tag(tag: str, stored: Any) -> bool:
    """Tell whether we set a tag. A built-in one is ours while it repeats our own, so edits in MLflow stay."""
    tags = stored.data.tags
    return tag.startswith(OUR_TAGS) or bool(
        tag in BUILT_IN_TAGS and tags.get(BUILT_IN_TAGS[tag]) == tags[tag]
    )


def _conflict(stored: Any, history: Mapping[str, list[MetricPoint]], record: Record) -> str | None:
    """Return why the MLflow run must be replaced: what it cannot take back, and is no longer true."""
    for name, value in stored.data.params.items():
        if record.params.get(name, record.tags.get(OUR_TAGS + name, value)) != value:
            return f"{name} has changed"
    resumed = stored.data.tags.get(_ATTEMPTS) != record.tags.get(_ATTEMPTS)
    for name, sent in history.items():
        curve = record.metrics[name]
        stale = _points_not_among(sent, curve)
        if stale and (resumed or max(stale)[:2] >= curve[-1][:2]):
            return f"points of {name} were taken back"
    return None


def _unsent_points(curve: list[MetricPoint], sent: list[MetricPoint]) -> list[MetricPoint]:
    if not sent:
        return curve
    # A score that was measured again must come last, even if MLflow has had the same value before.
    return [*_points_not_among(curve[:-1], sent), *_points_not_among(curve[-1:], [max(sent)])]


def _points_not_among(points: list[MetricPoint], others: list[MetricPoint]) -> list[MetricPoint]:
    """Compares as float32, since a live run's last loss becomes one when its point reaches the curve."""

    def identity(point: MetricPoint) -> tuple[int, float | None]:
        return point.step, None if math.isnan(point.value) else shortest_float32(point.value)

    known = set(map(identity, others))
    return [point for point in points if identity(point) not in known]


def _batches(items: Iterable[tuple[Any, ...]]) -> Iterator[list[tuple[Any, ...]]]:
    """Split the items into lists that each fit in one request."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += len(json.dumps(item)) + 100
        if size > _MAX_BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
