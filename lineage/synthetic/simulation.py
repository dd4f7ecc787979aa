"""One coherent run, drawn from a recipe."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

from lineage.run import Checkpoint, Run, Status, Training
from lineage.summary.typed_json import amended
from lineage.synthetic.catalog import FAILURES, MACHINES, code_at, network_named
from lineage.synthetic.dice import Dice, digest, hashes
from lineage.synthetic.fake import Fake, Slot
from lineage.synthetic.inheritance import Inheritance
from lineage.synthetic.outcome import diverges, evaluate, final_loss
from lineage.synthetic.pipelines import steps_per_epoch, training_data
from lineage.synthetic.recipe import Recipe

_YEAR_2023 = 1_672_531_200
_SECONDS_APART = 600  # Each run ends before the next begins, so a parent is always the older.
_RUNS_BEFORE_TIME_REPEATS = 1_000_000  # Keeps any run's number from making a date that MindInsight refuses.
_RUNS_PER_COMMIT = 50
_WHOLE = (Status.COMPLETED, Status.UNKNOWN)
_EVALUATED = (*_WHOLE, Status.STOPPED)
_RUN, _TRAINING = Run(synthetic=True), Training()


def simulate(
    recipe: Recipe,
    slot: Slot,
    *,
    status: Status | None = None,
    inheritance: Inheritance | None = None,
    checkpoints: int = 1,
) -> Fake:
    """`status` is drawn unless it is given. `checkpoints` is how many of the last epochs leave one."""
    dice = Dice(slot.key)
    settings = {name: values.draw(dice) for name, values in recipe.ranges.items()}
    status = status or _ending(recipe, dice)
    if status not in _WHOLE:
        settings["epoch"] = max(1, int(settings["epoch"] * dice.fraction()))
    if inheritance:
        settings["network"] = inheritance.training.network
    run = blank_run(slot, dice)
    training = _training(recipe, settings, inheritance, dice)
    training = _with_weights(training, run, inheritance, checkpoints, ended=status in _EVALUATED)
    steps = training.steps or 0
    updated = (run.started or 0) + round(5 + 0.8 * _SECONDS_APART * steps / (steps + 30_000), 3)
    run = amended(
        run,
        status=status,
        updated=updated,
        training=training,
        evaluations=(evaluate(recipe, training, updated, dice),) if status in _EVALUATED else (),
        user=_user_values(recipe, settings),
        code=code_at(slot.seed, slot.number // _RUNS_PER_COMMIT),
        failures=(dice.pick(FAILURES),) if status is Status.FAILED else (),
    )
    answers = {"pipeline": settings["pipeline"], "diverged": diverges(recipe, settings)}
    if inheritance:
        answers.update(parent=inheritance.parent.name, inheritance=inheritance.description())
    return Fake(run, answers)


def blank_run(slot: Slot, dice: Dice) -> Run:
    """A run's name, id, time and machine."""
    offset = math.fmod(slot.number - 1, _RUNS_BEFORE_TIME_REPEATS) * _SECONDS_APART
    started = _first_second(slot.seed) + offset + int(60 * dice.fraction())
    host, environment = dice.pick(MACHINES)
    run_id = digest(slot.key)[-12:]
    return amended(_RUN, name=slot.name, id=run_id, started=started, host=host, environment=environment)


@functools.lru_cache(maxsize=1)
def _first_second(seed: int) -> int:
    return _YEAR_2023 + int(Dice(f"{seed}").fraction() * 365 * 86_400)


def _ending(recipe: Recipe, dice: Dice) -> Status:
    left = dice.fraction()
    for status, share in recipe.endings.items():
        left -= share
        if left < 0:
            return status
    return Status.COMPLETED


def _training(
    recipe: Recipe, settings: Mapping[str, Any], inheritance: Inheritance | None, dice: Dice
) -> Training:
    source, batch_size, device_num = settings["dataset"], settings["batch_size"], settings["device_num"]
    steps = settings["epoch"] * steps_per_epoch(source, batch_size, device_num)
    return amended(
        _TRAINING,
        network=settings["network"],
        optimizer=settings["optimizer"],
        loss_function=settings["loss_function"],
        learning_rate=float(settings["learning_rate"]),
        epoch=settings["epoch"],
        steps=steps,
        samples=steps * batch_size,
        loss=final_loss(recipe, settings, inheritance.training.loss if inheritance else None, dice),
        batch_size=batch_size,
        global_batch_size=batch_size * device_num,
        device_num=device_num,
        parallel_mode="stand_alone" if device_num == 1 else "data_parallel",
        dataset=training_data(recipe.pipelines[settings["pipeline"]], source, batch_size, device_num),
    )


def _with_weights(
    training: Training, run: Run, inheritance: Inheritance | None, count: int, *, ended: bool
) -> Training:
    network = network_named(training.network or "")
    last, size = training.epoch or 1, network.checkpoint_size
    per_epoch = (training.steps or 0) // last
    checkpoints = []
    for epoch in range(max(1, last - count + 1), last + 1):
        key = f"{run.id}:{epoch}"
        weights = inheritance.trained_weights(key) if inheritance else hashes(key, network.sampled_tensors)
        path = f"/output/{run.name}/model-{epoch}_{per_epoch}.ckpt"
        checkpoints.append(Checkpoint(path, size, digest(key), epoch, epoch * per_epoch, weights))
    key = f"{run.id}:0"
    initial = inheritance.initial_weights(key) if inheritance else hashes(key, network.sampled_tensors)
    return amended(
        training,
        model_path=checkpoints[-1].path,
        model_size=size,
        checkpoints=tuple(checkpoints),
        parent=inheritance.checkpoint if inheritance and inheritance.named else None,
        initial_weights=initial,
        final_weights=checkpoints[-1].weights if ended else (),
    )


def _user_values(recipe: Recipe, settings: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for setting, path in recipe.user_paths.items():
        holder = values
        for key in path[:-1]:
            holder = holder.setdefault(key, {})
        holder[path[-1]] = settings[setting]
    return values
