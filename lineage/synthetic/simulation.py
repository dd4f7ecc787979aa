"""One coherent run, drawn from a recipe.

Its hyperparameters give it a quality from 0 to 1, from which its loss and its metrics follow.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lineage.run import Code, Dataset, Evaluation, Run, Status, Training
from lineage.synthetic.catalog import (
    CORPORA,
    FAILURES,
    MACHINES,
    REAL_SIZE_MODULES,
    code_at,
    steps_per_epoch,
    training_data,
)
from lineage.synthetic.fine_tuning import Inheritance, with_weights
from lineage.synthetic.recipe import Details, Recipe
from lineage.synthetic.seeding import SeededRandom, Slot, digest, rounded

_YEAR_2023 = 1_672_531_200
_SECONDS_APART = 600  # Each run ends before the next begins, so a parent is always the older.
_RUNS_BEFORE_TIME_REPEATS = 1_000_000  # MindInsight refuses dates far in the future.
_RUNS_PER_COMMIT = 50
_WHOLE = (Status.COMPLETED, Status.UNKNOWN)
_EVALUATED = (*_WHOLE, Status.STOPPED)
_NO_DETAILS = Details()
_UNTRAINED_LOSS = 2.3
_LOWEST_LOSS = 0.03
_HEAD_START = 0.4
"""The share of its missing quality that a run gains from a perfect parent."""
_TEST_DATA = {corpus.train.path: corpus.test for corpus in CORPORA.values()}
Point = tuple[float, int, Mapping[str, float]]
"""A time, a step, and values by the names of their curves."""


@dataclass(frozen=True)
class Fake:
    """A run, with the facts about it that only the generator knows."""

    run: Run
    answers: Mapping[str, Any] = field(default_factory=dict)
    """Go into the manifest, beside the run's own values."""
    corrupt: Callable[[str, bytes], tuple[str, bytes]] | None = None
    """Damages the name or the content of its lineage file."""
    planned: Mapping[str, Any] = field(default_factory=dict)
    """The hyperparameters as they were drawn."""
    points: Sequence[Point] = ()
    """The curves of a run with details."""
    earlier: Fake | None = None
    """The training that used its folder before it."""

    @property
    def training(self) -> Training:
        return self.run.training or Training()

    @property
    def steps_per_epoch(self) -> int:
        return steps_per_epoch(
            self.planned["dataset"], self.planned["batch_size"], self.planned["device_num"]
        )

    def with_run(self, **changes: Any) -> Fake:
        """Returns a copy with these fields of its run replaced."""
        return replace(self, run=replace(self.run, **changes))

    def with_training(self, **changes: Any) -> Fake:
        """Returns a copy with these fields of its training replaced."""
        return self.with_run(training=replace(self.training, **changes))

    def with_answers(self, **answers: Any) -> Fake:
        """Returns a copy with these answers added."""
        return replace(self, answers={**self.answers, **answers})

    def at_step(self, steps: int, loss: float) -> Fake:
        """Returns the run after so many steps, with no checkpoint yet."""
        return self.with_training(
            epoch=steps // self.steps_per_epoch or None,
            steps=steps,
            samples=steps * self.planned["batch_size"],
            loss=loss,
            model_path=None,
            model_size=None,
            checkpoints=(),
        )


def simulate(
    recipe: Recipe,
    slot: Slot,
    *,
    status: Status | None = None,
    inheritance: Inheritance | None = None,
    checkpoints: int = 1,
) -> Fake:
    """Draws a run, and its status unless given. Each of the last `checkpoints` epochs leaves one."""
    rng, details = SeededRandom(slot.key), recipe.details or _NO_DETAILS
    shared = SeededRandom(f"{slot.seed}/repeats/{first_repeat(details, slot)}") if details.seeds else rng
    planned = {name: values.draw(shared) for name, values in recipe.ranges.items()}
    settings = dict(planned)
    status = status or _draw_status(recipe, rng)
    if status not in _WHOLE:
        settings["epoch"] = max(1, int(settings["epoch"] * rng.fraction()))
    if inheritance:
        settings["network"] = inheritance.training.network
    run = blank_run(slot, shared)
    training = _draw_training(recipe, settings, inheritance, rng)
    training = with_weights(training, run, inheritance, checkpoints, ended=status in _EVALUATED)
    steps = training.steps or 0
    updated = (run.started or 0) + round(5 + 0.8 * _SECONDS_APART * steps / (steps + 30_000), 3)
    run = replace(
        run,
        status=status,
        updated=updated,
        training=training,
        evaluations=(evaluate(recipe, training, updated, rng),) if status in _EVALUATED else (),
        user=_nested_user_values(recipe, settings),
        code=code_of(details, slot),
        failures=(rng.pick(FAILURES),) if status is Status.FAILED else (),
    )
    answers = {"pipeline": settings["pipeline"], "diverged": _diverges(recipe, settings)}
    if inheritance:
        answers.update(parent=inheritance.parent.name, inheritance=inheritance.description())
    return Fake(run, answers, planned=planned)


def first_repeat(details: Details, slot: Slot) -> int:
    """Returns the number of the first run with these hyperparameters. Its repeats differ in seed."""
    return slot.number - (slot.number - 1) % (len(details.seeds) or 1)


