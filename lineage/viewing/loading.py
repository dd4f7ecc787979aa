"""The row that MindInsight 2.3.1 makes of a folder, worked out without it. The tests compare the two."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import DecodeError, Message

from lineage.summary.decode import decode_run
from lineage.summary.names import in_order
from lineage.summary.reader import read_file
from lineage.summary.records import DamageError
from lineage.summary.schema import LineageEvent, from_wire
from lineage.viewing.discovery import real_entries, seconds_in_name

_HEAD = struct.Struct("<Q4x")
_CHECKSUM_BYTES = 4
_UNKNOWN_TO_MINDINSIGHT = ("extension", "padding")
FileFault = tuple[str, str]
"""A file's name, and what is wrong."""


class ChokeError(Exception):
    """MindInsight raises here, and stops loading."""


class DropError(Exception):
    """MindInsight gives up on the file, and goes on."""


@dataclass
class Parsed:
    """The last event of each kind, and every event of user values."""

    training: Any = None
    evaluation: Any = None
    graph: Any = None
    user: list[Any] = field(default_factory=list)
    is_ours: bool = False
    is_step: bool = False


def _parse_as_mindinsight(content: bytes) -> Parsed:
    parsed = Parsed()
    for number, body in enumerate(_unchecked_record_bodies(content), 1):
        try:
            event = LineageEvent.FromString(body)
            _require_utf8(event)
        except (DecodeError, RecursionError):
            raise DropError(f"record {number} is no lineage event") from None
        except UnicodeDecodeError:
            # Up to Python 3.10 protobuf uses its C++ parser, which accepts such text and fails on it later.
            risk = "under Python 3.10 or older this can break every run"
            raise DropError(f"record {number} holds text that is not UTF-8 ({risk})") from None
        parsed.is_ours |= event.HasField("extension")
        if event.HasField("train_lineage"):
            parsed.training = event.train_lineage
        elif event.HasField("evaluation_lineage"):
            parsed.evaluation = event.evaluation_lineage
        elif event.HasField("dataset_graph"):
            parsed.graph = event.dataset_graph
        elif event.HasField("user_defined_info"):
            parsed.user.append(event.user_defined_info)
    run = decode_run(content).run if parsed.is_ours and parsed.user and parsed.training is None else None
    parsed.is_step = bool(run and run.is_step)
    return parsed


def _unchecked_record_bodies(content: bytes) -> Iterator[bytes]:
    offset, number = 0, 1
    while offset < len(content):
        start = offset + _HEAD.size
        end = start + _HEAD.unpack_from(content, offset)[0] if start <= len(content) else start
        if end + _CHECKSUM_BYTES > len(content):
            raise DropError(f"record {number} runs past the end of the file")
        yield content[start:end]
        offset, number = end + _CHECKSUM_BYTES, number + 1


def _require_utf8(message: Any) -> None:
    """Raises UnicodeDecodeError where MindInsight would: our schema's bytes are text in its own."""
    for descriptor, value in message.ListFields():
        if descriptor.type == descriptor.TYPE_MESSAGE:
            for each in [value] if isinstance(value, Message) else value:
                _require_utf8(each)
        elif descriptor.type == descriptor.TYPE_BYTES and descriptor.name not in _UNKNOWN_TO_MINDINSIGHT:
            for each in [value] if isinstance(value, bytes) else value:
                each.decode()


def _colliding_user_keys(values: Any) -> Iterator[str]:
    """Yields the keys that share an entry, of which MindInsight keeps one. Raises where it would."""
    if not values.user_info:
        raise ChokeError("its user values hold an empty dict")
    for entry in values.user_info:
        if entry.user_info:
            raise ChokeError("its user values hold an entry without a key")
        pairs = [*entry.map_dict, *entry.map_int32, *entry.map_str, *entry.map_double]
        if len(keys := dict.fromkeys(from_wire(pair.key) for pair in pairs)) > 1:
            yield from keys
        for pair in entry.map_dict:
            yield from _colliding_user_keys(pair.value)


@dataclass
class Row:
    used: list[str] = field(default_factory=list)
    """The files whose values are in the row. Without any there is no row."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The files that MindInsight gave up on, and why."""
    choke: FileFault | None = None
    """What stops MindInsight's loading at this folder."""
    trained: bool = False
    metrics: Any = None
    breaks_pages: dict[str, FileFault] = field(default_factory=dict)
    """What breaks a page that all runs share, by the part of the row that it is in."""
    left_out: list[FileFault] = field(default_factory=list)
    """What the files hold and the row does not."""


def load_row(folder: str) -> Row:
    """Returns what MindInsight would make of a folder's lineage files."""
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
            _add_file_to_row(name, _parse_as_mindinsight(_read_as_mindinsight(paths[name])), row)
        except DropError as error:
            row.skipped[name] = str(error)
        except ChokeError as error:
            return Row(choke=(name, str(error)))
    return row


def _read_as_mindinsight(path: str) -> bytes:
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


def _add_file_to_row(name: str, file: Parsed, row: Row) -> None:
    colliding = [key for values in file.user for key in _colliding_user_keys(values)]
    if file.training is not None or file.graph is not None:
        row.used, row.metrics, row.breaks_pages, row.left_out = [], None, {}, []
        if row.trained and file.training is None:
            row.left_out.append(
                (name, "its pipeline, written without a training, wipes the training before it")
            )
        row.trained = file.training is not None
    elif file.evaluation is None:
        if file.is_ours and (file.is_step or not file.user):
            return  # A step, or a file that a later process exported. MindInsight has no place for those.
        raise DropError("it holds no training, evaluation or pipeline")
    row.used.append(name)
    if colliding:
        row.left_out.append(
            (name, f"of the user values {', '.join(colliding)}, only one to an entry is kept")
        )
    if file.evaluation is not None:
        row.metrics = _parse_metrics(file.evaluation, row.metrics)
        row.breaks_pages.pop("metrics", None)
    row.breaks_pages.update(
        (part, (name, cause)) for part, cause in _faults_that_break_pages(file, row.metrics)
    )


def _parse_metrics(evaluation: Any, earlier: Any) -> Any:
    if earlier and not evaluation.HasField("metric"):
        raise ChokeError("its evaluation has no metrics, after one that has")
    try:
        return json.loads(evaluation.metric.decode() or "{}")
    except (ValueError, RecursionError):
        raise ChokeError("its metrics are not JSON") from None


def _faults_that_break_pages(file: Parsed, metrics: Any) -> Iterator[tuple[str, str]]:
    if file.training is not None and math.isinf(file.training.algorithm.loss):
        yield "loss", "its loss is infinite, which takes loss off the importance chart"
    if file.evaluation is not None:
        if not isinstance(metrics, dict):
            yield "metrics", "its metrics are no JSON object, which breaks the importance chart"
        elif nans := [
            key for key, value in metrics.items() if isinstance(value, float) and math.isnan(value)
        ]:
            yield "metrics", f"its metric {nans[0]} is NaN, which makes sorting by it wrong"
    if file.graph is not None and _has_map_without_operations(file.graph):
        yield "pipeline", "its pipeline has a MapDataset without operations, which empties the dataset page"


def _has_map_without_operations(stage: Any) -> bool:
    is_map = any((text.key, text.value) == (b"op_type", b"MapDataset") for text in stage.parameter.texts)
    return (is_map and not stage.operations) or any(map(_has_map_without_operations, stage.children))
