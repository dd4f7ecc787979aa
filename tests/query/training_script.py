"""Tiny real trainings: `training_script.py DATA OUT` makes a family of runs below OUT."""

import shutil
import sys

import mindspore
import numpy as np
from mindspore import dataset, nn, train

from lineage import EvalLineage, TrainLineage

DATA, OUT = sys.argv[1:]


class Net(nn.Cell):
    def __init__(self, classes):
        super().__init__()
        self.flatten = nn.Flatten()
        self.body = nn.Dense(784, 8, activation="tanh")
        self.head = nn.Dense(8, classes)

    def construct(self, images):
        return self.head(self.body(self.flatten(images)))


def batches(flip):
    steps = [dataset.vision.HorizontalFlip()] * flip + [dataset.vision.Rescale(1 / 255, 0)]
    rows = dataset.MnistDataset(DATA, usage="train", shuffle=False, num_parallel_workers=1).map(
        steps, "image"
    )
    return rows.map(dataset.transforms.TypeCast(np.int32), "label").batch(8)


def run(name, *, seed=1, rate=0.1, flip=False, classes=3, start=None, named=False, frozen=False):
    mindspore.set_seed(seed)
    folder, net = f"{OUT}/runs/{name}", Net(classes)
    if start:
        weights = mindspore.load_checkpoint(start)
        wanted = ("body", "head") if classes == 3 else ("body",)
        mindspore.load_param_into_net(
            net, {key: each for key, each in weights.items() if key.startswith(wanted)}
        )
    for parameter in net.body.get_parameters():
        parameter.requires_grad = not frozen
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    model = train.Model(net, loss, nn.Momentum(net.trainable_params(), rate, 0.9), metrics={"accuracy"})
    saver = train.ModelCheckpoint("net", folder, train.CheckpointConfig(2, keep_checkpoint_max=2))
    recorder = TrainLineage(folder, True, {"out": folder}, parent=start if named else None)
    model.train(3, batches(flip), callbacks=[saver, recorder], dataset_sink_mode=False)
    model.eval(batches(False), callbacks=[EvalLineage(folder, True)], dataset_sink_mode=False)
    return net, f"{folder}/net-3_2.ckpt"


run("warm-up", seed=9)  # So that the next two have imported the same packages.
run("once", seed=2)
run("twice", seed=2)
run("changed", seed=2, rate=0.05, flip=True)

net, last = run("base")
renamed = shutil.copy(last, f"{OUT}/renamed.ckpt")
mindspore.save_checkpoint(net, f"{OUT}/saved-again.ckpt")
run("sibling", frozen=True)
_, tuned = run("tuned", seed=3, start=renamed)
run("new-head", seed=4, start=tuned, classes=5)
run("named", seed=5, start=renamed, named=True, rate=0.01)

mindspore.set_seed(6)
mindspore.save_checkpoint(Net(3), f"{OUT}/downloaded.ckpt")
run("from-download", seed=7, start=f"{OUT}/downloaded.ckpt")
