"""The links between parents and children. page/family.js reads them."""

from __future__ import annotations

import itertools
import posixpath
from typing import Any

from lineage.query.graph.candidates import Relatives
from lineage.query.graph.parents import Family, Link, files_of
from lineage.query.table.selection import Selection
from lineage.run import Run


def pack_families(selection: Selection) -> dict[str, Any]:
    """Links join numbers: first the rows of the selection, then relatives that are not in it."""
    relatives = _relatives_of(selection)
    family = Family(relatives)
    rows = {name: row for row, name in enumerate(selection.names)}
    runs = [run for run in relatives if run.name in rows]
    numbers: dict[object, int] = {id(run): rows[run.name] for run in runs}
    earlier = {id(each) for run in relatives for each in run.earlier}
    others: list[str] = []

    def number_of(key: object, name: str) -> int:
        if key not in numbers:
            numbers[key] = len(selection) + len(others)
            others.append(name)
        return numbers[key]

    def member(run: Run) -> int:
        why = "an earlier training" if id(run) in earlier else "not selected"
        return number_of(id(run), f"{run.name} ({why})")

    def packed(link: Link) -> dict[str, Any]:
        paths = [checkpoint.path for checkpoint in link.checkpoints]
        files = files_of(link.parent.training) if link.parent and link.parent.training else ()
        is_one_of_them = len(paths) == 1 and link.checkpoints[0] in files
        return {
            "parent": member(link.parent) if link.parent else number_of(paths[0], paths[0]),
            "child": member(link.child),
            "role": link.role,
            "file": files.index(link.checkpoints[0]) if is_one_of_them else None,
            "checkpoint": _checkpoint_text(paths),
            "evidence": link.evidence,
            "certain": link.certain,
        }

    # From many runs at once, `ancestors` leaves out the weaker side of a tie among them.
    own = [link for run in runs for link in family.parents(run)]
    links = {id(link): link for link in (*own, *family.ancestors(*runs), *family.descendants(*runs))}
    return {"links": list(map(packed, links.values())), "others": others}


def _relatives_of(selection: Selection) -> list[Run]:
    """The runs that the index says may have a link. In most sweeps they are few, and only they are read."""
    table, positions = selection._table, selection._positions
    relatives, rows = Relatives(table), set(positions)
    parents = relatives.ancestors(rows)
    naming = itertools.compress(positions, table._stored("parent", positions))
    children = {*naming, *relatives.descendants(rows), *rows.intersection(relatives.children(parents))}
    return relatives.runs(parents | relatives.with_parents(children))


def _checkpoint_text(paths: list[str]) -> str:
    if len(paths) > 1:
        return f"one of {len(paths)} checkpoints"
    return posixpath.basename(paths[0]) if paths else "its final weights"
