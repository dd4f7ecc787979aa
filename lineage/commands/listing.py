"""A selection for people: a table for a terminal, or Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from lineage.commands.grid import GAP, grid_lines, shortened, width_of
from lineage.commands.terminal import inert
from lineage.query.display import cell
from lineage.query.fields import field_of

Columns = Iterable[tuple[str, list[Any]]]

_UNKNOWN = "-"
_WIDEST_CELL = 24
_FURTHER_TRIES = 2  # A narrower column may fit where one did not, but the order of interest should show.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<!\w)_|_(?![^\W_])")


def markdown_lines(columns: Columns) -> Iterator[str]:
    texts = []
    for name, values in columns:
        header, *cells = [_MARKUP.sub(r"\\\g<0>", text) for text in _cells(name, values)]
        texts.append([header, "---:" if _is_numeric(name, values) else "---", *cells])
    return (f"| {' | '.join(row)} |" for row in zip(*texts))


def table_lines(columns: Columns) -> Iterator[str]:
    """Whole, however wide."""
    listed = list(columns)
    return _laid_out([_cells(name, values) for name, values in listed], listed)


def fitted_lines(columns: Columns, width: int, *, cut_names: bool) -> tuple[Iterator[str], bool]:
    """The first columns, as far as they fit, and whether any was left out."""
    shown, texts, left_out = [], [], 0
    room = width + GAP
    for name, values in columns:
        if left_out > _FURTHER_TRIES:
            break
        header, *cells = _cells(name, values)
        if name != "run" or cut_names:
            widest = max(width * 2 // 5, 3) if name == "run" else max(_WIDEST_CELL, width_of(header))
            cells = [shortened(text, widest) for text in cells]
        needed = max(map(width_of, [header, *cells])) + GAP
        if name == "run":
            needed = min(needed, width // 2)
        if needed <= room or name == "run":
            shown.append((name, values))
            texts.append([header, *cells])
            room -= needed
        else:
            left_out += 1
    return _laid_out(texts, shown), left_out > 0


def _laid_out(texts: list[list[str]], columns: list[tuple[str, list[Any]]]) -> Iterator[str]:
    return grid_lines(
        list(zip(*texts)), {number for number, each in enumerate(columns) if _is_numeric(*each)}
    )


def _cells(name: str, values: list[Any]) -> list[str]:
    return [inert(name), *(_UNKNOWN if value is None else inert(cell(name, value)) for value in values)]


def _is_numeric(name: str, values: list[Any]) -> bool:
    kinds = set(map(type, values)) - {type(None)}
    return bool(kinds) and kinds <= {int, float} and not field_of(name).time
