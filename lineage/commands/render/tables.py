"""Columns for people: a table for a terminal, in Markdown or in LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lineage.commands.render.grid import GAP, grid_lines, shortened, width_of
from lineage.commands.render.output import inert
from lineage.query.table.display import Spread, table_cell
from lineage.query.table.fields import field_of
from lineage.query.table.metrics import is_finite, is_metric, lower_is_better

Columns = Iterable[tuple[str, Sequence[Any]]]

_WIDEST_CELL = 24
_FURTHER_TRIES = 2  # A narrower column may fit where one did not, but the order of interest should show.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<!\w)_|_(?![^\W_])")
_TEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # At the start of a row, these would be read as options of the line break before it.
    **{character: f"{{{character}}}" for character in "[]*"},
    # In the default fonts, these would come out as other signs.
    **{character: f"\\texttt{{\\char{ord(character)}}}" for character in '"`'},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "…": r"\dots{}",
}
_BEYOND_PDFLATEX = re.compile(r"[«»ÐðÞþ]|[^\x00-\xff]")
_LIGATURE = re.compile(r"([-',])(?=\1)")


@dataclass(frozen=True)
class Style:
    """What the user chose for some columns, by their names."""

    titles: Mapping[str, str] = field(default_factory=dict)
    decimals: Mapping[str, int] = field(default_factory=dict)

    def cells(self, name: str, values: Sequence[Any]) -> list[str]:
        """Returns a column's header and cells, as inert text."""
        texts = (table_cell(name, value, self.decimals.get(name)) for value in values)
        return list(map(inert, [self.titles.get(name, name), *texts]))


_PLAIN = Style()


def markdown_lines(columns: Columns, style: Style = _PLAIN) -> Iterator[str]:
    """Yields a Markdown table, with numbers aligned right."""
    texts = []
    for name, values in columns:
        header, *cells = [_MARKUP.sub(r"\\\g<0>", text) for text in style.cells(name, values)]
        texts.append([header, "---:" if _is_numeric(name, values) else "---", *cells])
    return (f"| {' | '.join(row)} |" for row in zip(*texts))


def latex_lines(
    columns: Columns, directions: Mapping[str, bool], style: Style = _PLAIN, unranked: Collection[int] = ()
) -> Iterator[str]:
    """Yields a booktabs table with each metric's best value in bold, unless its row is among `unranked`.

    `directions` tells of sorted columns whether the lowest comes first.
    """
    texts, alignment = [], ""
    for name, values in columns:
        numeric = _is_numeric(name, values)
        header, *cells = [_escape_tex(text) for text in style.cells(name, values)]
        if numeric:
            ranked = [None if row in unranked else value for row, value in enumerate(values)]
            best = _best_rows(name, ranked, directions.get(name))
            cells = [re.sub("^-(?=.)", "$-$", text) for text in cells]
            cells = [rf"\textbf{{{text}}}" if row in best else text for row, text in enumerate(cells)]
        texts.append([header, *cells])
        alignment += "r" if numeric else "l"
    header, *rows = (" & ".join(row) + r" \\" for row in zip(*texts))
    yield r"% Needs \usepackage{booktabs}."
    if any(map(_BEYOND_PDFLATEX.search, (header, *rows))):
        yield "% pdflatex may lack some of its characters: use xelatex or lualatex, with ctex for Chinese."
    yield from (rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule")
    # booktabs would take a parenthesis after a rule for an option.
    yield from (f"{{}}{row}" if row.startswith("(") else row for row in rows)
    yield from (r"\bottomrule", r"\end{tabular}")


def _escape_tex(text: str) -> str:
    return _LIGATURE.sub(r"\1{}", "".join(_TEX.get(character, character) for character in text))


def _best_rows(name: str, values: Sequence[Any], ascending: bool | None) -> set[int]:
    """Returns the rows with a metric's best value, or none if neither its name nor the order tells."""
    lower = lower_is_better(name)
    lower = ascending if lower is None else lower
    numbers = {row: each.mean if type(each) is Spread else each for row, each in enumerate(values)}
    numbers = {row: number for row, number in numbers.items() if is_finite(number)}
    if lower is None or not numbers or not is_metric(name):
        return set()
    best = (min if lower else max)(numbers.values())
    return {row for row, number in numbers.items() if number == best}


def table_lines(columns: Columns, style: Style = _PLAIN) -> Iterator[str]:
    """Yields all the columns, however wide they are."""
    listed = list(columns)
    return _aligned_lines([style.cells(name, values) for name, values in listed], listed)


def fitted_lines(
    columns: Columns,
    width: int,
    *,
    cut_names: bool,
    style: Style = _PLAIN,
    place: Callable[[str], int] = lambda name: 0,
) -> tuple[Iterator[str], bool]:
    """Returns a table of the first columns that fit, and whether any was left out. `place` sorts them."""
    shown, texts, left_out = [], [], 0
    room = width + GAP
    for name, values in columns:
        if left_out > _FURTHER_TRIES:
            break
        header, *cells = style.cells(name, values)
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
    order = sorted(range(len(shown)), key=lambda number: place(shown[number][0]))
    return _aligned_lines([texts[each] for each in order], [shown[each] for each in order]), left_out > 0


def _aligned_lines(texts: list[list[str]], columns: list[tuple[str, Sequence[Any]]]) -> Iterator[str]:
    return grid_lines(
        list(zip(*texts)), {number for number, each in enumerate(columns) if _is_numeric(*each)}
    )


def _is_numeric(name: str, values: Sequence[Any]) -> bool:
    kinds = set(map(type, values)) - {type(None)}
    return bool(kinds) and kinds <= {int, float, Spread} and not field_of(name).time
