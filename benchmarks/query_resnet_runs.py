"""Runs as large as a ResNet-50 leaves in 100 epochs, with a checkpoint and an evaluation after each."""

from __future__ import annotations

import hashlib
import random
from dataclasses import replace
from pathlib import Path

from lineage import read_runs
from lineage.run import Checkpoint, Extremes, Run
from lineage.summary.encode import encode_run
from lineage.summary.names import curves_name, lineage_name, snapshot_name
from lineage.synthetic.architectures import layers_of

EPOCHS, _STEPS, _KEPT, _SEEDS = 100, 5004, 5, 5
_TENSORS, _MODULES, _PACKAGES = 32, 20, 60


def write_resnet_runs(sweep: Path, base: Path) -> None:
    """Repeats each fake run of the sweep with five seeds. A checkpoint's bytes are `<id>:<epoch>`."""
    for number, small in enumerate(read_runs(sweep)):
        for seed in range(_SEEDS):
            folder = base / f"train_{number * _SEEDS + seed + 1}"
            run = _enlarged(replace(small, id=f"{small.id}{seed}"), seed, folder)
            assert run.id
            assert run.started
            folder.mkdir(parents=True)
            (folder / lineage_name(run.started, run.id, run.host)).write_bytes(encode_run(run))
            # Queries list these, and never read them.
            for name in (curves_name(run.started, run.id, run.host), snapshot_name(run.id), "net-graph.meta"):
                (folder / name).touch()
            for epoch in range(EPOCHS - _KEPT + 1, EPOCHS + 1):
                (folder / f"net-{epoch}_{_STEPS}.ckpt").write_text(f"{run.id}:{epoch}")


def _digest(text: str) -> str:
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _enlarged(run: Run, seed: int, folder: Path) -> Run:
    assert run.training
    assert run.code
    assert run.environment
    dice = random.Random(run.id)

    def weights() -> tuple[str, ...]:
        return tuple(sorted(dice.randbytes(8).hex() for _ in range(_TENSORS)))

    checkpoints = tuple(
        Checkpoint(
            *(f"{folder}/net-{epoch}_{_STEPS}.ckpt", 204_801_234, _digest(f"{run.id}:{epoch}")),
            *(epoch, epoch * _STEPS, weights(), epoch <= EPOCHS - _KEPT),
        )
        for epoch in range(1, EPOCHS + 1)
    )
    training = replace(
        run.training.with_checkpoints(checkpoints),
        epoch=EPOCHS,
        planned_epochs=EPOCHS,
        steps=EPOCHS * _STEPS,
        seed=seed,
        seeds={"set_seed": seed},
        parent=None,
        layers=layers_of("ResNet50", 1000, False),
        initial_weights=weights(),
        final_weights=checkpoints[-1].weights,
        epoch_weights={str(each.epoch): dice.randbytes(6).hex() for each in checkpoints},
        loss_extremes={"loss": Extremes(dice.random(), 6.9, EPOCHS, 1)},
    )
    evaluations = tuple(
        replace(
            run.evaluations[-1],
            metrics={"top_1_accuracy": dice.random(), "top_5_accuracy": dice.random()},
            epoch=each.epoch,
            step=each.step,
            weights=each.weights,
            checkpoint=each.path,
        )
        for each in checkpoints
    )
    files = {f"src/module_{number}.py": _digest(str(number)) for number in range(_MODULES)}
    packages = {f"package_{number}": f"1.{number}.0" for number in range(_PACKAGES)}
    return replace(
        run,
        training=training,
        evaluations=evaluations,
        code=replace(run.code, files=files, command=(*run.code.command, "--seed", str(seed))),
        environment=replace(run.environment, packages=packages),
    )
