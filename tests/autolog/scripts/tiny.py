"""The data and networks of the scripts here. 22 rows in batches of 8 make three steps an epoch."""

import hashlib

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.hidden, self.relu, self.out = nn.Dense(4, 8), nn.ReLU(), nn.Dense(8, 3)

    def construct(self, x):
        return self.out(self.relu(self.hidden(x)))


def arrays(rows=22):
    x = np.random.RandomState(rows).randn(rows, 4).astype(np.float32)
    return x, x[:, :3].argmax(1).astype(np.int32)


def data(rows=22, **options):
    return ds.NumpySlicesDataset(arrays(rows), ["x", "y"], shuffle=False, **options).batch(8)


def parts(rate=0.1):
    net = Net()
    return net, nn.SGD(net.trainable_params(), rate), nn.CrossEntropyLoss()


def eager_step(net, optimizer, loss_fn):
    grad_fn = ms.value_and_grad(lambda x, y: loss_fn(net(x), y), None, optimizer.parameters)

    def step(x, y):
        loss, grads = grad_fn(x, y)
        optimizer(grads)
        return loss

    return step


def train(step, dataset, epochs=2):
    for _ in range(epochs):
        for x, y in dataset.create_tuple_iterator(num_epochs=1):
            loss = step(x, y)
    return float(loss)


def digest(net):
    return hashlib.sha256(b"".join(each.asnumpy().tobytes() for each in net.get_parameters())).hexdigest()
