"""A recipe: the TOML description of a sweep."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.run import Operation, Status
from lineage.synthetic.catalog import CORPORA, Pipeline, steps_per_epoch
from lineage.synthetic.search_space import Choices, Effect, Range, is_interval, read_effects, read_range
from lineage.synthetic.user_files import Entry, read_toml

# Each hyperparameter's check, and its value where a recipe is silent.
_HYPERPARAMETERS: dict[str, tuple[Callable[[Entry], Any], Any]] = {
    "network": (Entry.text, "LeNet5"),
    "optimizer": (Entry.text, "Momentum"),
    "loss_function": (Entry.text, "SoftmaxCrossEntropyWithLogits"),
    "learning_rate": (lambda entry: entry.number(0), 0.01),
    "epoch": (lambda entry: entry.integer(1, 1_000_000), 10),
    "batch_size": (lambda entry: entry.integer(1), 32),
    "device_num": (lambda entry: entry.integer(1), 1),
    "dataset": (lambda entry: entry.text(CORPORA), "MnistDataset"),
}
_ENDINGS = [status.value for status in Status if status is not Status.COMPLETED]
_TRAITS = ("resumed", "reused_folder", "gan", "distilled", "other_data", "shipped", "tagged")
_KEPT = 400  # About as many checkpoints and evaluations as a recorder keeps.
_MAX_DETAILED_EPOCHS = 1000
_MAX_CURVES = 20
_PLAIN_PIPELINE = {"plain": {"operations": [{"name": "Rescale", "rescale": 0.003921, "shift": 0.0}]}}


@dataclass(frozen=True)
class Metric:
    best: float
    worst: float
    noise: float


@dataclass(frozen=True)
class Details:
    """What runs hold beyond their hyperparameters, one evaluation and one checkpoint."""

    seeds: tuple[int, ...] = ()
    evaluate_every: int = 0
    scores: Mapping[str, str] = field(default_factory=dict)
    """When each named evaluation is made: at `every` evaluation, or of the `last` or the `best` weights."""
    scalars: tuple[str, ...] = ()
    points_per_epoch: int = 1
    checkpoints: int = 1
    kept_evaluations: int = _KEPT
    layers: bool = False
    real_size: bool = False
    shares: Mapping[str, float] = field(default_factory=dict)
    """By each trait, the share of runs that have it."""


@dataclass(frozen=True)
class Recipe:
    ranges: Mapping[str, Range]
    """By setting: those of `[settings]`, `pipeline`, and `user.<key>`."""
    user_paths: Mapping[str, tuple[str, ...]]
    """Where each `user.<key>` goes in the run's nested values."""
    pipelines: Mapping[str, Pipeline]
    metrics: Mapping[str, Metric]
    effects: tuple[Effect, ...]
    endings: Mapping[Status, float]
    fine_tuned: float
    details: Details | None

    @property
    def goal(self) -> tuple[str, int]:
        """The metric that decides what is best, and 1 if higher is better or else -1."""
        name, metric = next(iter(self.metrics.items()))
        return name, 1 if metric.best >= metric.worst else -1


@functools.cache
def built_in_recipe(name: str = "sweep") -> Recipe:
    """Returns one of the recipes that lie beside this module."""
    return read_recipe(Path(__file__).with_name(f"{name}.toml"))


def read_recipe(path: StrPath) -> Recipe:
    """Reads a TOML file. Raises LineageError with the path and the key of a mistake."""
    top = read_toml(path)
    try:
        return _parse_recipe(top)
    except LineageError as error:
        raise LineageError(f"{path}: {error}") from None


