"""Letting one folder stand for the many files below it, so that memory and records stay small."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Container, Iterable


def folded(paths: Collection[str], many: int, limit: int, shared: Container[str]) -> dict[str, str]:
    """Returns the folder that stands for each path which should give way to one.

    A folder stands for all below it if the paths lead to more than `many` of its children. While more than
    `limit` entries are left, so does the one with the most. The `shared` folders never do.
    """
    children: dict[str, set[str]] = {}
    for path in paths:
        while (folder := os.path.dirname(path)) != path and path not in children.setdefault(folder, set()):
            children[folder].add(path)
            path = folder
    chosen: set[str] = set()
    count = sum(os.path.dirname(path) not in shared for path in paths)
    for folder in sorted(children, key=lambda each: (-len(children[each]), -len(each))):
        if len(children[folder]) <= (1 if count > limit else many):
            break
        if folder not in shared and not outermost(folder, chosen):
            count -= _entries_below(folder, children, chosen) - 1
            chosen.add(folder)
    return {path: holder for path in paths if (holder := outermost(path, chosen))} if chosen else {}


def outermost(path: str, folders: Container[str]) -> str | None:
    """Returns the highest of `folders` that is the path or holds it."""
    found = None
    while True:
        found = path if path in folders else found
        if path == (path := os.path.dirname(path)):
            return found


def shared_folders(places: Iterable[str]) -> set[str]:
    """Returns the folders that hold too much else to stand for data: `places`, the home, and all above."""
    found = set()
    for place in (*places, os.path.expanduser("~/.cache"), os.environ.get("TMPDIR") or "/tmp", "/tmp"):
        place = os.path.abspath(place)
        while place not in found:
            found.add(place)
            place = os.path.dirname(place)
    return found


def _entries_below(folder: str, children: dict[str, set[str]], chosen: set[str]) -> int:
    """Counts the entries that a folder would take in a listing, where each `chosen` one takes one."""
    if folder in chosen or folder not in children:
        return 1
    return sum(_entries_below(child, children, chosen) for child in children[folder])
