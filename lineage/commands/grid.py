"""Aligned columns of inert text. Laying out 1,000 rows takes rich a second, and this a hundredth."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator, Sequence

import click

from lineage.commands.terminal import inert

GAP = 2


def terminal_width() -> int | None:
    """None in a pipe or a file, where nothing needs to be cut, unless COLUMNS says otherwise."""
    given = os.environ.get("COLUMNS", "")
    if given.isdecimal() and int(given):
        return int(given)
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns or None
    except (OSError, ValueError):
        return None


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shortened(text: str, width: int) -> str:
    """Cut in the middle, for names mostly differ at their ends."""
    if width_of(text) <= width:
        return text
    keep = min(width - 1, len(text))
    while width_of(short := f"{text[: keep // 2]}…{text[len(text) - (keep + 1) // 2 :]}") > width and keep:
        keep -= 1
    return short


def grid_lines(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> Iterator[str]:
    """Of text that is inert already. `right` holds the numbers of the columns that are aligned right."""
    widths = [max(map(width_of, column)) for column in zip(*rows)]
    for row in rows:
        cells = [
            padding + text if number in right else text + padding
            for number, (text, width) in enumerate(zip(row, widths))
            for padding in [" " * (width - width_of(text))]
        ]
        yield (" " * GAP).join(cells).rstrip()


def print_grid(header: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> None:
    first, *rest = grid_lines([[inert(text) for text in row] for row in (header, *rows)], right)
    click.echo("\n".join([click.style(first, bold=True), *rest]))
