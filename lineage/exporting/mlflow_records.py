"""A run in MLflow's terms, with names and values adapted to its limits. Nothing here talks to MLflow."""

from __future__ import annotations

import functools
import hashlib
import json
import math
import posixpath
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from lineage.exporting.contents import Tally, curves_of, datasets_in, params_in, text_metrics
from lineage.query.table.fields import field_of
from lineage.query.table.rows import row_of
from lineage.run import Run, Status
from lineage.values import as_text

OUR_TAGS = "lineage."
# MLflow's own tags, each with the tag of ours that it repeats.
BUILT_IN_TAGS = {
    "mlflow.note.content": "lineage.note",
    "mlflow.parentRunId": "lineage.parent_id",
    "mlflow.source.name": "lineage.script",
    "mlflow.source.git.commit": "lineage.git_commit",
    "mlflow.source.git.repoURL": "lineage.git_remote",
}
_MAX_NAME = 250
_MAX_PARAM = 6000
_MAX_TAG = 5000  # The limit of older servers. Newer ones take 8,000.
_MAX_DATASET_NAME = 500
_MAX_DIGEST = 16  # MLflow takes 36 characters, and the rows follow.
_CONTINUES = " [continued]"
_STATUSES = {
    **dict.fromkeys((Status.RUNNING, Status.SILENT), "RUNNING"),
    **dict.fromkeys((Status.INTERRUPTED, Status.KILLED), "KILLED"),
    Status.FAILED: "FAILED",
}
# MLflow never lets a param change, so while a run trains these are tags.
_STILL_CHANGING = ("epoch", "planned_epochs", "min_learning_rate", "max_learning_rate", "parameter_groups")
_FAMILIES_AS_TAGS = ("evaluations", "inputs", "input_paths")
_Value = TypeVar("_Value")
_Report = Callable[[str], None]


class MetricPoint(NamedTuple):
    """In the order by which MLflow finds a metric's latest value."""

    step: int
    milliseconds: int
    value: float


class DatasetUse(NamedTuple):
    name: str
    digest: str
    source_type: str
    source: str
    profile: str | None
    context: str


@dataclass(frozen=True)
class Record:
    name: str
    status: str
    started: int
    ended: int | None
    params: Mapping[str, str]
    tags: Mapping[str, str]
    metrics: Mapping[str, list[MetricPoint]]
    datasets: list[DatasetUse]

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(vars(self), sort_keys=True).encode()).hexdigest()


def record_of(run: Run, relatives: Mapping[str, str], tally: Tally) -> Record:
    """Return what MLflow is to hold of a run. `relatives` are further facts, such as `parent_id`, as tags."""
    report = functools.partial(tally.adapt, run)
    row, status = row_of(run), _STATUSES.get(run.status, "FINISHED")
    params = {
        name: value
        for name, value in params_in(row).items()
        if status != "RUNNING" or field_of(name).name not in _STILL_CHANGING
    }
    facts = {name: value for name, value in row.items() if name not in params and _is_exported_as_tag(name)}
    facts |= {**text_metrics(run), **relatives, **{f"tag.{tag}": "true" for tag in run.tags}}
    tags = _as_mlflow_texts({OUR_TAGS + name: value for name, value in facts.items()}, _MAX_TAG, report)
    tags |= {theirs: tags[ours] for theirs, ours in BUILT_IN_TAGS.items() if ours in tags}
    metrics = {
        tag: [
            MetricPoint(step, _milliseconds(time), _finite(tag, value, report)) for step, value, time in curve
        ]
        for tag, curve in curves_of(run, tally).items()
    }
    if len(run.name) > _MAX_NAME:
        report(f"the run's name is cut to its last {_MAX_NAME} characters; the tag lineage.run has it whole")
    return Record(
        name=_storable(run.name[-_MAX_NAME:]),
        status=status,
        started=_milliseconds(run.started or run.updated),
        ended=None if status == "RUNNING" else _milliseconds(run.updated or run.started),
        params=_as_mlflow_texts(params, _MAX_PARAM, report),
        tags=tags,
        metrics=_with_allowed_names(metrics, report),
        datasets=_dataset_uses(run, row, unfinished=status == "RUNNING"),
    )


