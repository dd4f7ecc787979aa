"""What recording costs with `sink_size=1`, as MindFormers trains: `python -m benchmarks.sinking`.

This is MindSpore's own sink loop. The device's queue is a stand-in, and each step is stretched to 50 ms.
"""

from __future__ import annotations

import os
import tempfile
import time

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn
from mindspore.train import Callback, Model

from benchmarks.measuring import report
from benchmarks.recording import OTHER_HOOKS, STEP_HOOKS, background_seconds
from lineage import TrainLineage

STEP_SECONDS, BATCHES, FIRST_MINUTE, STEPS = 0.05, 75, 1200, 4800


class Queue:
    def __init__(self, data):
        self.batch = next(data.create_tuple_iterator(num_epochs=1))

    def __iter__(self):
        yield self.batch

    def sink_size(self):
        return 1

    def continue_send(self):
        pass

    stop_send = release = continue_send


class Sinking(Model):
    def _exec_preprocess(self, is_train, dataset, dataset_helper=None, **_):
        return dataset_helper or Queue(dataset), self._train_network

    def _train_process(self, epoch, dataset, callbacks, params, initial_epoch, valid):
        self._train_dataset_sink_process(epoch, dataset, callbacks, params, 1, initial_epoch, valid)


class Stopwatch(Callback):
    """Stretches the steps, and from the second minute on notes what the timed hooks do."""

    def __init__(self):
        super().__init__()
        self.step, self.seconds, self.waiting, self.is_ours = 0, 0.0, set(), False

    def on_train_step_begin(self, run_context):
        self.step += 1
        time.sleep(STEP_SECONDS)
        if self.step == FIRST_MINUTE:
            self.seconds, self.waiting, self.began = 0.0, set(), time.perf_counter()
            self.threads = background_seconds()
        if self.step == STEPS:
            threads = sum(now - self.threads.get(each, 0) for each, now in background_seconds().items())
            self.result = len(self.waiting), self.seconds, threads, time.perf_counter() - self.began

    def timed(self, hook, sign):
        """An empty callback's hooks count with a sign of -1, which takes the stopwatch itself out."""

        def call(*arguments):
            self.is_ours, start = True, time.thread_time()
            result = hook(*arguments)
            self.is_ours, self.seconds = False, self.seconds + sign * (time.thread_time() - start)
            return result

        return call


def main() -> None:
    ms.set_context(mode=ms.GRAPH_MODE)
    watch, read = Stopwatch(), ms.Tensor.asnumpy

    def asnumpy(tensor):
        watch.waiting.update([watch.step] if watch.is_ours else [])
        return read(tensor)

    ms.Tensor.asnumpy = asnumpy

    def timed(kind, sign):
        hooks = {name: watch.timed(getattr(kind, name), sign) for name in STEP_HOOKS + OTHER_HOOKS}
        return type("Timed", (kind,), hooks)

    x, net = np.ones((BATCHES * 4, 16), np.float32), nn.Dense(16, 1)
    data = ds.NumpySlicesDataset((x, x[:, :1])).batch(4)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LINEAGE_CACHE_DIR"] = f"{folder}/cache"
        callbacks = [timed(TrainLineage, 1)(f"{folder}/run", True), timed(Callback, -1)(), watch]
        model = Sinking(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.001))
        model.train(STEPS, data, callbacks, dataset_sink_mode=True, sink_size=1)
    waits, in_hooks, in_threads, seconds = watch.result
    share = waits / (STEPS - FIRST_MINUTE)
    report("steps that wait for the device", f"{waits}, or {share:.2%}", "under 1%", share < 0.01)
    share = (in_hooks + in_threads) / seconds
    figures = f"{in_hooks:.2f} s of CPU in hooks and {in_threads:.2f} s in threads, of {seconds:.0f} s"
    report("all recording", f"{figures}; {share:.2%}", "under 0.25%", share < 0.0025)


if __name__ == "__main__":
    main()
