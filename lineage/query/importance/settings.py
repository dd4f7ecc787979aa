"""The columns that someone chose, as opposed to those that came out of a training or only identify it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lineage.query.fields import Group, field_of
from lineage.query.importance.metrics import Columns


def is_setting(column: str) -> bool:
    field = field_of(column)
    return field.group not in (Group.RUN, Group.RESULTS) and not (field.opaque or field.incidental)


def with_steps(columns: Columns) -> dict[str, Sequence[Any]]:
    """Adds `pipeline.Resize`, whether a run has that step, for the steps that only some pipelines have."""
    result: dict[str, Sequence[Any]] = {}
    for name, values in columns.items():
        if name == "pipeline":
            kinds = {outline: set(outline.split(" > ")) for outline in set(values) - {None}}
            for kind in sorted(set().union(*kinds.values())):
                if not all(kind in held for held in kinds.values()):
                    result[f"pipeline.{kind}"] = [each and kind in kinds[each] for each in values]
        result[name] = values
    return result


def settings_in(columns: Columns) -> dict[str, Sequence[Any]]:
    settings = {name: values for name, values in columns.items() if is_setting(name)}
    if "epoch" in settings:
        # Where a run was cut short, its epoch is a consequence, and would pass for the cause of its result.
        pairs = zip(settings["epoch"], columns["status"])
        settings["epoch"] = [epoch if status in ("completed", "unknown") else None for epoch, status in pairs]
    return settings
