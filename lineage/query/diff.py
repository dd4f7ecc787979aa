"""What differs between runs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.query.comparable import Facts, all_same, facts_of
from lineage.query.fields import FIELDS, Group, Kind, field_of, in_field_order
from lineage.query.pipelines import match_steps, outline
from lineage.query.scanning import load_run
from lineage.run import Run


@dataclass(frozen=True)
class Difference:
    group: Group
    name: str
    change: str
    """`changed` or `unknown`. A pipeline's step may be `added`, `removed` or `moved` since the first run."""
    values: tuple[Any, ...]
    """One for each run, None where it has none. For a whole step, its place in the pipeline, from 1."""


@dataclass(frozen=True)
class Diff:
    runs: tuple[str, ...]
    differences: tuple[Difference, ...]
    unknown: tuple[Difference, ...]
    """What cannot be compared because a run did not record it, such as a missing digest."""


def diff_runs(runs: Iterable[Run | StrPath], *, everything: bool = False) -> Diff:
    """Compares runs, their folders or their bucket URLs. `everything` adds times, output paths and hosts."""
    given = [runs] if isinstance(runs, (str, os.PathLike)) else list(runs)
    if len(given) < 2:
        raise LineageError("there is nothing to compare: give two runs or more")
    loaded = [run if isinstance(run, Run) else load_run(run) for run in given]
    facts = [facts_of(run) for run in loaded]
    found = [*_fields(facts), *_pipeline("pipeline", facts), *_pipeline("valid_pipeline", facts)]
    if not everything:
        found = [each for each in found if not _is_noise(each, facts)]
    found.sort(key=lambda each: list(Group).index(each.group))
    return Diff(
        tuple(run.name for run in loaded),
        tuple(each for each in found if each.change != "unknown"),
        tuple(each for each in found if each.change == "unknown"),
    )


def _fields(facts: list[Facts]) -> Iterator[Difference]:
    # Equal paths must not pass for equal data, so a digest that no run has is listed too.
    digests = {
        field.content
        for field in FIELDS
        if field.content and all(field.name in each.values for each in facts)
    }
    for column in in_field_order(digests.union(*(each.values for each in facts))):
        field = field_of(column)
        values = tuple(each.values.get(column) for each in facts)
        known = [value for value, each in zip(values, facts) if field.name in each.complete]
        if not all_same(known):
            yield Difference(field.group, column, "changed", values)
        elif len(known) < len(values):
            yield Difference(field.group, column, "unknown", values)


def _pipeline(name: str, facts: list[Facts]) -> Iterator[Difference]:
    known = [each.pipelines[name] for each in facts if name in each.pipelines]

    def difference(label: str, change: str, values: Iterable[Any]) -> Difference:
        given = iter(values)
        spread = tuple(next(given) if name in each.pipelines else None for each in facts)
        return Difference(Group.PIPELINE, label, change, spread)

    if not known:
        return
    if len(known) < len(facts):
        yield difference(name, "unknown", map(outline, known))
    for step in match_steps(known):
        label, places = f"{name}.{step.label}", [None if each is None else each + 1 for each in step.places]
        if None in places:
            yield difference(label, "added" if places[0] is None else "removed", places)
        if step.moved:
            yield difference(label, "moved", places)
        params = [None if place is None else steps[place].params for steps, place in zip(known, step.places)]
        present = [each for each in params if each is not None]
        for key in sorted({key for each in present for key in each}):
            if not all_same([each.get(key) for each in present]):
                yield difference(
                    f"{label}.{key}", "changed", (each.get(key) if each else None for each in params)
                )


def _is_noise(difference: Difference, facts: list[Facts]) -> bool:
    field, name = field_of(difference.name), difference.name
    if field.group is Group.PIPELINE:
        name = f"{field.name}.{name.rpartition('.')[2]}"
    essences = [each.essences.get(name) for each in facts]
    return field.kind is Kind.NOISE or (essences[0] is not None and all_same(essences))
