"""What a recipe's `[details]` and `[rates]` add to a run: seeds, layers, attempts, inputs, files and tags.

Each addition draws its own random numbers, so asking for one changes no other value.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from lineage.run import Artifact, Attempt, ParameterGroup, Run, Status
from lineage.synthetic.architectures import count_values, gan_layers, layers_of
from lineage.synthetic.catalog import CORPORA, MACHINES, REAL_SIZE_VALUES, real_size_environment
from lineage.synthetic.fine_tuning import frozen_weights
from lineage.synthetic.history import time_at, with_history
from lineage.synthetic.recipe import Details, Recipe
from lineage.synthetic.seeding import SeededRandom, Slot, digest
from lineage.synthetic.simulation import Fake, code_of, first_repeat, simulate

_SHARED_BY_REPEATS = ("gan", "other_data")
_TAGS = ("baseline", "candidate", "paper", "待复现")
_NOTES = ("Rerun with a longer warm-up.", "Table 2, row 3", "学习率偏高")


def draw_traits(details: Details, slot: Slot) -> set[str]:
    """Draws which traits the run has, such as `resumed` or `gan`, each with its share in the recipe."""
    shared = f"{slot.seed}/{first_repeat(details, slot)}"
    return {
        trait
        for trait, share in details.shares.items()
        if SeededRandom(f"{shared if trait in _SHARED_BY_REPEATS else slot.key}/{trait}").fraction() < share
    }


def with_details(
    recipe: Recipe, slot: Slot, fake: Fake, traits: Collection[str] = (), teachers: Sequence[Run] = ()
) -> Fake:
    """Adds the run's history and its `traits`, if the recipe has details."""
    if not (details := recipe.details):
        return fake
    traits = {trait for trait in traits if trait != "gan" or "parent" not in fake.answers}
    fake = with_initial_details(details, slot, fake, gan="gan" in traits)
    resumed_at = _resume_epochs(fake) if "resumed" in traits else []
    fake = with_history(recipe, details, fake, traits, resumed_at)
    if resumed_at:
        fake = _with_attempts(details, slot, fake, resumed_at)
    if "distilled" in traits and teachers:
        fake = _with_teacher_checkpoint(fake, SeededRandom(f"{slot.key}/teacher").pick(teachers))
    if "shipped" in traits and fake.run.status is Status.COMPLETED:
        fake = _with_exported_files(fake)
    if "tagged" in traits:
        rng = SeededRandom(f"{slot.key}/tags")
        tags, note = tuple(sorted({rng.pick(_TAGS), rng.pick(_TAGS)})), rng.pick(_NOTES)
        fake = fake.with_run(tags=tags, note=note).with_answers(tags=tags, note=note)
    return _with_earlier_training(recipe, slot, fake) if "reused_folder" in traits else fake


def with_initial_details(details: Details, slot: Slot, fake: Fake, *, gan: bool = False) -> Fake:
    """Adds what is known before the first step."""
    planned = fake.planned["epoch"]
    fake = fake.with_training(planned_epochs=planned, steps_per_epoch=fake.steps_per_epoch, seeds={})
    fake = fake.with_answers(planned_epochs=planned)
    if details.seeds:
        first = first_repeat(details, slot)
        seed = details.seeds[slot.number - first]
        # Scripts keep the seed among their values, beside a path that differs between repeats.
        fake = fake.with_run(user={"seed": seed, "output": f"/output/{slot.name}", **fake.run.user})
        fake = fake.with_training(seed=seed, seeds={"set_seed": seed}).with_answers(
            seed=seed, seed_group=first
        )
    if gan or details.layers:
        fake = _with_layers(fake, gan)
    return _with_realistic_record_size(fake) if details.real_size else fake


def _with_layers(fake: Fake, gan: bool) -> Fake:
    training = fake.training
    frozen = bool(frozen_weights(training))
    classes = CORPORA[fake.planned["dataset"]].classes
    layers = gan_layers() if gan else layers_of(training.network or "", classes, frozen)
    counts = {"parameters": count_values(layers), "trained_parameters": count_values(layers, trained=True)}
    size = 4 * counts["parameters"] + 48 * len(training.initial_weights)
    network = None if gan else training.network
    fake = fake.with_training(network=network, layers=layers, model_size=size, **counts)
    return fake.with_answers(**counts)


