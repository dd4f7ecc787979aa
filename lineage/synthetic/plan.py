"""The checked options of a generation, and the runs that follow from them."""

from __future__ import annotations

import itertools
import logging
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.run import Evaluation, Run
from lineage.synthetic.overrides import MODES, Override, fixed_run, overridden, read_params
from lineage.synthetic.recipe import Recipe, built_in_recipe, read_recipe
from lineage.synthetic.scenarios import SCENARIOS, Scenario
from lineage.synthetic.seeding import Slot
from lineage.synthetic.simulation import Fake
from lineage.synthetic.user_files import Entry, choices_hint

_MAX_NUMBER = 10**15
_MAX_NAME_BYTES = 200
_logger = logging.getLogger("lineage")


class MisuseError(LineageError):
    """The options contradict each other, or name nothing. The command line exits with 2."""


@dataclass(frozen=True)
class Plan:
    scenario_name: str
    recipe: Recipe
    seed: int
    prefix: str
    numbers: range
    modes: Sequence[str]
    random: bool
    curves: bool
    overrides: Mapping[str, Mapping[str, Override]]

    @property
    def scenario(self) -> Scenario:
        return SCENARIOS[self.scenario_name]

    def name(self, number: int) -> str:
        """Returns the folder name of the run with this number."""
        suffix = self.scenario.suffixes.get((number - 1) % self.scenario.round_size, "")
        return f"{self.prefix}{number}{suffix}"

    def number_in(self, name: str) -> int | None:
        """Returns the number of the run that has this name, whether or not the plan reaches it."""
        digits = "".join(itertools.takewhile("0123456789".__contains__, name[len(self.prefix) :]))[:20]
        return int(digits) if digits and self.name(int(digits)) == name else None

    def includes(self, name: str) -> bool:
        """Returns whether the plan makes a run of this name."""
        number = self.number_in(name)
        return number is not None and number in self.numbers

    def rounds(self) -> Iterator[range]:
        """Yields the runs' numbers, split where the scenario starts a new round. Run 1 starts one."""
        size, start, stop = self.scenario.round_size, self.numbers.start, self.numbers.stop
        for first in range(start - (start - 1) % size, stop, size):
            yield range(max(first, start), min(first + size, stop))

    def fakes(self, numbers: range) -> Iterator[Fake]:
        """Returns the runs of one of `rounds`."""
        size = self.scenario.round_size
        first = numbers.start - (numbers.start - 1) % size
        slots = [Slot(self.seed, self.name(number), number) for number in range(first, first + size)]
        fakes = self.scenario.make_round(self.recipe, slots) if self.random else map(self.fixed, slots)
        made = list(itertools.islice(fakes, numbers.start - first, numbers.stop - first))
        return map(self.with_options, self.scenario.add_links(made))

    def with_options(self, fake: Fake) -> Fake:
        """Returns the run with only the modes that were asked for, and with the user's overrides."""
        if "parent" in fake.answers and not self.includes(fake.answers["parent"]):
            # A run of that name in the folder may come from another seed.
            fake = fake.with_answers(parent=None)
        if inputs := fake.answers.get("inputs"):
            known = [each if self.includes(each["run"] or "") else {**each, "run": None} for each in inputs]
            fake = fake.with_answers(inputs=known)
        if "eval" not in self.modes:
            fake = fake.with_run(evaluations=())
        if "train" not in self.modes and fake.run.training:
            fake = Fake(_without_training(fake.run))
        if given := self.overrides.get(fake.run.name):
            given = {mode: given[mode] for mode in self.modes if mode in given}
            replaces_user_values = self.random and "train" in given and given["train"].user is not None
            run = replace(fake.run, user={}) if replaces_user_values else fake.run
            fake = replace(fake, run=overridden(run, given))
        return fake

    def fixed(self, slot: Slot) -> Fake:
        """Returns the slot's run with the default values, for a plan that is not random."""
        given = self.overrides.get(slot.name, {})
        return Fake(fixed_run(slot, self.modes, [mode for mode in given if given[mode].user is not None]))