def code_of(details: Details, slot: Slot, commits_ago: int = 0) -> Code:
    """Returns the code that the slot's run ran, or that of an earlier commit."""
    revision = first_repeat(details, slot) // _RUNS_PER_COMMIT - commits_ago
    return code_at(slot.seed, revision, REAL_SIZE_MODULES * details.real_size)


def blank_run(slot: Slot, rng: SeededRandom) -> Run:
    """Returns a run that has only a name, an id, a start time and a machine."""
    offset = math.fmod(slot.number - 1, _RUNS_BEFORE_TIME_REPEATS) * _SECONDS_APART
    started = _sweep_start_time(slot.seed) + offset + int(60 * rng.fraction())
    host, environment = rng.pick(MACHINES)
    run_id = digest(slot.key)[-12:]
    return Run(name=slot.name, id=run_id, started=started, host=host, environment=environment, synthetic=True)


@functools.lru_cache(maxsize=1)
def _sweep_start_time(seed: int) -> int:
    return _YEAR_2023 + int(SeededRandom(f"{seed}").fraction() * 365 * 86_400)


def _draw_status(recipe: Recipe, rng: SeededRandom) -> Status:
    left = rng.fraction()
    for status, share in recipe.endings.items():
        left -= share
        if left < 0:
            return status
    return Status.COMPLETED


def _draw_training(
    recipe: Recipe, settings: Mapping[str, Any], inheritance: Inheritance | None, rng: SeededRandom
) -> Training:
    source, batch_size, device_num = settings["dataset"], settings["batch_size"], settings["device_num"]
    steps = settings["epoch"] * steps_per_epoch(source, batch_size, device_num)
    return Training(
        network=settings["network"],
        optimizer=settings["optimizer"],
        loss_function=settings["loss_function"],
        learning_rate=float(settings["learning_rate"]),
        epoch=settings["epoch"],
        steps=steps,
        samples=steps * batch_size,
        loss=_draw_final_loss(recipe, settings, inheritance.training.loss if inheritance else None, rng),
        batch_size=batch_size,
        global_batch_size=batch_size * device_num,
        device_num=device_num,
        parallel_mode="stand_alone" if device_num == 1 else "data_parallel",
        dataset=training_data(recipe.pipelines[settings["pipeline"]], source, batch_size, device_num),
    )


def _nested_user_values(recipe: Recipe, settings: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for setting, path in recipe.user_paths.items():
        holder = values
        for key in path[:-1]:
            holder = holder.setdefault(key, {})
        holder[path[-1]] = settings[setting]
    return values


def _diverges(recipe: Recipe, settings: Mapping[str, Any]) -> bool:
    return any(
        effect.diverges_above < math.inf and settings[effect.setting] > effect.diverges_above
        for effect in recipe.effects
    )


def _draw_final_loss(
    recipe: Recipe, settings: Mapping[str, Any], parent_loss: float | None, rng: SeededRandom
) -> float:
    if _diverges(recipe, settings):
        return rounded(_UNTRAINED_LOSS * (1.5 + 4 * rng.fraction()))
    quality = 1.0
    for effect in recipe.effects:
        quality *= 1 - effect.cost(settings[effect.setting])
    lack = (1 - quality) * (1 - _HEAD_START * quality_of(parent_loss))
    loss = _LOWEST_LOSS + (_UNTRAINED_LOSS - _LOWEST_LOSS) * lack
    return rounded(loss * (1 + 0.02 * rng.noise()))


def quality_of(loss: float | None) -> float:
    """Maps a loss to a quality from 0, for untrained or unknown, to 1."""
    if loss is None or not loss < _UNTRAINED_LOSS:
        return 0.0
    return min(1.0, (_UNTRAINED_LOSS - loss) / (_UNTRAINED_LOSS - _LOWEST_LOSS))


def draw_metrics(recipe: Recipe, quality: float, rng: SeededRandom) -> dict[str, float]:
    """Draws the recipe's metrics for weights of this quality."""
    metrics = {}
    for name, metric in recipe.metrics.items():
        # Noise is reflected at 0 and 1. Clipping it would give many runs the same value.
        share = 1 - abs(1 - abs(quality + metric.noise * rng.noise()))
        metrics[name] = rounded(metric.worst + (metric.best - metric.worst) * share)
    return metrics


def evaluate(recipe: Recipe, training: Training, time: float | None, rng: SeededRandom) -> Evaluation:
    """Returns an evaluation of the training's last weights."""
    return Evaluation(
        metrics=draw_metrics(recipe, quality_of(training.loss), rng),
        dataset=_TEST_DATA.get(training.dataset.path) or Dataset(),
        time=time,
        epoch=training.epoch,
        step=training.steps,
        weights=training.final_weights,
        checkpoint=training.model_path,
    )


def loss_at_progress(final: float, progress: float, rng: SeededRandom) -> float:
    """Draws the loss on the way to `final`. `progress` is 0 at the start, and 1 once it has settled."""
    start = _UNTRAINED_LOSS / 2 if final > _UNTRAINED_LOSS else _UNTRAINED_LOSS
    return rounded((final + (start - final) * math.exp(-5 * progress)) * (1 + 0.03 * rng.noise()))
