"""Kills a real training at random moments and resumes it each time: `python -m benchmarks.resumes`.

What is left must be one run that agrees with an unbroken job of the same seed.
"""

from __future__ import annotations

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn
from mindspore.train import Callback, CheckpointConfig, Model, ModelCheckpoint

from benchmarks.measuring import report
from lineage import Recorder, TrainLineage, read_curves, read_run

STEPS_PER_EPOCH = 3
MOST_STEPS_BEFORE_A_KILL = 14
COMPARED = ("epoch", "steps", "samples", "loss", "loss_extremes", "initial_weights", "final_digest")


def start(folder: Path):
    """With the weights of the newest checkpoint. Plain SGD keeps no state."""
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(1)
    net = nn.SequentialCell(nn.Dense(4, 8), nn.ReLU(), nn.Dense(8, 1))
    saved = {int(path.stem.split("-")[-1].split("_")[0]): path for path in folder.glob("net*.ckpt")}
    if saved:
        ms.load_param_into_net(net, ms.load_checkpoint(str(saved[max(saved)])))
    x = np.random.default_rng(0).random((10, 4), dtype=np.float32)
    data = ds.NumpySlicesDataset((x, x.sum(axis=1, keepdims=True)), ["x", "y"], shuffle=False).batch(4)
    return net, nn.SGD(net.trainable_params(), 0.01), data, max(saved, default=0)


def with_model(folder: Path, epochs: int, pipe) -> None:
    class Telling(Callback):
        def on_train_step_begin(self, run_context):
            pipe.send(None)

    net, optimizer, data, done = start(folder)
    saver = ModelCheckpoint("net", str(folder), CheckpointConfig(STEPS_PER_EPOCH, keep_checkpoint_max=2))
    callbacks = [saver, TrainLineage(folder, True), Telling()]
    Model(net, nn.MSELoss(), optimizer).train(epochs, data, callbacks, False, initial_epoch=done)


def by_hand(folder: Path, epochs: int, pipe) -> None:
    net, optimizer, data, done = start(folder)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer)
    with Recorder(folder, raise_exception=True) as run:
        run.describe(net, optimizer, dataset=data, epochs=epochs)
        for epoch in range(done + 1, epochs + 1):
            for batch in data:
                pipe.send(None)
                run.log_step(step(*batch))
            run.log_epoch()
            ms.save_checkpoint(net, str(folder / f"net-{epoch}.ckpt"))
            run.log_checkpoint(folder / f"net-{epoch}.ckpt")


def attempt(job, folder: Path, epochs: int, chance: random.Random | None) -> None:
    """Killed after a random number of steps and a random part of an epoch, if there is a `chance`."""
    processes = multiprocessing.get_context("forkserver")
    ours, its = processes.Pipe(duplex=False)
    process = processes.Process(target=job, args=(folder, epochs, its))
    process.start()
    its.close()
    if chance:
        times = [ours.recv() or time.monotonic() for _ in range(chance.randint(1, MOST_STEPS_BEFORE_A_KILL))]
        pace = (times[-1] - times[1]) / (len(times) - 2) if len(times) > 2 else 0.01
        time.sleep(chance.uniform(0, min(STEPS_PER_EPOCH * pace, 0.05)))
        process.kill()
    process.join()


def compare(job, name: str, base: Path, kills: int, seed: int) -> bool:
    chance, epochs = random.Random(seed), 6 * kills + 20
    attempt(job, base / "whole", epochs, None)
    for each in [chance] * kills + [None]:
        attempt(job, base / "killed", epochs, each)
    whole, run = read_run(base / "whole"), read_run(base / "killed")
    pairs = {name: (getattr(run.training, name), getattr(whole.training, name)) for name in COMPARED}
    pairs["status and earlier trainings"] = (run.status, run.earlier), ("completed", ())
    pairs["the attempts' endings"] = {each.status for each in run.attempts[:-1]}, {"killed"}
    curve, unbroken = read_curves(run)["loss"], read_curves(whole)["loss"]
    ends, wanted = (
        {point for point in each if point[0] % STEPS_PER_EPOCH == 0} for each in (curve, unbroken)
    )
    pairs["wrong points"] = ends - wanted, set()
    pairs["the curve's steps"] = [step for step, _ in curve], sorted(dict(curve))
    found = [f"{what}: {got} in place of {right}" for what, (got, right) in pairs.items() if got != right]
    result = "; ".join(found) or "one run with the unbroken one's counts, weights and losses"
    result += f"; {len(run.attempts)} attempts, and {len(ends)} of {len(wanted)} epochs on the curve"
    report(f"{name}, killed {kills} times", result, "one run that agrees", not found)
    return not found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    multiprocessing.set_forkserver_preload(["mindspore"])
    agree = []
    for job, name in ((with_model, "Model.train"), (by_hand, "a hand-written loop")):
        with tempfile.TemporaryDirectory() as base:
            agree.append(compare(job, name, Path(base), arguments.kills, arguments.seed))
    sys.exit(not all(agree))


if __name__ == "__main__":
    main()
