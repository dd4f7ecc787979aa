"""Fits demand to the weather, with a dataset class of its own."""

import argparse

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn


class Readings:
    def __init__(self, path):
        self.rows = np.load(path)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index, :3], self.rows[index, 3:]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.1)
args = parser.parse_args()

ms.set_seed(1)
network = nn.Dense(3, 1)
data = ds.GeneratorDataset(Readings("train.npy"), ["weather", "demand"], shuffle=False).batch(16)
ms.train.Model(network, nn.MSELoss(), nn.SGD(network.trainable_params(), args.lr)).train(10, data)
ms.save_checkpoint(network, "model.ckpt")
