"""Ways to spoil a lineage file: accidents, and the inputs that our writers take care never to write."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lineage.run import Run
from lineage.summary.records import bodies, frame
from lineage.summary.schema import LineageEvent
from lineage.synthetic.fake import File, lineage_file


@dataclass(frozen=True)
class Damage:
    spoil: Callable[[File], File]
    readable: bool
    """Whether our reader still gets every value, with no warning."""
    in_mindinsight: str

    def description(self, kind: str, run: Run) -> dict[str, Any]:
        name = self.spoil(lineage_file(run)).name
        return {"kind": kind, "file": name, "readable": self.readable, "in_mindinsight": self.in_mindinsight}


def _content(change: Callable[[bytes], bytes]) -> Callable[[File], File]:
    return lambda file: File(file.name, change(file.content))


def _event(field: str, change: Callable[[Any], object]) -> Callable[[File], File]:
    """Changes what MindInsight reads in one record. The checksums and our extension stay right."""

    def changed(body: bytes) -> bytes:
        event = LineageEvent.FromString(body)
        if event.HasField(field):
            change(getattr(event, field))
        return frame(event.SerializeToString())

    return _content(lambda content: b"".join(map(changed, bodies(content))))


def _flip_bit(content: bytes) -> bytes:
    """In the first letter of the optimizer's field, so that the file still parses and says something else."""
    training = LineageEvent.FromString(list(bodies(content))[1]).train_lineage
    place = content.index(training.hyper_parameters.SerializeToString()) + 2
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


def _strip_operations(graph: Any) -> None:
    graph.ClearField("operations")
    for child in graph.children:
        _strip_operations(child)


def _metric(text: bytes) -> Callable[[File], File]:
    return _event("evaluation_lineage", lambda message: setattr(message, "metric", text))


def _in_milliseconds(file: File) -> File:
    return File(re.sub(r"summary\.[0-9]+", r"\g<0>000", file.name), file.content)


_DROPPED, _WITH_OLDER = "the run is dropped", "the run and all older ones fail to load"
CASES = {
    "torn": Damage(_content(lambda content: content[:-10]), False, _DROPPED),
    "bit-flip": Damage(_content(_flip_bit), False, "the optimizer is wrong"),
    "empty-file": Damage(_content(lambda content: b""), False, _DROPPED),
    "not-protobuf": Damage(_content(lambda content: content + frame(b"\xff" * 16)), False, _DROPPED),
    "empty-user-values": Damage(_event("user_defined_info", lambda info: info.Clear()), True, _WITH_OLDER),
    "invalid-metric": Damage(_metric(b"{'Accuracy': 0.9}"), True, _WITH_OLDER),
    "nan-metric": Damage(_metric(b'{"Accuracy": NaN}'), True, "sorting by the metric is wrong"),
    "infinite-loss": Damage(
        _event("train_lineage", lambda message: setattr(message.algorithm, "loss", math.inf)),
        True,
        "loss vanishes from the importance chart",
    ),
    "map-without-operations": Damage(
        _event("dataset_graph", _strip_operations), True, "the dataset lineage page is empty"
    ),
    "milliseconds-in-name": Damage(_in_milliseconds, True, "no run loads"),
}