def _with_realistic_record_size(fake: Fake) -> Fake:
    run, rate = fake.run, fake.training.learning_rate
    fake = fake.with_run(user={**REAL_SIZE_VALUES, **run.user}, environment=real_size_environment(run.host))
    return fake.with_training(
        optimizer_settings={"momentum": 0.9, "loss_scale": 1.0, "use_nesterov": False},
        parameter_groups=tuple(ParameterGroup(rate, weight_decay=decay) for decay in (1e-4, 0.0)),
        execution_mode="graph",
        sink_mode=True,
        amp_level="O2",
        final_digest=digest(f"{run.id}:weights") if fake.training.final_weights else None,
    )


def _resume_epochs(fake: Fake) -> list[int]:
    """Draws an epoch to resume from in each half of those before the last, if there are so many."""
    rng, epochs = SeededRandom(f"{fake.run.id}/attempts"), range(1, fake.training.epoch or 1)
    halves = epochs[: len(epochs) // 2], epochs[len(epochs) // 2 :]
    return [rng.pick(half) for half in halves if half]


def _with_attempts(details: Details, slot: Slot, fake: Fake, resumed_at: Sequence[int]) -> Fake:
    """Adds attempts. Each but the last dies halfway through an epoch, which the next one repeats."""
    run, training, per_epoch = fake.run, fake.training, fake.steps_per_epoch
    paths = {each.epoch: each.path for each in training.checkpoints}
    hosts = [host for host, _ in MACHINES if host != run.host]
    attempts, started, resumed_from = [], run.started, None
    for index, epoch in enumerate(resumed_at):
        steps, time = epoch * per_epoch + per_epoch // 2, time_at(run, epoch / (training.epoch or 1))
        status = Status.INTERRUPTED if index else Status.KILLED
        code = run.code if index else code_of(details, slot, commits_ago=1)
        attempts.append(Attempt(status, started, time, hosts[index], None, resumed_from, epoch, steps, code))
        started, resumed_from = time, paths[epoch]
    attempts.append(
        Attempt(
            run.status,
            started,
            run.updated,
            run.host,
            None,
            resumed_from,
            training.epoch,
            training.steps,
            run.code,
            run.failures,
        )
    )
    keys = ("status", "host", "resumed_from", "epoch", "steps")
    answers = [{key: getattr(each, key) for key in keys} for each in attempts]
    return fake.with_run(attempts=tuple(attempts)).with_answers(attempts=answers)


def _with_teacher_checkpoint(fake: Fake, teacher: Run) -> Fake:
    assert teacher.training
    file, labels = teacher.training.checkpoints[-1], "/data/labels.txt"
    inputs = (
        Artifact(file.path, "teacher", file.size, file.digest),
        Artifact(labels, "vocabulary", len(labels), digest(labels)),
    )
    answers = [
        {"role": each.role, "path": each.path, "digest": each.digest, "run": writer}
        for each, writer in zip(inputs, (teacher.name, None))
    ]
    return fake.with_run(inputs=inputs).with_answers(inputs=answers)


def _with_exported_files(fake: Fake) -> Fake:
    run, artifacts = fake.run, []
    for name in ("model.om", "predictions.csv"):
        content = f"{run.id}:{name}"
        artifacts.append(
            Artifact(f"/output/{run.name}/{name}", None, len(content), digest(content), time=run.updated)
        )
    answers = [{"path": each.path, "digest": each.digest} for each in artifacts]
    return fake.with_run(artifacts=tuple(artifacts)).with_answers(artifacts=answers)


def _with_earlier_training(recipe: Recipe, slot: Slot, fake: Fake) -> Fake:
    """Adds a short run with other hyperparameters, which used the folder in the minute before."""
    assert recipe.details
    recipe = replace(recipe, details=replace(recipe.details, seeds=()))
    slot, started = slot._replace(name=f"{slot.name}/first"), fake.run.started or 0
    earlier = simulate(recipe, slot, status=Status.COMPLETED).with_run(
        started=started - 50, updated=started - 10
    )
    earlier = earlier.with_run(evaluations=(replace(earlier.run.evaluations[0], time=started - 10),))
    earlier = with_details(recipe, slot, earlier).with_run(name=fake.run.name)
    return replace(fake.with_run(earlier=(earlier.run,)), earlier=earlier)
