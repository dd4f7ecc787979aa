"""Who started from whose checkpoint."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from typing import Any

from lineage.query.ancestry import Family, Link
from lineage.run import Run


def pack_families(runs: Sequence[Run], everyone: Sequence[Run]) -> dict[str, Any]:
    """Links join numbers: first those of `runs`, then those of their relatives among `everyone`."""
    family = Family(everyone)
    numbers: dict[object, int] = {id(run): number for number, run in enumerate(runs)}
    earlier = {id(each) for run in everyone for each in run.earlier}
    others: list[str] = []

    def number_of(key: object, name: str) -> int:
        if key not in numbers:
            numbers[key] = len(numbers)
            others.append(name)
        return numbers[key]

    def member(run: Run) -> int:
        return number_of(
            id(run), f"{run.name} ({'an earlier training' if id(run) in earlier else 'not selected'})"
        )

    def packed(link: Link) -> dict[str, Any]:
        paths = [checkpoint.path for checkpoint in link.checkpoints]
        return {
            "parent": member(link.parent) if link.parent else number_of(paths[0], paths[0]),
            "child": member(link.child),
            "checkpoint": _checkpoint_text(paths),
            "evidence": link.evidence,
            "certain": link.certain,
        }

    # From many runs at once, `ancestors` leaves out the weaker side of a tie among them.
    own = [link for run in runs for link in family.parents(run)]
    links = {id(link): link for link in (*own, *family.ancestors(*runs), *family.descendants(*runs))}
    return {"links": list(map(packed, links.values())), "others": others}


def _checkpoint_text(paths: list[str]) -> str:
    if len(paths) > 1:
        return f"one of {len(paths)} checkpoints"
    return posixpath.basename(paths[0]) if paths else "its final weights"
