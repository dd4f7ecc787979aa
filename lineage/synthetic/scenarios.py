"""The scenarios. Each makes its runs in rounds, and a round depends on nothing outside itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lineage.run import Failure, Run, Status, Training
from lineage.synthetic import chains
from lineage.synthetic.details import draw_traits, with_details, with_initial_details
from lineage.synthetic.edge_cases import AWKWARD, AWKWARD_SUFFIXES, DAMAGED
from lineage.synthetic.fine_tuning import Inheritance
from lineage.synthetic.recipe import Recipe
from lineage.synthetic.search_space import Choices
from lineage.synthetic.seeding import SeededRandom, Slot
from lineage.synthetic.simulation import Fake, loss_at_progress, simulate


@dataclass(frozen=True)
class Scenario:
    summary: str
    round_size: int
    """One round holds every case, so this is also the default number of runs."""
    make_round: Callable[[Recipe, Sequence[Slot]], Iterator[Fake]]
    suffixes: Mapping[int, str] = field(default_factory=dict)
    """Added to the names of the runs at these places in a round."""
    breaks_mindinsight: bool = False
    recipe: str = "sweep"
    """The built-in recipe that it draws from."""
    add_links: Callable[[Sequence[Fake]], Iterator[Fake]] = iter
    """Adds the answers that depend on which of a round's runs are made."""


