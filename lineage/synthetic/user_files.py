"""Reading recipes and params, with errors that name the key of a mistake."""

from __future__ import annotations

import difflib
import json
import math
import reprlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError

_MAX_BYTES = 16 << 20


def read_text(path: StrPath) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise LineageError(f"{path} is over the limit of {_MAX_BYTES >> 20} MiB; is it the right file?")
        return content.decode(json.detect_encoding(content)).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise LineageError(f"{path}: {error.strerror}; give a file that can be read") from None
    except UnicodeDecodeError as error:
        raise LineageError(f"{path}: byte {error.start} is not UTF-8; save the file as UTF-8") from None


def not_among(given: object, choices: Collection[Any]) -> str:
    """The end of an error about a name that is none of `choices`."""
    names = [str(choice) for choice in choices]
    close = difflib.get_close_matches(str(given), names, n=1)
    return f"choose from {', '.join(names)}" + (f" (did you mean {close[0]}?)" if close else "")


@dataclass(frozen=True)
class Entry:
    """A value in a document, which knows its key."""

    value: Any
    key: str = ""

    def error(self, problem: str) -> LineageError:
        return LineageError(f"{self.key or 'the top level'} {problem}")

    def wrong(self, expected: str) -> LineageError:
        return self.error(f"must be {expected}, not {reprlib.repr(self.value)}")

    def table(self, keys: Collection[str] | None = None) -> dict[str, Entry]:
        if not isinstance(self.value, Mapping):
            raise self.wrong("a table of names and values")
        members = {name: self._member(name) for name in self.value}
        for name, member in members.items():
            if keys is not None and name not in keys:
                raise member.error(f"is not a known key; {not_among(name, keys)}")
        return members

    def required(self, name: str) -> Entry:
        if name not in self.table():
            raise self.error(f"lacks the key {name}; add it")
        return self._member(name)

    def get(self, name: str, default: Any) -> Entry:
        return self._member(name, default)

    def _member(self, name: str, default: Any = None) -> Entry:
        return Entry(self.value.get(name, default), f"{self.key}.{name}" if self.key else str(name))

    def items(self) -> list[Entry]:
        if not isinstance(self.value, list):
            raise self.wrong("a list")
        return [Entry(item, f"{self.key}[{index}]") for index, item in enumerate(self.value)]

    def text(self, choices: Collection[str] | None = None) -> str:
        if not isinstance(self.value, str) or self.value in ("", "None"):
            raise self.wrong("a name in quotes")
        if choices is not None and self.value not in choices:
            raise self.error(f"cannot be {self.value!r}; {not_among(self.value, choices)}")
        return self.value

    def number(self, low: float = -1e30, high: float = 1e30) -> float:
        if type(self.value) not in (int, float) or not low <= self.value <= high:
            raise self.wrong(f"a number from {low:g} to {high:g}")
        return float(self.value)

    def whole(self, low: int, high: float = math.inf) -> int:
        if type(self.value) is not int or not low <= self.value <= high:
            raise self.wrong(f"a whole number from {low}" + (f" to {high}" if high < math.inf else ""))
        return self.value
