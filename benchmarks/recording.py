"""What recording costs a training, beside SummaryCollector: `python -m benchmarks.recording`.

The callbacks are timed inside real trainings, since two epochs differ by more than they cost.
"""

from __future__ import annotations

import argparse
import gc
import gzip
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn
from mindspore.train import Callback, CheckpointConfig, Model, ModelCheckpoint

from benchmarks.measuring import report
from benchmarks.recording_calls import calls
from lineage import TrainLineage
from trainer.lenet.model import LeNet5, make_transforms

STEP_HOOKS = ("on_train_step_begin", "on_train_step_end")
OTHER_HOOKS = (
    "__enter__",
    "__exit__",
    "on_train_begin",
    "on_train_epoch_begin",
    "on_train_epoch_end",
    "on_train_end",
)
STEPS = 20_000


def timed(kind: type) -> type:
    """The callback's class, with the seconds that each hook takes in `spent`."""

    def wrap(name):
        hook = getattr(kind, name)

        def call(self, *arguments):
            start = time.perf_counter()
            result = hook(self, *arguments)
            spent[name] += time.perf_counter() - start
            return result

        return call

    spent: Counter[str] = Counter()
    return type(
        f"Timed{kind.__name__}",
        (kind,),
        {"spent": spent, **{name: wrap(name) for name in STEP_HOOKS + OTHER_HOOKS}},
    )


class Empty(Callback):
    """What it seems to cost is the stopwatch, and MindSpore's call into cold code."""

    def on_train_step_begin(self, run_context):
        pass

    def on_train_step_end(self, run_context):
        pass


def model_of(network: nn.Cell) -> Model:
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    return Model(network, loss, nn.Momentum(network.trainable_params(), 0.01, 0.9))


def microseconds_a_step(callback: Callback) -> float:
    """Alone in its training, and without the first steps, in which either does its set-up."""

    class WarmUp(Callback):
        def on_train_step_end(self, run_context):
            if run_context.original_args().cur_step_num == 10:
                gc.collect()  # One is due after compiling, and takes 0.1 s in whichever code runs then.
                callback.spent.clear()

    rows = [(np.ones(16, np.float32), np.array(0, np.int32))] * ((STEPS + 10) * 2)
    data = ds.GeneratorDataset(rows, ["x", "y"], shuffle=False).batch(2)
    model_of(nn.SequentialCell(nn.Dense(16, 4))).train(1, data, [callback, WarmUp()], dataset_sink_mode=False)
    return sum(callback.spent[name] for name in STEP_HOOKS) / STEPS * 1e6


def per_step(folder: Path) -> None:
    only_lineage = {
        "collect_train_lineage": True,
        "collect_eval_lineage": True,
        "collect_dataset_graph": True,
    }
    empty = microseconds_a_step(timed(Empty)())
    ours = microseconds_a_step(timed(TrainLineage)(folder / "ours", True))
    collector = timed(ms.SummaryCollector)(
        str(folder / "theirs"), collect_specified_data=only_lineage, keep_default_action=False
    )
    theirs = microseconds_a_step(collector)
    share = (ours - empty) / (theirs - empty)
    figures = f"{ours:.1f} µs, SummaryCollector {theirs:.1f} µs, empty hooks {empty:.1f} µs"
    report(
        "the callback per step",
        f"{figures}; {share:.3f} of its cost above those",
        "at most 0.1",
        share <= 0.1,
    )


def per_epoch(folder: Path, images: Path) -> None:
    (folder / "data").mkdir()
    for name in ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"):
        (folder / "data" / name).write_bytes(gzip.decompress((images / f"{name}.gz").read_bytes()))
    data = ds.MnistDataset(str(folder / "data")).map(make_transforms(), "image")
    data = data.map(ds.transforms.TypeCast(ms.int32), "label").batch(32)
    saver = ModelCheckpoint("lenet", str(folder / "epoch"), CheckpointConfig(save_checkpoint_steps=1875))
    model, before = model_of(LeNet5()), background_seconds()
    start = time.perf_counter()
    callback = timed(TrainLineage)(folder / "epoch", True)
    callback.spent["__init__"] = time.perf_counter() - start
    during = Sampling()
    model.train(1, data, [saver, callback, during], dataset_sink_mode=False)
    epoch = time.perf_counter() - start
    threads = sum(
        seconds - before.get(thread, 0) for thread, seconds in {**during.seen, **background_seconds()}.items()
    )
    hooks = sum(callback.spent.values())
    share = (hooks + threads) / epoch
    figures = f"{hooks:.2f} s in hooks and {threads:.2f} s of CPU in threads, of {epoch:.0f} s; {share:.2%}"
    report("all recording in a LeNet epoch", figures, "under 0.25%", share < 0.0025)


class Sampling(Callback):
    """Asks our threads for their CPU time while they still live."""

    def on_train_end(self, run_context):
        self.seen = background_seconds()


def background_seconds() -> dict[threading.Thread, float]:
    ours = (thread for thread in threading.enumerate() if thread.name.startswith("lineage-"))
    return {thread: time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) for thread in ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fashion-mnist", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--steps-only", action="store_true", help="leave out the LeNet epoch")
    arguments = parser.parse_args()
    if not (arguments.steps_only or arguments.fashion_mnist.is_dir()):
        sys.exit(
            f"{arguments.fashion_mnist} is missing: install dataset-fashion-mnist, or give --fashion-mnist"
        )
    ms.set_context(mode=ms.GRAPH_MODE)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LINEAGE_CACHE_DIR"] = f"{folder}/cache"
        if not arguments.steps_only:
            per_epoch(Path(folder), arguments.fashion_mnist)  # First, so that it pays for every first use.
        per_step(Path(folder))
        calls(Path(folder))


if __name__ == "__main__":
    main()
