"""Differences between runs, as a table, as a unified diff of their code, and as JSON."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace

from lineage.commands.render.grid import wrapped_grid
from lineage.commands.render.output import bold, inert, warn
from lineage.query.compare.diff import Diff, texts_of, title_of


def diff_lines(diff: Diff) -> Iterator[str]:
    """Yields the table of differences, and then what could not be compared."""
    rows, group = [["", *diff.runs]], None
    for difference in diff.differences:
        if difference.group is not group:
            group = difference.group
            rows.append([group.value.title()])
        rows.append([f"  {title_of(difference)}", *texts_of(difference)])
    if diff.differences:
        yield from wrapped_grid(rows)
    elif not any(each.files for each in diff.code):
        yield "No differences."

    files_differ = any(each.name.startswith("files.") for each in diff.differences)
    for each in diff.code:
        if each.files or (each.note and files_differ):
            hint = " (--code shows them)" if each.lines else ""
            yield f"\n{bold(f'Code of {inert(each.run)}:')} {inert(each.summary)}{hint}"

    gaps: dict[str, dict[str, None]] = {}
    for difference in diff.unknown:
        lacking = ", ".join(run for run, value in zip(diff.runs, difference.values) if value is None)
        gaps.setdefault(lacking, {})[difference.name.partition(".")[0]] = None
    for lacking, names in gaps.items():
        yield f"\n{bold(f'Unknown for {inert(lacking)}:')} {', '.join(names)}"
    yield from (f"\n{inert(note)}" for note in diff.notes)


def code_lines(diff: Diff) -> Iterator[str]:
    """Yields a unified diff. Control characters are escaped only for a terminal, so `patch` can read it."""
    files = [file for each in diff.code for file in each.files]
    for file in files:
        if file.note:
            warn(f"{file.name}: {file.note}")
        for line in file.lines:
            yield inert(line.expandtabs()) if sys.stdout.isatty() else line


def diff_document(diff: Diff, *, code: bool) -> Diff:
    """Returns the diff for JSON, with the lines of source only if `code` is set."""
    if code:
        return diff
    counts = [
        replace(each, files=tuple(replace(file, lines=()) for file in each.files)) for each in diff.code
    ]
    return replace(diff, code=tuple(counts))
