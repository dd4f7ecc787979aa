"""Record framing: length, checksum of the length, body, checksum of the body."""

from __future__ import annotations

import functools
import mmap
import struct
from collections.abc import Iterator

from google_crc32c import value as crc32c

from lineage.errors import LineageError

_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_HEAD = struct.Struct("<QI")
MAX_RECORD_BYTES = 64 << 20


class DamageError(LineageError):
    """Stored bytes that cannot be trusted. Readers turn this into a warning."""


def _masked_crc(data: bytes) -> int:
    crc: int = crc32c(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


@functools.lru_cache(maxsize=4096)
def _length_crc(length: int) -> int:
    return _masked_crc(_LENGTH.pack(length))


def frame(body: bytes) -> bytes:
    return b"".join((_HEAD.pack(len(body), _length_crc(len(body))), body, _CHECKSUM.pack(_masked_crc(body))))


def bodies(content: bytes | mmap.mmap) -> Iterator[bytes]:
    """Yields each whole record's body, and raises DamageError at the first record that is not whole."""
    offset, size, number = 0, len(content), 1
    while offset < size:
        start = offset + _HEAD.size
        if start > size:
            raise DamageError(f"record {number} is cut off at byte {size}")
        length, checksum = _HEAD.unpack_from(content, offset)
        if checksum != _length_crc(length):
            raise DamageError(f"record {number} has a damaged length at byte {offset}")
        if length > MAX_RECORD_BYTES:
            raise DamageError(f"record {number} claims {length} bytes, over the limit of {MAX_RECORD_BYTES}")
        end = start + length
        if end + _CHECKSUM.size > size:
            raise DamageError(f"record {number} is cut off at byte {size}")
        body = content[start:end]
        if _CHECKSUM.unpack_from(content, end)[0] != _masked_crc(body):
            raise DamageError(f"record {number} fails its checksum at byte {offset}")
        yield body
        offset, number = end + _CHECKSUM.size, number + 1
