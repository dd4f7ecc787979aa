"""LeNet5 and how it is trained.

Names, shapes and input scaling are those of MindSpore's tutorials, so that their checkpoints fit.
"""

from __future__ import annotations

from typing import Any

from mindspore import nn
from mindspore.dataset import vision
from mindspore.train import Accuracy, Model

from trainer.lenet.data import CLASSES
from trainer.plan import Plan


class LeNet5(nn.Cell):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        # The default differs between MindSpore versions, and 2.0's is too small to learn in one epoch.
        start = "he_uniform"
        self.conv1 = nn.Conv2d(1, 6, 5, pad_mode="valid", weight_init=start)
        self.conv2 = nn.Conv2d(6, 16, 5, pad_mode="valid", weight_init=start)
        self.fc1 = nn.Dense(16 * 5 * 5, 120, weight_init=start, bias_init="zeros")
        self.fc2 = nn.Dense(120, 84, weight_init=start, bias_init="zeros")
        self.fc3 = nn.Dense(84, CLASSES, weight_init="normal", bias_init="zeros")
        self.relu = nn.ReLU()
        self.pool = nn.MaxPool2d(kernel_size=2, stride=2)
        self.flatten = nn.Flatten()

    def construct(self, images: Any) -> Any:
        features = self.pool(self.relu(self.conv1(images)))
        features = self.flatten(self.pool(self.relu(self.conv2(features))))
        return self.fc3(self.relu(self.fc2(self.relu(self.fc1(features)))))


def make_network() -> LeNet5:
    """Returns the untrained network."""
    return LeNet5()


def make_transforms() -> list[Any]:
    """Returns the operations that prepare an image."""
    return [
        vision.Resize((32, 32)),
        vision.Rescale(1 / 255, 0.0),
        vision.Normalize([0.1307], [0.3081]),
        vision.HWC2CHW(),
    ]


def make_model(network: LeNet5, plan: Plan) -> Model:
    """Returns the network with its loss, optimizer and metric."""
    return Model(
        network,
        nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"),
        nn.Momentum(network.trainable_params(), plan.learning_rate, plan.momentum),
        metrics={"Accuracy": Accuracy()},
        amp_level=plan.amp_level,
    )
