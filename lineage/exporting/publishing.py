"""Making recorded values fit to publish: without hosts and private paths, and inert in Markdown and YAML."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from lineage.values import as_text

_HOST = "<host>"
_PATH_START = (
    r"(?:[A-Za-z][\w+]{0,15}://?|[\w.-]{1,64}@[\w.-]{1,255}:|~\w{0,32}/|[A-Za-z]:\\|\\\\|(?:\.\.[/\\])+|/)"
)
_WHOLE_PATH = re.compile(rf"(-{{0,2}}[\w.-]{{1,64}}=)?({_PATH_START}[^,;=:]*)", re.DOTALL)
_PATH_IN_TEXT = re.compile(
    rf"""(?:(?<![\w.~/\\…*)-])|(?<=(?<![\w-])-\w)){_PATH_START}(?:[^\s"',;:<>)\]}}]|:(?![/~])){{1,4096}}"""
)
# What stands before the first name that is worth showing: a URL's host, a drive, a share or a home folder.
_PRIVATE_START = re.compile(
    r"^(?:[\w+]+://?[^/]*|[\w.-]+@[\w.-]+:|~\w*|//[^/]+)?(?:.*/(?:home\w*|Users)/[^/]+)?"
)
_ADDRESS = re.compile(
    r"(?<![\w.])(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?![\w.])|[\w.-]{1,64}@[\w-]{1,63}(?:\.[A-Za-z][\w-]{0,62})+)"
)
_NAMES_A_HOST = re.compile(r"(?i)(?:^|[-_.])(?:host|hostname|addr|address|endpoint|server|ip)s?$")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#{}!]|(?<![^\W_])_|_(?![^\W_])")


class Publisher:
    """Hides the given host names, and whatever looks like a host, an address, a URL or an absolute path."""

    def __init__(self, hosts: Iterable[str | None]) -> None:
        # The first part of a host that is called by its address, such as 10, is only a number.
        parts = {name for host in hosts if host for name in (host, host.partition(".")[0])}
        names = sorted((name for name in parts if name and not name.isdigit()), key=len, reverse=True)
        choices = "|".join(map(re.escape, names)) or "(?!)"
        self._hosts = re.compile(rf"(?<![A-Za-z0-9])(?:{choices})(?![A-Za-z0-9])", re.IGNORECASE)

    def value(self, value: Any, name: str = "") -> Any:
        """`name` is the setting or flag that the value goes under."""
        if isinstance(value, Mapping):
            return {self.text(key): self.value(each, key) for key, each in value.items()}
        if isinstance(value, (list, tuple)):
            flags = [each if str(each).startswith("-") and "=" not in str(each) else name for each in value]
            return [self.value(each, str(flag)) for flag, each in zip([name, *flags], value)]
        if not isinstance(value, (str, PurePath)):
            return value
        is_host = _NAMES_A_HOST.search(name) and str(value) and not str(value).startswith("-")
        return _HOST if is_host else self.text(str(value))

    def text(self, text: str) -> str:
        name, equals, _ = text.partition("=")
        if equals and _NAMES_A_HOST.search(name):
            text = f"{name}={_HOST}"
        elif whole := _WHOLE_PATH.fullmatch(text):  # It may hold spaces.
            text = (whole[1] or "") + _shortened(whole[2])
        else:
            text = _PATH_IN_TEXT.sub(_shortened_in_text, text)
        return self._hosts.sub(_HOST, _ADDRESS.sub(_HOST, text))

    def file_name(self, path: str) -> str:
        return self.text(_last_name(path) or "…")


def _last_name(path: str) -> str:
    plain = path.replace("\\", "/")
    plain = plain.partition("?")[0] if "://" in plain else plain
    return _PRIVATE_START.sub("", plain).rstrip("/").rpartition("/")[2]


def _shortened(path: str) -> str:
    return f"…/{_last_name(path)}" if path.strip("/") else path


def _shortened_in_text(found: re.Match[str]) -> str:
    """One name after a slash has nothing to hide, and is seldom a path: `</s>`, `+/-`, `x[0]/255`."""
    return found[0] if found[0] == f"/{_last_name(found[0])}" else _shortened(found[0])


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def markdown(value: Any) -> str:
    """As text on one line, whatever markup it holds."""
    return _MARKDOWN.sub(r"\\\g<0>", _printable(as_text(value)))


def table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> list[str]:
    """Without the columns that no row has a value in, and nothing if there are no rows."""
    columns = [column for column in zip(header, *rows) if any(cell is not None for cell in column[1:])]
    lines = [[markdown("" if cell is None else cell) for cell in row] for row in zip(*columns)]
    return (
        [f"| {' | '.join(line)} |" for line in (lines[0], ["---"] * len(columns), *lines[1:])]
        if lines
        else []
    )


def code_block(line: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", line))])
    return [f"{fence}sh", _printable(line), fence]


def yaml_lines(value: Any) -> Iterator[str]:
    """Of dicts and lists that hold text and finite numbers, and are not empty."""
    if isinstance(value, dict):
        for key, member in value.items():
            first, *rest = yaml_lines(member)
            nested = isinstance(member, (dict, list))
            yield from (
                [f"{key}:", *(f"  {line}" for line in (first, *rest))] if nested else [f"{key}: {first}"]
            )
    elif isinstance(value, list):
        for member in value:
            yield from (("  " if number else "- ") + line for number, line in enumerate(yaml_lines(member)))
    elif isinstance(value, str):
        # Hubs find the front matter's end by searching for three dashes.
        yield json.dumps(_printable(value), ensure_ascii=False).replace("---", r"\x2d\x2d\x2d")
    else:
        yield re.sub(r"^(-?[0-9]+)e", r"\1.0e", repr(value))  # To YAML 1.1, 1e-05 is text.
