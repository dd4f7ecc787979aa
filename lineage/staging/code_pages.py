"""The encoding of names in an archive that does not declare one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

_GBK = "gb18030"
_FIRST_OF_THREE_BYTES = "\u0800"


def encoding_of(names: Iterable[bytes], *, from_windows: bool) -> str:
    """One for the whole archive, so that a folder has the same name in each of its members."""
    looks_chinese = False
    for name in names:
        try:
            text = name.decode("utf-8")
        except UnicodeDecodeError:
            return _GBK
        looks_chinese = looks_chinese or max(text, default="") >= _FIRST_OF_THREE_BYTES
    # Many GBK words are valid UTF-8 too, for letters of two bytes: 图片 reads as Greek and Latin.
    return _GBK if from_windows and not looks_chinese else "utf-8"


def decoded(name: bytes, encoding: str) -> str:
    for choice in (encoding, _GBK):
        with contextlib.suppress(UnicodeDecodeError):
            return name.decode(choice)
    return name.decode("cp437")
