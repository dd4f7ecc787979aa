"""What the hooks cost a LeNet step, and `lineage run` a start: `python -m benchmarks.autolog`.

Two LeNet steps differ by more than the hooks cost. So the cost is taken on batches of one image, which make
the same calls, with the patches on and off in turns.
"""

from __future__ import annotations

import argparse
import atexit
import compileall
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn

import lineage
from benchmarks.measuring import LINEAGE, ROOT, measure, report
from lineage.integrations.patching import Patch
from trainer.lenet.model import LeNet5

BLOCK = 5


def stepper(batch_size: int, steps: int) -> Callable[[], float]:
    """Each call fetches a batch, takes a step and returns its seconds."""
    network, loss = LeNet5(), nn.CrossEntropyLoss()
    optimizer = nn.Momentum(network.trainable_params(), 0.01, 0.9)
    gradient = ms.value_and_grad(lambda x, y: loss(network(x), y), None, optimizer.parameters)
    rows = [(np.ones((1, 32, 32), np.float32), np.array(0, np.int32))] * (batch_size * (steps + BLOCK + 1))
    batches = iter(ds.GeneratorDataset(rows, ["x", "y"], shuffle=False).batch(batch_size))

    def step() -> float:
        start = time.perf_counter()
        optimizer(gradient(*next(batches))[1])
        return time.perf_counter() - start

    for _ in range(BLOCK):
        step()
    return step


def hooks_in(folder: str) -> list[Patch]:
    patches, apply = [], Patch.apply
    Patch.apply = lambda patch: (patches.append(patch), apply(patch))[1]
    lineage.autolog(folder)
    Patch.apply = apply
    return patches


def differences(step: Callable[[], float], patches: list[Patch], rounds: int) -> Iterator[float]:
    for _ in range(rounds):
        seconds = []
        for switch in (Patch.lift, Patch.apply):
            for each in patches:
                switch(each)
            seconds.append(statistics.median(step() for _ in range(BLOCK)))
        yield seconds[1] - seconds[0]


def per_step(folder: str, rounds: int) -> None:
    step = stepper(32, rounds)
    plain = statistics.median(step() for _ in range(rounds))
    patches = hooks_in(folder)
    cost = statistics.median(differences(stepper(1, 2 * BLOCK * rounds), patches, rounds))
    figures = f"{cost * 1e6:.0f} µs of {plain * 1e3:.1f} ms with batches of 32; {cost / plain:.2%}"
    report("the hooks per eager LeNet step", figures, "under 1%", cost < plain / 100)


def waits(steps: int) -> None:
    """Every front end reads the loss for its curve now and then. The hooks must read nothing besides."""
    step, readers, read = stepper(1, steps), [], ms.Tensor.asnumpy

    def asnumpy(tensor: ms.Tensor) -> np.ndarray:
        frame, names = sys._getframe(1), set()
        while frame:
            names.add(frame.f_globals["__name__"])
            frame = frame.f_back
        readers.append("curve" if "lineage.recording.run_context" in names else "hooks")
        return read(tensor)

    ms.Tensor.asnumpy = asnumpy
    seconds = sum(step() for _ in range(steps))
    ms.Tensor.asnumpy = read
    figures = f"{readers.count('hooks')} by the hooks, {readers.count('curve')} for the curves"
    what = f"tensors read in {steps} steps and {seconds:.0f} s"
    report(what, figures, "none by the hooks", "hooks" not in readers)


def start(folder: str, repeats: int) -> None:
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    compileall.compile_dir(ROOT / "lineage", quiet=1)  # As pip does when it installs.
    for what, code in (("imports MindSpore", "import mindspore"), ("does not", "pass")):
        command = (sys.executable, "-c", code)
        pairs = [
            [
                measure(each, variables).seconds
                for each in (command, (*LINEAGE, "run", "--dir", folder, *command))
            ]
            for _ in range(repeats)
        ]
        plain, ours = map(min, zip(*pairs))
        figures = f"{ours:.2f} s, and {plain:.2f} s without; {ours - plain:.2f} s more"
        report(f"`lineage run` of a Python that {what}", figures, "at most 0.5 s more", ours - plain <= 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--starts", type=int, default=7, help="0 leaves them out")
    arguments = parser.parse_args()
    ms.set_context(mode=ms.PYNATIVE_MODE)
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)  # After the hooks' own exit handler, which writes the run.
    os.environ["LINEAGE_CACHE_DIR"] = f"{folder}/cache"
    if arguments.starts:
        start(folder, arguments.starts)
    per_step(folder, arguments.rounds)
    waits(2 * arguments.rounds)


if __name__ == "__main__":
    main()
