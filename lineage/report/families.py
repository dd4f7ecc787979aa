"""The links between runs, through weights and through files. page/family.js reads them."""

from __future__ import annotations

import itertools
import posixpath
from typing import Any

from lineage.query.compare.selection import Selection
from lineage.query.graph.files import NO_TRAINING, files_of
from lineage.query.graph.parents import Family, Link
from lineage.query.graph.run_graph import RunGraph
from lineage.redaction import redact_run
from lineage.report.details import pack_checkpoint
from lineage.run import Run


def pack_families(selection: Selection) -> dict[str, Any]:
    """Returns the links between numbered runs: first the selection's rows, then relatives outside it."""
    relatives = list(map(redact_run, _related_runs(selection)))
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
        why = "an earlier run" if id(run) in earlier else "not selected"
        return number_of(id(run), f"{run.name} ({why})")

    def parent_of(link: Link) -> int:
        if link.parent:
            return member(link.parent)
        file = link.checkpoints[0]
        return number_of(file.path, file.hub_name or f"{file.path} (its run is missing)")

    # From many runs at once, `ancestors` leaves out the weaker side of a tie among them.
    own = [link for run in runs for link in family.parents(run)]
    links = {id(link): link for link in (*own, *family.ancestors(*runs), *family.descendants(*runs))}
    packed = [
        {"parent": parent_of(each), "child": member(each.child), **_pack_link(each)}
        for each in links.values()
    ]
    return {"links": packed, "others": others}


def _pack_link(link: Link) -> dict[str, Any]:
    saved = files_of((link.parent and link.parent.training) or NO_TRAINING)
    own = [each for each in link.checkpoints if each in saved]
    paths = [each.url or each.path for each in link.checkpoints]
    has_weights = not link.role or own or any(each.weights for each in link.checkpoints)
    return {
        "role": link.role,
        "isDescent": bool(link.child.training and has_weights),
        "paths": paths,
        "reads": [each.url or each.path for each in link.reads],
        # It may be older than the checkpoints that the run's details list.
        "rows": [pack_checkpoint(saved.index(each), each, link.parent or link.child) for each in own],
        "checkpoint": _linked_files_label(paths, is_choice=not link.role),
        "evidence": link.evidence,
        "certain": link.certain,
    }


def _related_runs(selection: Selection) -> list[Run]:
    """Reads only the runs that have a link, which in most sweeps are few."""
    table, positions = selection._table, selection._positions
    graph = RunGraph(table)
    linked = {graph.rows[name] for edge in graph.edges for name in (edge.child, edge.parent)}
    naming = itertools.compress(positions, table._stored("parent", positions))
    return graph.relatives(linked.intersection(positions).union(naming))


def _linked_files_label(paths: list[str], *, is_choice: bool) -> str:
    if len(paths) > 1:
        return f"one of {len(paths)} checkpoints" if is_choice else f"{len(paths)} files"
    return posixpath.basename(paths[0]) if paths else "its final weights"
