"""An ordinary MindSpore script: a dense network learns to tell three spirals apart, in a few seconds."""

import argparse
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn
from mindspore.train import Model


class Classifier(nn.Cell):
    def __init__(self, hidden):
        super().__init__()
        self.body = nn.SequentialCell(nn.Dense(2, hidden), nn.ReLU(), nn.Dense(hidden, hidden), nn.ReLU())
        self.head = nn.Dense(hidden, 3)

    def construct(self, points):
        return self.head(self.body(points))


def spirals(rows, seed):
    random = np.random.default_rng(seed)
    labels, radius = random.integers(3, size=rows), random.uniform(0.1, 1, rows)
    angle = 2 * np.pi * labels / 3 + 5 * radius + random.normal(0, 0.4, rows)
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    columns = points.astype(np.float32), labels.astype(np.int32)
    return ds.NumpySlicesDataset(columns, ["points", "label"], shuffle=False).batch(50)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--hidden", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--init", help="a checkpoint to start from")
    parser.add_argument("--output", default="output", help="the folder for model.ckpt")
    parser.add_argument("--export", action="store_true", help="also write model.mindir there")
    args = parser.parse_args()

    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(args.seed)
    network = Classifier(args.hidden)
    if args.init:
        ms.load_param_into_net(network, ms.load_checkpoint(args.init))
    optimizer = nn.Adam(network.trainable_params(), args.lr)
    model = Model(network, nn.CrossEntropyLoss(), optimizer, metrics={"accuracy"})
    model.train(args.epochs, spirals(1000, seed=0))

    output = Path(args.output)
    output.mkdir(parents=True, exist_ok=True)
    ms.save_checkpoint(network, str(output / "model.ckpt"))
    print(f"accuracy: {model.eval(spirals(500, seed=1))['accuracy']:.3f}")
    if args.export:
        example = ms.Tensor(np.zeros((1, 2), np.float32))
        ms.export(network, example, file_name=str(output / "model"), file_format="MINDIR")


if __name__ == "__main__":
    main()