def _is_exported_as_tag(column: str) -> bool:
    field = field_of(column)
    return not field.family or field.name in (*_FAMILIES_AS_TAGS, *_STILL_CHANGING)


def _milliseconds(seconds: float | None) -> int:
    return round(1000 * seconds) if seconds and 0 < seconds < 1e15 else 0


def _finite(tag: str, value: float, report: _Report) -> float:
    """Return a metric's value, with the largest float in place of infinity."""
    if not math.isinf(value):
        return value
    report(f"{tag} is infinite, which MLflow stores as the largest float")
    return math.copysign(sys.float_info.max, value)


def _storable(text: str) -> str:
    """Escape NUL, which databases refuse, and surrogates of non-UTF-8 names, which protobuf refuses."""
    return text.replace("\0", "\\0").encode("utf-8", "backslashreplace").decode()


def _as_mlflow_texts(values: Mapping[str, Any], limit: int, report: _Report) -> dict[str, str]:
    """Return the values as params or tags. A text past the limit goes on under further names."""
    texts, room = {}, limit - len(_CONTINUES)
    for name, value in values.items():
        text = _storable(as_text(value))
        if text != as_text(value):
            report(f"{name} holds characters that MLflow cannot store, which are written as escapes")
        if len(text) <= limit:
            texts[name] = text
            continue
        report(f"{name} is over {limit} characters long, and continues in {name}.part2 and so on")
        for number, start in enumerate(range(0, len(text), room), 1):
            part = text[start : start + room] + _CONTINUES * (start + room < len(text))
            texts[f"{name}.part{number}" if start else name] = part
    return _with_allowed_names(texts, report)


def _with_allowed_names(values: Mapping[str, _Value], report: _Report) -> dict[str, _Value]:
    """Replace the names that MLflow refuses. A new one gets a hash if it is too long, or taken."""
    renamed: dict[str, _Value] = {}
    for name, value in values.items():
        # A server on Windows refuses colons. Its file store takes names for paths.
        new = re.sub(r"[^\w.\- /]", "_", name)
        if posixpath.normpath(new) != new or new.startswith((".", "/")):
            new = re.sub(r"^\.|/|^$", "_", new)
        if len(new) > _MAX_NAME or (new != name and (new in values or new in renamed)):
            new = f"{new[: _MAX_NAME - 9]}-{hashlib.sha256(_storable(name).encode()).hexdigest()[:8]}"
        if new != name:
            report(f"MLflow does not allow the name {name[:_MAX_NAME]!r}, which becomes {new!r}")
        renamed[new] = value
    return renamed


def _dataset_uses(run: Run, row: Mapping[str, Any], *, unfinished: bool) -> list[DatasetUse]:
    """Return the run's datasets. MLflow lists each once, so one that served twice has both contexts."""
    uses: dict[tuple[str, str], DatasetUse] = {}
    for context, dataset, digest in datasets_in(run, row):
        places = [(each.url or each.path, each.digest) for each in dataset.sources]
        for place, known in places or ([("in memory", as_text(digest))] if digest else []):
            if unfinished and not (known and dataset.size):
                continue  # Its digest may still come, and a dataset that was logged cannot change.
            size = dataset.size if len(places) <= 1 else None
            name = _storable(place)[-_MAX_DATASET_NAME:]
            # An experiment keeps one dataset of a name and digest, with the rows of its first run.
            short = (known or "unknown").rpartition(":")[2][:_MAX_DIGEST] + (f"-{size}" if size else "")
            kind = place.partition("://")[0] if "://" in place else "local"
            rows = json.dumps({"num_rows": size}) if size else None
            both = f"{uses[name, short].context}, {context}" if (name, short) in uses else context
            source = json.dumps({"uri": place, "digest": known})
            uses[name, short] = DatasetUse(
                name, short, kind, source, rows, _storable(both)[:_MAX_DATASET_NAME]
            )
    return list(uses.values())
