"""The run of `random_mode=False`: always the same values, under its own name and time."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import replace

from lineage.run import Run, Status
from lineage.synthetic.defaults import generate_graph, get_eval_args, get_train_args
from lineage.synthetic.dice import Dice
from lineage.synthetic.documents import Entry
from lineage.synthetic.fake import Slot
from lineage.synthetic.overrides import overridden, read_override
from lineage.synthetic.simulation import blank_run


def fixed_run(slot: Slot, modes: Collection[str], own_user_values: Collection[str]) -> Run:
    """`own_user_values` are the modes for which the user gives values in place of ours."""
    run = blank_run(slot, Dice(slot.key))
    values = _values(tuple(modes), tuple(own_user_values))
    return replace(
        run,
        status=Status.COMPLETED,
        updated=(run.started or 0) + 300,
        environment=None,
        training=values.training,
        evaluations=values.evaluations,
        user=values.user,
    )


@functools.cache
def _values(modes: tuple[str, ...], own_user_values: tuple[str, ...]) -> Run:
    args = {"train": {**get_train_args(), "dataset_graph": generate_graph()}, "eval": get_eval_args()}
    for mode in own_user_values:
        del args[mode]["user_defined_info"]
    return overridden(Run(), {mode: read_override(mode, Entry(args[mode])) for mode in modes})