def _make_sweep_runs(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    rng = SeededRandom(f"{slots[0].key}/parents")
    parents: list[Run] = []
    for slot in slots:
        fine_tunes = parents and rng.fraction() < recipe.fine_tuned
        fake = simulate(recipe, slot, inheritance=Inheritance(rng.pick(parents)) if fine_tunes else None)
        if recipe.details:
            fake = with_details(recipe, slot, fake, draw_traits(recipe.details, slot), parents)
        if fake.run.status is Status.COMPLETED and fake.training.network and not fake.answers["diverged"]:
            parents.append(fake.run)
        yield fake


def _make_runs_of_each_status(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    *others, at_start, on_a_rank = slots
    for status, slot in zip(Status, others):
        yield simulate(recipe, slot, status=status).with_answers(case=status.value)

    fake = simulate(recipe, at_start, status=Status.FAILED)
    known = ("network", "optimizer", "loss_function", "learning_rate", "batch_size", "device_num", "dataset")
    training = Training(**{name: getattr(fake.training, name) for name in known})
    run = replace(fake.run, training=training, updated=(fake.run.started or 0) + 5)
    yield Fake(run, fake.answers).with_answers(diverged=False, case="failed-at-start")

    fake = simulate(recipe, on_a_rank, status=Status.FAILED)
    last_rank = (fake.training.device_num or 1) - 1
    failure = Failure("RuntimeError", "The collective operation timed out\nafter 1800 seconds", last_rank)
    yield fake.with_run(failures=(failure,)).with_answers(case="failed-on-a-rank")


def _make_family_runs(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    waiting = iter(slots)

    def member(case: str, inheritance: Inheritance | None) -> Fake:
        fake = simulate(
            recipe, next(waiting), status=Status.COMPLETED, inheritance=inheritance, checkpoints=3
        )
        return fake.with_answers(case=case)

    yield (root := member("root", None))
    yield (child := member("named-parent", Inheritance(root.run)))
    yield member("unnamed-parent", Inheritance(root.run, named=False))
    yield (grandchild := member("new-head", Inheritance(child.run, named=False, new_head=True)))
    yield (frozen := member("frozen-backbone", Inheritance(root.run, frozen_backbone=True)))
    yield member("tie", Inheritance(frozen.run, named=False, new_head=True, ties=[root.run.name]))
    yield member("earlier-checkpoint", Inheritance(root.run, checkpoint_index=0))
    yield member("fourth-generation", Inheritance(grandchild.run, named=False))


def _make_research_runs(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    assert recipe.details
    waiting, details = iter(slots), recipe.details

    def member(
        case: str,
        *traits: str,
        varied: Recipe = recipe,
        status: Status = Status.COMPLETED,
        inheritance: Inheritance | None = None,
        teachers: Sequence[Run] = (),
    ) -> Fake:
        slot = next(waiting)
        fake = simulate(varied, slot, status=status, inheritance=inheritance)
        return with_details(varied, slot, fake, traits, teachers).with_answers(case=case)

    def fixing(setting: str, value: object) -> Recipe:
        return replace(recipe, ranges={**recipe.ranges, setting: Choices((value,))})

    yield (baseline := member("baseline"))
    yield member("other-data", "other_data")
    yield member("capped-history", varied=replace(recipe, details=replace(details, kept_evaluations=3)))
    yield member("resumed", "resumed")
    yield member("resumed-elsewhere", inheritance=Inheritance(baseline.run, checkpoint_index=0, named=False))
    yield member("folder-used-twice", "reused_folder")
    yield member("frozen-backbone", inheritance=Inheritance(baseline.run, frozen_backbone=True))
    yield member("changed-layer", varied=fixing("dataset", "Cifar100Dataset"))
    yield member("gan", "gan")
    yield (student := member("distilled", "distilled", teachers=[baseline.run]))
    yield member("shipped", "shipped", inheritance=Inheritance(student.run))
    yield member("tagged", "tagged")
    yield member("diverged", varied=fixing("learning_rate", 0.9))
    yield member("running", status=Status.RUNNING)

    slot = next(waiting)
    fake = with_initial_details(details, slot, simulate(recipe, slot, status=Status.RUNNING))
    loss = loss_at_progress(fake.training.loss or 0, 0.03, SeededRandom(f"{slot.key}/live"))
    yield fake.at_step(fake.steps_per_epoch // 3, loss).with_answers(case="first-epoch")

    # Repeats count from run 1, so these must start at a multiple of three.
    repeated = replace(recipe, details=replace(details, seeds=(0, 1, 2)))
    yield from (member("repeat", varied=repeated) for _ in range(5))
    yield member("failed-repeat", varied=repeated, status=Status.FAILED)


def _make_awkward_runs(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    for (case, change), slot in zip(AWKWARD.items(), slots):
        yield Fake(change(simulate(recipe, slot, status=Status.COMPLETED).run), {"case": case})


def _make_damaged_runs(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    # Whole runs at both ends show which kinds of damage take older or newer runs with them.
    for case, slot in zip(("whole", *DAMAGED, "whole"), slots):
        fake = simulate(recipe, slot, status=Status.COMPLETED).with_answers(case=case)
        if damage := DAMAGED.get(case):
            fake = replace(fake, corrupt=damage.corrupt).with_answers(
                damage=damage.description(case, fake.run)
            )
        yield fake


SCENARIOS = {
    "sweep": Scenario("A hyperparameter search with planted effects (the default)", 20, _make_sweep_runs),
    "awkward": Scenario(
        "Legal but hard: NaN, missing parts, mixed types, Chinese, markup, 300 metrics",
        len(AWKWARD),
        _make_awkward_runs,
        suffixes={list(AWKWARD).index(case): suffix for case, suffix in AWKWARD_SUFFIXES.items()},
    ),
    "crashes": Scenario(
        "Every status, from running to killed, with reasons", len(Status) + 2, _make_runs_of_each_status
    ),
    "family": Scenario("Fine-tuning trees, with replaced heads and frozen backbones", 8, _make_family_runs),
    "damaged": Scenario(
        "Torn, bit-flipped and empty files, and inputs that break MindInsight",
        len(DAMAGED) + 2,
        _make_damaged_runs,
        breaks_mindinsight=True,
    ),
    "research": Scenario(
        "Named evaluations, best epochs, resumed jobs, layers, a GAN, a teacher, exports, seeds, tags",
        21,
        _make_research_runs,
        recipe="research",
    ),
    "pipeline": Scenario(
        "Steps and trainings joined by files, from raw data to predictions",
        chains.ROUND_SIZE,
        chains.make_chain,
        add_links=chains.with_links,
    ),
}
