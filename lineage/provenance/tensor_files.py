"""Where the tensors lie in a `.ckpt`, safetensors, MindIR or ONNX file.

Files are read without MindSpore or onnx, and only in part: each is one message of up to gigabytes.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

Shape = tuple[int, ...]
_Field = tuple[int, int, int, int]  # Number, wire type, and start and end, or an integer's value twice.

_MAX_HEADER_BYTES = 1 << 25
_MAX_NAME_BYTES = 4096
_MAX_FIELDS = 500_000
_MAX_DIMENSIONS = 64
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_GRAPH = 7  # In the model of both MindIR and ONNX.


class StoredTensor(NamedTuple):
    name: str
    shape: Shape
    start: int
    end: int | None
    """None for the end of the file."""
    location: str | None = None
    """The file that holds it, relative to the graph's, if an export keeps its tensors apart."""


class _Message:
    """The fields of one protobuf message in a file. Their content is read only on request."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self.file, self.fields = file, list(_read_fields(file, start, end))
        self.spans = {number: (first, last) for number, kind, first, last in self.fields if kind == _SIZED}

    def child(self, number: int) -> _Message:
        return _Message(self.file, *self.spans[number])

    def text(self, number: int) -> str:
        """Returns the start of a field's text, or '' if it is missing."""
        start, end = self.spans.get(number, (0, 0))
        self.file.seek(start)
        return self.file.read(min(end - start, _MAX_NAME_BYTES)).decode()

    def shape(self) -> Shape:
        """Returns the dimensions in field 1, whether each has a field or all are packed into one."""
        shape = []
        for number, kind, start, end in self.fields:
            if (number, kind) == (1, _VARINT):
                shape.append(start)
            elif number == 1:
                self.file.seek(start)
                while self.file.tell() < end and len(shape) < _MAX_DIMENSIONS:
                    shape.append(_read_varint(self.file))
        return tuple(shape[:_MAX_DIMENSIONS])


def tensors_in(file: BinaryIO) -> Iterator[StoredTensor]:
    """Yields a file's tensors, and tells the format by the content. Stops at damage, without an error."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(9)
    header_bytes = int.from_bytes(head[:8], "little")
    if head[8:] == b"{" and header_bytes <= min(size, _MAX_HEADER_BYTES):
        tensors = _safetensors_tensors(file, header_bytes)
    else:
        tensors = _protobuf_tensors(file, size)
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        yield from tensors


def first_bytes(file: BinaryIO, tensor: StoredTensor, count: int) -> bytes | None:
    """Returns a tensor's first `count` bytes, or None if the file does not hold all of the tensor."""
    if tensor.location is not None:
        # A graph must not make us read outside its own folder, or wait on a pipe.
        path = os.path.join(os.path.dirname(file.name), tensor.location)
        if os.path.isabs(tensor.location) or ".." in tensor.location.split("/") or not os.path.isfile(path):
            return None
        with open(path, "rb") as external:
            return first_bytes(external, tensor._replace(location=None), count)
    size = file.seek(0, os.SEEK_END)
    end = size if tensor.end is None else tensor.end
    if not 0 <= tensor.start <= end <= size:
        return None
    file.seek(tensor.start)
    return file.read(min(count, end - tensor.start))


def _safetensors_tensors(file: BinaryIO, header_bytes: int) -> Iterator[StoredTensor]:
    file.seek(8)
    for name, entry in json.loads(file.read(header_bytes)).items():
        if name != "__metadata__":
            start, end = (8 + header_bytes + int.__index__(offset) for offset in entry["data_offsets"])
            yield StoredTensor(name, tuple(map(int.__index__, entry["shape"])), start, end)


def _protobuf_tensors(file: BinaryIO, size: int) -> Iterator[StoredTensor]:
    """Tells the format by field 1: ONNX's version as a number, MindIR's as text, or a checkpoint's entry."""
    number, kind, _, _ = next(_read_fields(file, 0, size), (0, 0, 0, 0))
    if number != 1:
        return
    if kind == _SIZED and file.read(1) == b"\n":  # The file now stands at the field's content.
        yield from _ckpt_tensors(_repeated(file, _read_fields(file, 0, size), 1))
        return
    listed, read = (5, _onnx_tensor) if kind == _VARINT else (3, _mindir_tensor)
    for number, kind, start, end in _read_fields(file, 0, size):
        if (number, kind) == (_GRAPH, _SIZED):
            for tensor in _repeated(file, _read_fields(file, start, end), listed):
                yield from read(tensor)


def _ckpt_tensors(entries: Iterable[_Message]) -> Iterator[StoredTensor]:
    """Reads entries of {1: name, 2: {repeated 1: dimension, 2: type, 3: content}}."""
    seen = set()
    for entry in entries:
        # MindSpore cuts a large tensor into several entries of one name.
        if 2 in entry.spans and (name := entry.text(1)) not in seen:
            seen.add(name)
            if content := (tensor := entry.child(2)).spans.get(3):
                yield StoredTensor(name, tensor.shape(), *content)


def _mindir_tensor(tensor: _Message) -> Iterator[StoredTensor]:
    """Reads {repeated 1: dimension, 7: name, 9: content, 12: {1: file, 2: offset, 3: length}}."""
    name = tensor.text(7).rpartition(":")[2]
    if 12 in tensor.spans:
        place = tensor.child(12)
        numbers = {number: value for number, kind, value, _ in place.fields if kind == _VARINT}
        offset = numbers.get(2, 0)
        yield StoredTensor(name, tensor.shape(), offset, offset + numbers[3], place.text(1))
    elif 9 in tensor.spans:
        yield StoredTensor(name, tensor.shape(), *tensor.spans[9])


def _onnx_tensor(tensor: _Message) -> Iterator[StoredTensor]:
    """Reads {repeated 1: dimension, 4: floats, 8: name, 9: content, 10: doubles, repeated 13: pairs}."""
    place = {pair.text(1): pair.text(2) for pair in _repeated(tensor.file, tensor.fields, 13)}
    if "location" in place:
        offset = int(place.get("offset", 0))
        end = offset + int(place["length"]) if "length" in place else None
        yield StoredTensor(tensor.text(8), tensor.shape(), offset, end, place["location"])
    elif content := tensor.spans.get(9) or tensor.spans.get(4) or tensor.spans.get(10):
        yield StoredTensor(tensor.text(8), tensor.shape(), *content)


def _repeated(file: BinaryIO, fields: Iterable[_Field], wanted: int) -> Iterator[_Message]:
    """Yields the messages that are among the fields under the wanted number."""
    return (
        _Message(file, start, end)
        for number, kind, start, end in fields
        if (number, kind) == (wanted, _SIZED)
    )


def _read_fields(file: BinaryIO, position: int, end: int) -> Iterator[_Field]:
    """Yields the protobuf fields between two offsets, and skips their content. Raises ValueError."""
    for _ in range(_MAX_FIELDS):
        if position >= end:
            return
        file.seek(position)
        number, kind = divmod(_read_varint(file), 8)
        value = _read_varint(file) if kind in (_VARINT, _SIZED) else _FIXED_BYTES[kind]
        start = file.tell()
        position = start if kind == _VARINT else start + value
        if position > end or not number:
            raise ValueError("not a protobuf message")
        yield (number, kind, value, value) if kind == _VARINT else (number, kind, start, position)


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        (byte,) = file.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("not a protobuf message")
