"""The lines in which two snapshots differ."""

from __future__ import annotations

import difflib
from dataclasses import dataclass

from lineage.provenance.snapshot import Snapshot, SnapshotFile


@dataclass(frozen=True)
class FileDiff:
    name: str
    added: int
    removed: int
    lines: tuple[str, ...]
    """A unified diff with its `---` and `+++` headers, and without line ends."""
    note: str | None = None
    """Why the lines may not be the whole difference."""


def diff_snapshots(
    first: Snapshot, second: Snapshot, labels: tuple[str, str] = ("a", "b")
) -> tuple[FileDiff, ...]:
    """Returns the files that differ. One that a snapshot left out is listed with a note, and no lines."""
    old, new = ({file.name: file for file in each.files} for each in (first, second))
    pairs = {name: (old.get(name), new.get(name)) for name in sorted({*old, *new})}
    # `--config a.yaml` against `--config b.yaml`, or a script against its edited copy.
    for kind in ("script", "settings"):
        gone = [file for name, file in old.items() if file.kind == kind and name not in new]
        come = [file for name, file in new.items() if file.kind == kind and name not in old]
        is_pair = len(gone) == len(come) == 1
        if is_pair and gone[0].name not in second.left_out and come[0].name not in first.left_out:
            del pairs[gone[0].name]
            pairs[come[0].name] = gone[0], come[0]
    diffs = []
    for name, (before, after) in pairs.items():
        sides = zip(labels, (first, second), (before, after))
        unknown = [
            f"{label} left it out: {snapshot.left_out[name]}"
            for label, snapshot, file in sides
            if file is None and name in snapshot.left_out
        ]
        if unknown:
            diffs.append(FileDiff(name, 0, 0, (), unknown[0]))
        elif not (before and after and before.content == after.content):
            diffs.append(_file_diff(name, before, after, labels))
    return tuple(diffs)


def _file_diff(
    name: str, before: SnapshotFile | None, after: SnapshotFile | None, labels: tuple[str, str]
) -> FileDiff:
    sides = (before, after)
    old, new = (f"{label}/{file.name}" if file else "/dev/null" for label, file in zip(labels, sides))
    lines = tuple(difflib.unified_diff(_decoded_lines(before), _decoded_lines(after), old, new, lineterm=""))
    added, removed = (sum(line.startswith(sign) for line in lines[2:]) for sign in "+-")
    notes = [f"{label}: {file.note}" for label, file in zip(labels, sides) if file and file.note]
    if any(file and file.redacted for file in sides):
        notes.append("secrets in it are hidden")
    if not lines:
        notes.append("only its line ends or its encoding differ" if before and after else "it is empty")
    return FileDiff(name, added, removed, lines, "; ".join(notes) or None)


def _decoded_lines(file: SnapshotFile | None) -> list[str]:
    return [line.decode(errors="backslashreplace") for line in file.content.splitlines()] if file else []
