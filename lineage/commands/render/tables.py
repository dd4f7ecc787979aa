"""A selection for people: the columns that say most about it, as a table for a terminal or as Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from lineage.commands.render.grid import GAP, grid_lines, shortened, width_of
from lineage.commands.render.terminal import inert
from lineage.query.comparable import all_same
from lineage.query.display import cell
from lineage.query.fields import LEADING, Group, field_of
from lineage.query.selection import Selection
from lineage.values import as_text

Columns = Iterable[tuple[str, list[Any]]]

_UNKNOWN = "-"
_WIDEST_CELL = 24
_FURTHER_TRIES = 2  # A narrower column may fit where one did not, but the order of interest should show.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<!\w)_|_(?![^\W_])")
_LEADING_METRICS = 2
_LONG = 24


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


def telling_columns(selection: Selection) -> Iterator[tuple[str, list[Any]]]:
    """With their values, the most telling first: those asked about, the main results, and what differs."""
    asked = dict.fromkeys(["run", *selection.criteria])
    for name in asked:
        yield name, selection.column(name)
    metrics = _metrics(selection)
    # How well the runs did is worth seeing even where they all did equally well.
    leading = [name for name, values in metrics.items() if _numbers(values) * 2 > len(values)]
    leading = leading[:_LEADING_METRICS] or list(metrics)[:1]
    long = []
    for name in dict.fromkeys(["status", *leading, *LEADING, *metrics, *_others(selection)]):
        if name not in asked:
            values = metrics.get(name) or selection.column(name)
            if not all_same(values) or (values[0] is not None and (len(values) == 1 or name in leading)):
                if name not in LEADING and any(map(_is_long, values)):
                    long.append((name, values))
                else:
                    yield name, values
    yield from long


def _metrics(selection: Selection) -> dict[str, list[Any]]:
    """The fullest first. One script's `accuracy` and another's `Accuracy` may share a column."""
    found = {name: selection.column(name) for name in selection.expand("metrics")[1:]}
    metrics: dict[str, list[Any]] = {}
    spellings: dict[str, str] = {}
    for name in sorted(found, key=lambda name: -_numbers(found[name])):
        values, usual = found[name], spellings.setdefault(name.casefold(), name)
        pairs = list(zip(metrics.get(usual, ()), values))
        if pairs and {name, usual}.isdisjoint(selection.criteria) and all(None in pair for pair in pairs):
            metrics[usual] = [value if held is None else held for held, value in pairs]
        else:
            metrics[name] = values
    return metrics


def _is_long(value: Any) -> bool:
    return isinstance(value, (str, list)) and len(as_text(value)) > _LONG


def _numbers(values: list[Any]) -> int:
    return sum(type(value) in (int, float) for value in values)


def _others(selection: Selection) -> list[str]:
    """The user's own values first. A pipeline's parameters say more than its long outline."""
    fields = {name: field_of(name) for name in selection.columns}
    names = [
        name
        for name, field in fields.items()
        if field.in_overviews and field.name != "metrics" and not (field.family and name == field.name)
    ]
    return sorted(names, key=lambda name: {Group.USER: 0, Group.RUN: 2}.get(fields[name].group, 1))
