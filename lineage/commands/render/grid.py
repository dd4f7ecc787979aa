"""Aligned columns and trees of inert text. Rich's tables are too slow for thousands of rows."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import zip_longest
from typing import TypeVar

from lineage.commands.render.output import bold, inert

GAP = 2
PIPE_WIDTH = 120  # For what must be fitted even where there is no terminal.
_NARROWEST = 16
_Node = TypeVar("_Node")


def terminal_width() -> int | None:
    """Returns None in a pipe or a file, where nothing needs to be cut, unless COLUMNS says otherwise."""
    given = os.environ.get("COLUMNS", "")
    if given.isdecimal() and int(given):
        return int(given)
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns or None
    except (OSError, ValueError):
        return None


def width_of(text: str) -> int:
    """Returns the number of terminal cells that the text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shortened(text: str, width: int) -> str:
    """Cuts a text in the middle, since names mostly differ at their ends."""
    if width_of(text) <= width:
        return text
    keep = min(width - 1, len(text))
    while width_of(short := f"{text[: keep // 2]}…{text[len(text) - (keep + 1) // 2 :]}") > width and keep:
        keep -= 1
    return short


def grid_lines(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> Iterator[str]:
    """Aligns rows of inert text. `right` holds the numbers of the columns that are aligned right."""
    widths = [max(map(width_of, column)) for column in zip(*rows)]
    for row in rows:
        cells = [
            padding + text if number in right else text + padding
            for number, (text, width) in enumerate(zip(row, widths))
            for padding in [" " * (width - width_of(text))]
        ]
        yield (" " * GAP).join(cells).rstrip()


def wrapped_grid(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Aligns a header and rows, and wraps long cells. A row of one cell is a heading."""
    cells = [[inert(text) for text in row] for row in rows]
    widths = [max(map(width_of, column)) for column in zip(*(row for row in cells if len(row) > 1))]
    room = (terminal_width() or sys.maxsize) - GAP * (len(widths) - 1)
    widest = min(max(widths), room)
    while widest > _NARROWEST and sum(min(width, widest) for width in widths) > room:
        widest -= 1
    widest = max(widest, _NARROWEST)
    pieces = [
        list(zip_longest(*(_split_to_width(text, widest) for text in row), fillvalue="")) for row in cells
    ]
    lines = grid_lines([piece for row, each in zip(cells, pieces) if len(row) > 1 for piece in each])
    for number, (row, each) in enumerate(zip(cells, pieces)):
        text = "\n".join(next(lines) for _ in each) if len(row) > 1 else row[0]
        yield text if number and len(row) > 1 else bold(text)


def _split_to_width(text: str, width: int) -> list[str]:
    pieces = [""]
    for character in text:
        if width_of(pieces[-1] + character) > width:
            pieces.append("")
        pieces[-1] += character
    return pieces


def section(title: str, rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yields a title and its indented rows, or nothing if there are no rows."""
    if rows:
        yield f"\n{bold(title)}"
        filled = [[inert(text) for text in column] for column in zip(*rows) if any(column)]
        yield from (f"  {line}" for line in grid_lines(list(zip(*filled))))


def tree_lines(
    roots: Sequence[_Node],
    lines_of: Callable[[_Node], list[str]],
    children_of: Callable[[_Node], Sequence[_Node]],
) -> Iterator[str]:
    """Draws trees depth first, with each node's own lines."""
    pending = [(root, "", "") for root in reversed(roots)]
    while pending:
        node, first_prefix, prefix = pending.pop()
        first, *rest = lines_of(node)
        children = children_of(node)
        yield first_prefix + first
        yield from (f"{prefix}{'│' if children else ' '} {line}" for line in rest)
        for number, child in enumerate(reversed(children)):
            pending.append(
                (child, prefix + ("├─ " if number else "└─ "), prefix + ("│  " if number else "   "))
            )
