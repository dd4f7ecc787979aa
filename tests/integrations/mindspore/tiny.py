"""A real training that takes milliseconds: 10 rows in batches of 4, so 3 steps an epoch."""

import importlib.util
import subprocess
import sys
import textwrap

from tests.support.programs import environment, unavailable

if importlib.util.find_spec("mindspore") is None:
    unavailable("MindSpore is not installed")

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn
from mindspore.train import Callback, CheckpointConfig, Model, ModelCheckpoint

from lineage import TrainLineage, read_run

__all__ = ["Callback", "Model", "ds", "ms", "nn", "np"]
VERSION = tuple(int(part) for part in ms.__version__.split(".")[:2])


class Tiny(nn.Cell):
    def __init__(self, classes=3):
        super().__init__()
        self.body = nn.Dense(4, 6)
        self.relu = nn.ReLU()
        self.head = nn.Dense(6, classes)

    def construct(self, x):
        return self.head(self.relu(self.body(x)))


def rows(count=10):
    inputs = np.random.default_rng(0).random((count, 4), dtype=np.float32)
    return [(inputs[index], np.array(index % 3, np.int32)) for index in range(count)]


def source(count=10, **options):
    return ds.GeneratorDataset(rows(count), ["x", "y"], **{"shuffle": False, **options})


def data(count=10):
    return source(count).batch(4)


def cross_entropy():
    return nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")


def momentum(net, rate=0.1):
    return nn.Momentum(net.trainable_params(), rate, 0.9)


def model(net=None, optimizer=None, metrics=None, **options):
    net = net or Tiny()
    return Model(net, cross_entropy(), optimizer or momentum(net), metrics or {"accuracy"}, **options)


def saver(folder, every=3, keep=5, **options):
    config = CheckpointConfig(save_checkpoint_steps=every, keep_checkpoint_max=keep, **options)
    return ModelCheckpoint("net", str(folder), config)


def train(folder, trained=None, dataset=None, epochs=1, before=(), after=(), **options):
    """Trains with a strict TrainLineage, and returns the run as it is on disk."""
    callbacks = [*before, TrainLineage(folder, raise_exception=True), *after]
    options.setdefault("dataset_sink_mode", False)
    (trained or model()).train(epochs, dataset or data(), callbacks=callbacks, **options)
    return read_run(folder)


class Losses(Callback):
    def __init__(self):
        self.seen = []

    def on_train_step_end(self, run_context):
        output = run_context.original_args().net_outputs
        self.seen.append(float((output[0] if isinstance(output, tuple) else output).asnumpy().mean()))


def at(step=None, epoch_end=None, do=None):
    """A callback that calls `do(run_context)` at the end of that step or epoch."""

    class At(Callback):
        def on_train_step_end(self, run_context):
            if run_context.original_args().cur_step_num == step:
                do(run_context)

        def on_train_epoch_end(self, run_context):
            if run_context.original_args().cur_epoch_num == epoch_end:
                do(run_context)

    return At()


def run_script(folder, body, *arguments, **variables):
    """Runs a training script as a process of its own, in `folder`."""
    package = "tests.integrations.mindspore"
    head = f"import os, signal, sys\nfrom {package}.tiny import *\nfrom {package} import tiny\n"
    (folder / "script.py").write_text(head + textwrap.dedent(body))
    command = [sys.executable, "script.py", *arguments]
    options = {"capture_output": True, "text": True, "timeout": 200, "start_new_session": True}
    return subprocess.run(command, cwd=folder, env=environment(**variables), **options)
