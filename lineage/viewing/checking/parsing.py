"""One lineage file as MindInsight parses it: with no checksums, and all or nothing."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import DecodeError, Message

from lineage.summary.schema import LineageEvent, from_wire
from lineage.viewing.checking.findings import ChokeError, DropError

_HEAD = struct.Struct("<Q4x")
_CHECKSUM_BYTES = 4
_UNKNOWN_TO_MINDINSIGHT = ("extension", "padding")


@dataclass
class Parsed:
    """The last event of each kind, and every event of user values."""

    training: Any = None
    evaluation: Any = None
    graph: Any = None
    user: list[Any] = field(default_factory=list)


def parse_file(content: bytes) -> Parsed:
    parsed = Parsed()
    for number, body in enumerate(_bodies(content), 1):
        try:
            event = LineageEvent.FromString(body)
            _decode_text(event)
        except (DecodeError, RecursionError):
            raise DropError(f"record {number} is no lineage event") from None
        except UnicodeDecodeError:
            # Protobuf's C++ parser, which those Pythons get, lets it through to fail later.
            risk = "under Python 3.10 or older this can break every run"
            raise DropError(f"record {number} holds text that is not UTF-8 ({risk})") from None
        if event.HasField("train_lineage"):
            parsed.training = event.train_lineage
        elif event.HasField("evaluation_lineage"):
            parsed.evaluation = event.evaluation_lineage
        elif event.HasField("dataset_graph"):
            parsed.graph = event.dataset_graph
        elif event.HasField("user_defined_info"):
            parsed.user.append(event.user_defined_info)
    return parsed


def _bodies(content: bytes) -> Iterator[bytes]:
    offset, number = 0, 1
    while offset < len(content):
        start = offset + _HEAD.size
        end = start + _HEAD.unpack_from(content, offset)[0] if start <= len(content) else start
        if end + _CHECKSUM_BYTES > len(content):
            raise DropError(f"record {number} runs past the end of the file")
        yield content[start:end]
        offset, number = end + _CHECKSUM_BYTES, number + 1


def _decode_text(message: Any) -> None:
    """What our schema calls bytes is text in MindInsight's."""
    for descriptor, value in message.ListFields():
        if descriptor.type == descriptor.TYPE_MESSAGE:
            for each in [value] if isinstance(value, Message) else value:
                _decode_text(each)
        elif descriptor.type == descriptor.TYPE_BYTES and descriptor.name not in _UNKNOWN_TO_MINDINSIGHT:
            for each in [value] if isinstance(value, bytes) else value:
                each.decode()


def crowded_user_keys(values: Any) -> Iterator[str]:
    """The keys that share an entry, of which MindInsight keeps one. Raises where it would."""
    if not values.user_info:
        raise ChokeError("its user values hold an empty dict")
    for entry in values.user_info:
        if entry.user_info:
            raise ChokeError("its user values hold an entry without a key")
        pairs = [*entry.map_dict, *entry.map_int32, *entry.map_str, *entry.map_double]
        if len(keys := dict.fromkeys(from_wire(pair.key) for pair in pairs)) > 1:
            yield from keys
        for pair in entry.map_dict:
            yield from crowded_user_keys(pair.value)