def _parse_recipe(top: Entry) -> Recipe:
    if not top.table(("settings", "user", "pipelines", "metrics", "effects", "rates", "details")):
        raise LineageError("the recipe is empty; start with a [settings] table")
    ranges = _parse_hyperparameters(top.get("settings", {}))
    pipelines = {
        name: _parse_pipeline(each)
        for name, each in _nonempty_table_items(top.get("pipelines", _PLAIN_PIPELINE))
    }
    ranges["pipeline"] = Choices(tuple(pipelines))
    user_paths = {}
    for path, entry in _flatten_user_table(top.get("user", {}), ()):
        if entry.key in ranges:
            raise entry.error("is given twice, once with the dot in quotes; rename one")
        ranges[entry.key], user_paths[entry.key] = read_range(entry), path
    metrics = {
        name: _parse_metric(each)
        for name, each in _nonempty_table_items(top.get("metrics", {"Accuracy": {}}))
    }
    effects = read_effects(top, ranges)
    rates = top.get("rates", {})
    given = rates.table((*_ENDINGS, "fine_tuned", *_TRAITS))
    shares = {name: each.number(0, 1) for name, each in given.items()}
    traits = {name: shares.pop(name) for name in _TRAITS if name in shares}
    fine_tuned = shares.pop("fine_tuned", 0.0)
    if round(sum(shares.values()), 9) > 1:
        raise rates.error("gives statuses to more than all runs; make their shares add up to 1 at most")
    endings = {Status(name): share for name, share in shares.items()}
    details = (
        _parse_details(top.get("details", {}), metrics, traits) if traits or "details" in top.value else None
    )
    if details and max(ranges["epoch"].values) > _MAX_DETAILED_EPOCHS:
        raise LineageError(
            f"settings.epoch may be {_MAX_DETAILED_EPOCHS} at most in runs with details; lower it"
        )
    if details and len(details.seeds) > 1 and (fine_tuned or traits.get("distilled")):
        raise rates.error(
            "would give repeats different parents; leave out fine_tuned and distilled, or seeds"
        )
    return Recipe(ranges, user_paths, pipelines, metrics, effects, endings, fine_tuned, details)


def _parse_details(entry: Entry, metrics: Collection[str], shares: Mapping[str, float]) -> Details:
    entry.table([each.name for each in fields(Details) if each.name != "shares"])
    real_size = entry.get("real_size", False).flag()
    scores = entry.get("scores", {}).table()
    scalars = entry.get("scalars", []).items()
    taken = {"loss", "learning_rate", *metrics}
    for each in (*(Entry(name, score.key) for name, score in scores.items()), *scalars):
        if each.text().partition(".")[0] in taken or each.value in taken:
            raise each.error("has the name of another curve; rename it")
        taken.add(each.value)
    if len(scores) + len(scalars) > _MAX_CURVES:
        raise entry.error(f"has over {_MAX_CURVES} scores and scalars; leave some out")
    return Details(
        seeds=tuple(each.integer(0, 2**31 - 1) for each in entry.get("seeds", []).items()),
        evaluate_every=entry.get("evaluate_every", int(real_size)).integer(0),
        scores={name: each.text(("every", "last", "best")) for name, each in scores.items()},
        scalars=tuple(each.value for each in scalars),
        points_per_epoch=entry.get("points_per_epoch", 1).integer(1, 100),
        checkpoints=entry.get("checkpoints", _KEPT if real_size else 1).integer(1, _KEPT),
        kept_evaluations=entry.get("kept_evaluations", _KEPT).integer(1 + len(scores), _KEPT),
        layers=entry.get("layers", real_size).flag(),
        real_size=real_size,
        shares=shares,
    )


def _parse_hyperparameters(entry: Entry) -> dict[str, Range]:
    entry.table(_HYPERPARAMETERS)
    ranges = {
        name: read_range(entry.get(name, usual), read) for name, (read, usual) in _HYPERPARAMETERS.items()
    }
    batch_size, device_num = (int(max(ranges[name].values)) for name in ("batch_size", "device_num"))
    for source in map(str, ranges["dataset"].values):
        if not steps_per_epoch(source, batch_size, device_num):
            raise LineageError(
                f"settings.batch_size {batch_size} on {device_num} device(s) is more than the "
                f"{CORPORA[source].rows} rows of {source}; lower it"
            )
    return ranges


def _nonempty_table_items(entry: Entry) -> list[tuple[str, Entry]]:
    if not entry.table():
        raise entry.error("is empty; add an entry, or leave the table out")
    return list(entry.table().items())


def _flatten_user_table(table: Entry, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Entry]]:
    for name, entry in table.table().items():
        if isinstance(entry.value, dict) and not is_interval(entry.value):
            yield from _flatten_user_table(entry, (*path, name))
        else:
            yield (*path, name), entry


def _parse_pipeline(entry: Entry) -> Pipeline:
    entry.table(("operations", "shuffle"))
    operations = []
    for each in entry.get("operations", []).items():
        name = each.required("name").text()
        operations.append(Operation(name, {key: value for key, value in each.value.items() if key != "name"}))
    return Pipeline(tuple(operations), entry.get("shuffle", 1000).integer(0))


def _parse_metric(entry: Entry) -> Metric:
    entry.table(("best", "worst", "noise"))
    best, worst = entry.get("best", 0.99).number(), entry.get("worst", 0.1).number()
    return Metric(best, worst, entry.get("noise", 0.01).number(0, 0.3))