def _without_training(run: Run) -> Run:
    """Returns the run as a script that only evaluates would have recorded it."""
    known = run.evaluation or Evaluation()
    evaluation = Evaluation(known.metrics, known.dataset, run.updated)
    return replace(run, training=None, evaluations=(evaluation,), user={})


def make_plan(
    runs: int | None = None,
    *,
    scenario: str = "sweep",
    seed: int | None = None,
    recipe: StrPath | None = None,
    prefix: str = "train_",
    start_id: int = 1,
    mode: str = "both",
    random: bool = True,
    params: Mapping[str, Any] | StrPath | None = None,
    curves: bool = False,
) -> Plan:
    """Checks the options of `generate`. Raises LineageError, or MisuseError if they contradict."""
    if scenario not in SCENARIOS:
        raise MisuseError(f"there is no scenario {scenario!r}; {choices_hint(scenario, SCENARIOS)}")
    chosen = SCENARIOS[scenario]
    Entry(mode, "mode").text((*MODES, "both"))
    _refuse_contradicting_options(scenario, mode, random, recipe is not None, params is not None)
    count = chosen.round_size if runs is None else Entry(runs, "the number of runs").integer(0, _MAX_NUMBER)
    start = Entry(start_id, "the start id").integer(0, _MAX_NUMBER)
    if not isinstance(prefix, str):
        raise Entry(prefix, "the prefix").type_error("text")
    drawn_from = built_in_recipe(chosen.recipe) if recipe is None else read_recipe(recipe)
    if drawn_from.details and (mode != "both" or params is not None):
        raise MisuseError("runs with details must agree with their history; leave out --mode and --params")
    if recipe is not None and scenario != "sweep" and (drawn_from.details or scenario == "research"):
        raise MisuseError(f"{scenario} decides the details of its runs; leave out --scenario or --recipe")
    plan = Plan(
        scenario_name=scenario,
        recipe=drawn_from,
        seed=chosen_seed(seed),
        prefix=_checked_folder_name(prefix.removeprefix("./")),
        numbers=range(start, start + count),
        modes=MODES if mode == "both" else (mode,),
        random=random,
        curves=curves or bool(drawn_from.details and drawn_from.details.scalars),
        overrides={} if params is None else read_params(params),
    )
    if unused := [name for name in plan.overrides if not plan.includes(name)]:
        _logger.warning("the params for %s are not used: no run of that name is made", ", ".join(unused[:5]))
    return plan


def _refuse_contradicting_options(scenario: str, mode: str, random: bool, recipe: bool, params: bool) -> None:
    if scenario != "sweep" and (mode != "both" or not random):
        raise MisuseError(f"{scenario} decides what each run holds; leave out --mode and --no-random")
    if SCENARIOS[scenario].breaks_mindinsight and (recipe or params):
        raise MisuseError(f"{scenario} needs its own values to spoil; leave out --recipe and --params")
    if scenario == "pipeline" and (recipe or params):
        raise MisuseError("pipeline decides which files its runs read; leave out --recipe and --params")
    if recipe and not random:
        raise MisuseError("a recipe describes random runs; leave out either --recipe or --no-random")


def chosen_seed(seed: int | None) -> int:
    """Returns the checked seed, or a random one for None."""
    return secrets.randbelow(10**9) if seed is None else Entry(seed, "the seed").integer(-(2**128), 2**128)


def folder_name(given: str) -> str:
    """Returns a run's checked folder name. MindInsight's spelling `./name` is accepted too."""
    name = given.removeprefix("./").removesuffix("/")
    if name in ("", ".", ".."):
        raise LineageError(f"{given!r} cannot name a run; give it a folder of its own")
    return _checked_folder_name(name)


def _checked_folder_name(name: str) -> str:
    if "/" in name or os.sep in name or not name.isprintable():
        raise LineageError(f"{name!r} cannot name a run; use printable text without a slash")
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise LineageError(f"the name {name[:20]}... is over {_MAX_NAME_BYTES} bytes long; shorten it")
    return name
