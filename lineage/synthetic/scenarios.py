"""The scenarios. Each makes its runs in rounds, and a round depends on nothing outside itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lineage.run import Failure, Status, Training
from lineage.synthetic.edge_cases import AWKWARD, AWKWARD_SUFFIXES, DAMAGED
from lineage.synthetic.fine_tuning import Inheritance
from lineage.synthetic.recipe import Recipe
from lineage.synthetic.seeding import SeededRandom, Slot
from lineage.synthetic.simulation import Fake, simulate


@dataclass(frozen=True)
class Scenario:
    summary: str
    round_size: int
    """One round holds every case, so this is also the default number of runs."""
    make_round: Callable[[Recipe, Sequence[Slot]], Iterator[Fake]]
    suffixes: Mapping[int, str] = field(default_factory=dict)
    """Added to the names of the runs at these places in a round."""
    breaks_mindinsight: bool = False


def _sweep(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    rng = SeededRandom(f"{slots[0].key}/parents")
    parents: list[Fake] = []
    for slot in slots:
        fine_tunes = parents and rng.fraction() < recipe.fine_tuned
        fake = simulate(recipe, slot, inheritance=Inheritance(rng.pick(parents).run) if fine_tunes else None)
        if fake.run.status is Status.COMPLETED and not fake.answers["diverged"]:
            parents.append(fake)
        yield fake


def _crashes(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    *others, at_start, on_a_rank = slots
    for status, slot in zip(Status, others):
        yield _as_case(status.value, simulate(recipe, slot, status=status))

    fake = simulate(recipe, at_start, status=Status.FAILED)
    planned = fake.run.training or Training()
    known = ("network", "optimizer", "loss_function", "learning_rate", "batch_size", "device_num", "dataset")
    training = Training(**{name: getattr(planned, name) for name in known})
    run = replace(fake.run, training=training, updated=(fake.run.started or 0) + 5)
    yield _as_case("failed-at-start", Fake(run, {**fake.answers, "diverged": False}))

    fake = simulate(recipe, on_a_rank, status=Status.FAILED)
    last_rank = ((fake.run.training or Training()).device_num or 1) - 1
    failure = Failure("RuntimeError", "The collective operation timed out\nafter 1800 seconds", last_rank)
    yield _as_case("failed-on-a-rank", replace(fake, run=replace(fake.run, failures=(failure,))))


def _family(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    waiting = iter(slots)

    def member(case: str, inheritance: Inheritance | None) -> Fake:
        fake = simulate(
            recipe, next(waiting), status=Status.COMPLETED, inheritance=inheritance, checkpoints=3
        )
        return _as_case(case, fake)

    yield (root := member("root", None))
    yield (child := member("named-parent", Inheritance(root.run)))
    yield member("unnamed-parent", Inheritance(root.run, named=False))
    yield (grandchild := member("new-head", Inheritance(child.run, named=False, new_head=True)))
    yield (frozen := member("frozen-backbone", Inheritance(root.run, frozen_backbone=True)))
    yield member("tie", Inheritance(frozen.run, named=False, new_head=True, ties=[root.run.name]))
    yield member("earlier-checkpoint", Inheritance(root.run, checkpoint_index=0))
    yield member("fourth-generation", Inheritance(grandchild.run, named=False))


def _awkward(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    for (case, change), slot in zip(AWKWARD.items(), slots):
        yield Fake(change(simulate(recipe, slot, status=Status.COMPLETED).run), {"case": case})


def _damaged(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    # Whole runs at both ends show which kinds of damage take older or newer runs with them.
    for case, slot in zip(("whole", *DAMAGED, "whole"), slots):
        fake = _as_case(case, simulate(recipe, slot, status=Status.COMPLETED))
        if damage := DAMAGED.get(case):
            fake = Fake(
                fake.run, {**fake.answers, "damage": damage.description(case, fake.run)}, damage.spoil
            )
        yield fake


def _as_case(case: str, fake: Fake) -> Fake:
    return replace(fake, answers={**fake.answers, "case": case})


SCENARIOS = {
    "sweep": Scenario("A hyperparameter search with planted effects (the default)", 20, _sweep),
    "awkward": Scenario(
        "Legal but hard: NaN, missing parts, mixed types, Chinese, markup, 300 metrics",
        len(AWKWARD),
        _awkward,
        suffixes={list(AWKWARD).index(case): suffix for case, suffix in AWKWARD_SUFFIXES.items()},
    ),
    "crashes": Scenario("Every status, from running to killed, with reasons", len(Status) + 2, _crashes),
    "family": Scenario("Fine-tuning trees, with replaced heads and frozen backbones", 8, _family),
    "damaged": Scenario(
        "Torn, bit-flipped and empty files, and inputs that break MindInsight",
        len(DAMAGED) + 2,
        _damaged,
        breaks_mindinsight=True,
    ),
}
