"""The row that MindInsight makes of one folder's files."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lineage.summary.names import in_order
from lineage.summary.reader import read_file
from lineage.summary.records import DamageError
from lineage.viewing.checking.discovery import real_entries, seconds_in_name
from lineage.viewing.checking.findings import ChokeError, DropError
from lineage.viewing.checking.parsing import Parsed, crowded_user_keys, parse_file

Fault = tuple[str, str]
"""A file's name, and what is wrong."""


@dataclass
class Row:
    used: list[str] = field(default_factory=list)
    """The files whose values are in the row. Without any there is no row."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The files that MindInsight gave up on, and why."""
    choke: Fault | None = None
    trained: bool = False
    metrics: Any = None
    spoilers: dict[str, Fault] = field(default_factory=dict)
    """What breaks a page that all runs share, by the part of the row that it is in."""
    losses: list[Fault] = field(default_factory=list)


def load_row(folder: str) -> Row:
    row = Row()
    paths = {entry.name: entry.path for entry in real_entries(folder) if entry.is_file()}
    names = []
    for name in paths:
        try:
            if seconds_in_name(name) is not None and name.endswith("_lineage"):
                names.append(name)
        except (ValueError, OSError):
            return Row(choke=(name, "the number in its name is no time in seconds"))
    for name in in_order(names):
        try:
            _apply(name, parse_file(_content(paths[name])), row)
        except DropError as error:
            row.skipped[name] = str(error)
        except ChokeError as error:
            return Row(choke=(name, str(error)))
    return row


def _content(path: str) -> bytes:
    try:
        content = read_file(path)
    except FileNotFoundError:
        raise DropError("it has just been removed") from None
    except OSError as error:
        raise ChokeError(f"it cannot be read ({error.strerror})") from None
    except DamageError:
        raise DropError("it is too large to tell what MindInsight would do") from None
    if not content:
        raise DropError("it is empty")
    return content


def _apply(name: str, file: Parsed, row: Row) -> None:
    crowded = [key for values in file.user for key in crowded_user_keys(values)]
    if file.training is not None or file.graph is not None:
        row.used, row.metrics, row.spoilers, row.losses = [], None, {}, []
        if row.trained and file.training is None:
            row.losses.append(
                (name, "its pipeline, written without a training, wipes the training before it")
            )
        row.trained = file.training is not None
    elif file.evaluation is None:
        raise DropError("it holds no training, evaluation or pipeline")
    row.used.append(name)
    if crowded:
        row.losses.append((name, f"of the user values {', '.join(crowded)}, only one to an entry is kept"))
    if file.evaluation is not None:
        row.metrics = _metrics(file.evaluation, row.metrics)
        row.spoilers.pop("metrics", None)
    row.spoilers.update((part, (name, cause)) for part, cause in _spoilers(file, row.metrics))


def _metrics(evaluation: Any, earlier: Any) -> Any:
    if earlier and not evaluation.HasField("metric"):
        raise ChokeError("its evaluation has no metrics, after one that has")
    try:
        return json.loads(evaluation.metric.decode() or "{}")
    except (ValueError, RecursionError):
        raise ChokeError("its metrics are not JSON") from None


def _spoilers(file: Parsed, metrics: Any) -> Iterator[tuple[str, str]]:
    if file.training is not None and math.isinf(file.training.algorithm.loss):
        yield "loss", "its loss is infinite, which takes loss off the importance chart"
    if file.evaluation is not None:
        if not isinstance(metrics, dict):
            yield "metrics", "its metrics are no JSON object, which breaks the importance chart"
        elif nans := [
            key for key, value in metrics.items() if isinstance(value, float) and math.isnan(value)
        ]:
            yield "metrics", f"its metric {nans[0]} is NaN, which makes sorting by it wrong"
    if file.graph is not None and _has_bare_map(file.graph):
        yield "pipeline", "its pipeline has a MapDataset without operations, which empties the dataset page"


def _has_bare_map(stage: Any) -> bool:
    is_map = any((text.key, text.value) == (b"op_type", b"MapDataset") for text in stage.parameter.texts)
    return (is_map and not stage.operations) or any(map(_has_bare_map, stage.children))
