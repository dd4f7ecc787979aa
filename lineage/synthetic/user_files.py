"""Reading recipes and params, with errors that name the key of a mistake."""

from __future__ import annotations

import difflib
import json
import math
import re
import reprlib
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.values import MAX_DEPTH, MAX_ITEMS, plain

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MAX_TOML_KIB = 256
_MAX_KEY_LENGTH = 1000
_MAX_NESTING = MAX_DEPTH - 2
# Each closing quote is optional, so that no match fails and is tried again from the next character.
_TOML_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*"{0,5}|"(?:[^"\\\n]|\\.)*"?'
    r"|'''(?:[^']|'(?!''))*'{0,5}|'[^'\n]*'?|#[^\n]*",
    re.DOTALL,
)


def read_toml(path: StrPath) -> Entry:
    """Reads a TOML file. Raises LineageError if it is malformed, too large or nested too deep."""
    text = read_text(path, _MAX_TOML_KIB)
    try:
        _refuse_long_dotted_keys(text)
        document = tomllib.loads(text)
        _check_size_limits(Entry(document), 0)
    except ValueError as error:
        raise LineageError(f"{path} is not TOML: {error}; correct it there") from None
    except RecursionError:
        raise LineageError(f"{path} is nested over {_MAX_NESTING} deep; flatten it") from None
    except LineageError as error:
        raise LineageError(f"{path}: {error}") from None
    return Entry(plain(document))


def _refuse_long_dotted_keys(text: str) -> None:
    """Raises LineageError for them before parsing, since tomllib's cost is the square of their parts."""
    bare = _TOML_STRING_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text)
    for number, line in enumerate(bare.split("\n"), 1):
        if any(piece.count(".") >= _MAX_NESTING for piece in re.split("[=,]", line)):
            raise LineageError(f"line {number} has a key of over {_MAX_NESTING} dotted parts; shorten it")


def _check_size_limits(entry: Entry, depth: int) -> None:
    if depth > _MAX_NESTING:
        raise entry.error(f"is nested over {_MAX_NESTING} deep; flatten it")
    if isinstance(entry.value, list) and len(entry.value) > MAX_ITEMS:
        raise entry.error(f"has over {MAX_ITEMS} items; use a range")
    if isinstance(entry.value, (dict, list)):
        for member in entry.items() if isinstance(entry.value, list) else entry.table().values():
            _check_size_limits(member, depth + 1)


def read_text(path: StrPath, max_kib: int) -> str:
    """Reads a file in UTF-8, -16 or -32. Raises LineageError if it is unreadable or too large."""
    try:
        with open(path, "rb") as file:
            content = file.read((max_kib << 10) + 1)
        if len(content) > max_kib << 10:
            raise LineageError(f"{path} is over the limit of {max_kib:,} KiB; is it the right file?")
        return content.decode(json.detect_encoding(content)).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise LineageError(f"{path}: {error.strerror}; give a file that can be read") from None
    except UnicodeDecodeError as error:
        raise LineageError(f"{path}: byte {error.start} is not UTF-8; save the file as UTF-8") from None


def choices_hint(given: object, choices: Collection[Any]) -> str:
    """Returns the end of an error about a name that is none of `choices`."""
    names = [str(choice) for choice in choices]
    close = difflib.get_close_matches(str(given), names, n=1)
    return f"choose from {', '.join(names)}" + (f" (did you mean {close[0]}?)" if close else "")


@dataclass(frozen=True)
class Entry:
    """A value in a document, with its key. A method that reads it raises LineageError if it is unfit."""

    value: Any
    key: str = ""

    def error(self, problem: str) -> LineageError:
        """Returns an error that names the key and the problem."""
        return LineageError(f"{self.key or 'the top level'} {problem}")

    def type_error(self, expected: str) -> LineageError:
        """Returns an error that says what the value must be."""
        return self.error(f"must be {expected}, not {reprlib.repr(self.value)}")

    def table(self, keys: Collection[str] | None = None) -> dict[str, Entry]:
        """Returns a table's members. With `keys`, no others are allowed."""
        if not isinstance(self.value, Mapping):
            raise self.type_error("a table of names and values")
        members = {name: self._member(name) for name in self.value}
        for name, member in members.items():
            if keys is not None and name not in keys:
                raise member.error(f"is not a known key; {choices_hint(name, keys)}")
        return members

    def required(self, name: str) -> Entry:
        """Returns a member that the table must have."""
        if name not in self.table():
            raise self.error(f"lacks the key {name}; add it")
        return self._member(name)

    def get(self, name: str, default: Any) -> Entry:
        """Returns a member of the table, or else the default."""
        return self._member(name, default)

    def _member(self, name: str, default: Any = None) -> Entry:
        key = f"{self.key}.{name}" if self.key else str(name)
        if len(key) > _MAX_KEY_LENGTH:  # Each of its members would hold a copy.
            raise LineageError(f"the key {key[:40]}... is over {_MAX_KEY_LENGTH} characters long; shorten it")
        return Entry(self.value.get(name, default), key)

    def items(self) -> list[Entry]:
        """Returns a list's items."""
        if not isinstance(self.value, list):
            raise self.type_error("a list")
        return [Entry(item, f"{self.key}[{index}]") for index, item in enumerate(self.value)]

    def text(self, choices: Collection[str] | None = None) -> str:
        """Returns a name, which must be one of `choices` if those are given."""
        if not isinstance(self.value, str) or self.value in ("", "None"):
            raise self.type_error("a name in quotes")
        if choices is not None and self.value not in choices:
            raise self.error(f"cannot be {reprlib.repr(self.value)}; {choices_hint(self.value, choices)}")
        return self.value

    def flag(self) -> bool:
        """Returns true or false."""
        if not isinstance(self.value, bool):
            raise self.type_error("true or false")
        return self.value

    def number(self, low: float = -1e30, high: float = 1e30) -> float:
        """Returns a number from `low` to `high`."""
        if type(self.value) not in (int, float) or not low <= self.value <= high:
            raise self.type_error(f"a number from {low:g} to {high:g}")
        return float(self.value)

    def integer(self, low: int, high: float = math.inf) -> int:
        """Returns a whole number from `low` to `high`."""
        if type(self.value) is not int or not low <= self.value <= high:
            raise self.type_error(f"a whole number from {low}" + (f" to {high}" if high < math.inf else ""))
        return self.value
