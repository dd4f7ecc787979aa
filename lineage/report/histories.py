"""Curves, checkpoints and parents, thinned so that a page of many runs can still be mailed."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Sequence
from typing import Any

from lineage.query.parents import Family, Link, files_of
from lineage.run import Run
from lineage.storage.mirror import with_local_files
from lineage.summary.curves import read_curves

_POINTS_IN_PAGE = 500_000
_POINTS_IN_CURVE = 600
_MIN_POINTS_IN_CURVE = 12
_CURVES_IN_RUN = 12
_CHECKPOINTS_IN_PAGE = 40_000
_CHECKPOINTS_IN_RUN = 50
_logger = logging.getLogger("lineage")


def pack_curves(runs: Sequence[Run], metric: str | None) -> list[list[Any]]:
    """For each run, its curves as (tag, steps, values). The loss and the chosen metric come first."""
    first = ("loss", metric and metric.removeprefix("metrics."))
    return [_curves(run, first, _POINTS_IN_PAGE // len(runs)) for run in with_local_files(list(runs))]


def _curves(run: Run, first: tuple[str | None, ...], points: int) -> list[Any]:
    try:
        curves = read_curves(run)
    except OSError as error:
        _logger.warning("%s: its curves cannot be read: %s", run.folder, error.strerror)
        return []
    tags = sorted(curves, key=lambda tag: (tag not in first, len(curves[tag]) == 1))
    tags = tags[: min(_CURVES_IN_RUN, points // _MIN_POINTS_IN_CURVE)]
    limit = min(_POINTS_IN_CURVE, points // max(1, sum(len(curves[tag]) > 1 for tag in tags)))
    return [(tag, *zip(*thinned(curves[tag], limit))) for tag in tags]


def thinned(points: list[tuple[int, float]], limit: int) -> list[tuple[int, float]]:
    """Keeps both ends, and the lowest and highest point of each stretch, so that no spike is lost."""
    if len(points) <= limit:
        return points
    stretches, kept = (limit - 2) // 2, {0, len(points) - 1}
    values = [value for _, value in points]
    for number in range(stretches):
        stretch = range(number * len(points) // stretches, (number + 1) * len(points) // stretches)
        kept.update(extreme(stretch, key=values.__getitem__) for extreme in (min, max))
    return [points[index] for index in sorted(kept)]


def pack_checkpoints(runs: Sequence[Run]) -> list[Any]:
    """For each run, how many it wrote, and the last ones as (name, epoch, step, size, rotated)."""
    limit = min(_CHECKPOINTS_IN_RUN, _CHECKPOINTS_IN_PAGE // len(runs))
    packed = []
    for run in runs:
        files = files_of(run.training) if run.training else ()
        last = [
            (posixpath.basename(each.path), each.epoch, each.step, each.size, each.rotated)
            for each in files[-limit:]
        ]
        packed.append((len(files) + (run.training.checkpoints_dropped if run.training else 0), last))
    return packed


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
