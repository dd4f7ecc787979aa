"""Writing Markdown and its YAML front matter, in which a user's text stays text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from lineage.values import as_text

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#{}!]|(?<![^\W_])_|_(?![^\W_])")


def _escape_unprintable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def markdown(value: Any) -> str:
    """Write a value as text on one line, whatever markup it holds."""
    return _MARKDOWN.sub(r"\\\g<0>", _escape_unprintable(as_text(value)))


def table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> list[str]:
    """Write a table without its empty columns, or nothing if there are no rows."""
    columns = [column for column in zip(header, *rows) if any(cell is not None for cell in column[1:])]
    lines = [[markdown("" if cell is None else cell) for cell in row] for row in zip(*columns)]
    if lines:
        lines.insert(1, ["---"] * len(columns))
    return [f"| {' | '.join(line)} |" for line in lines]


def code_block(line: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", line))])
    return [f"{fence}sh", _escape_unprintable(line), fence]


def yaml_lines(value: Any) -> Iterator[str]:
    """Write dicts and lists that hold text and finite numbers, and are not empty."""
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
        yield json.dumps(_escape_unprintable(value), ensure_ascii=False).replace("---", r"\x2d\x2d\x2d")
    else:
        yield re.sub(r"^(-?[0-9]+)e", r"\1.0e", repr(value))  # To YAML 1.1, 1e-05 is text.
