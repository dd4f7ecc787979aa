"""Two stacked LSTM layers that read an image from left to right, and how they are trained."""

from __future__ import annotations

import itertools
from typing import Any

import mindspore
import numpy as np
from mindspore import amp, nn, ops
from mindspore.dataset import vision
from mindspore.train import Metric, Model

from trainer.plan import Plan
from trainer.warpctc.data import BLANK, HEIGHT, WIDTH

_STRIPS = 20
_HIDDEN = 64
_MAX_GRADIENT_NORM = 5.0


class WarpCTC(nn.Cell):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(WIDTH * HEIGHT // _STRIPS, _HIDDEN, num_layers=2)
        self.head = nn.Dense(_HIDDEN, BLANK + 1)

    def construct(self, images: Any) -> Any:
        """Returns logits by strip, row and class."""
        # Ink comes in any colour, so give each image the same contrast.
        ink = images.mean((1, 2, 3), True) - images
        ink = ink / ops.sqrt((ink * ink).mean((1, 2, 3), True) + 1e-4)
        strips = ink.transpose(0, 2, 1, 3).reshape(images.shape[0], _STRIPS, -1)
        features, _ = self.lstm(strips.transpose(1, 0, 2))
        return self.head(features)


class CTCLoss(nn.LossBase):  # type: ignore[misc]
    """The mean over a batch, for labels that are padded with blanks."""

    def __init__(self) -> None:
        super().__init__()
        self.ctc = nn.CTCLoss(blank=BLANK, reduction="none")
        self.blank = mindspore.Tensor(BLANK, mindspore.int32)

    def construct(self, scores: Any, labels: Any) -> Any:
        strips = ops.fill(mindspore.int32, (scores.shape[1],), scores.shape[0])
        digits = (labels != self.blank).astype(mindspore.float32).sum(1).astype(mindspore.int32)
        return self.ctc(ops.log_softmax(scores.astype(mindspore.float32), -1), labels, strips, digits).mean()


class ClippedTrainStep(nn.TrainOneStepCell):  # type: ignore[misc]
    """Clips after averaging over the ranks, so that N devices take the step of one with N times the batch."""

    def construct(self, images: Any, labels: Any) -> Any:
        loss, gradients = ops.value_and_grad(self.network, None, self.weights)(images, labels)
        gradients = ops.clip_by_global_norm(self.grad_reducer(gradients), _MAX_GRADIENT_NORM)
        return ops.depend(loss, self.optimizer(gradients))


class SequenceAccuracy(Metric):  # type: ignore[misc]
    """The share of images whose every digit is read right."""

    def __init__(self) -> None:
        super().__init__()
        self.clear()

    def clear(self) -> None:
        self._right = self._seen = 0

    def update(self, scores: Any, labels: Any) -> None:
        paths = self._convert_data(scores).argmax(-1).T.tolist()
        for path, label in zip(paths, self._convert_data(labels).tolist()):
            read = [digit for digit, _ in itertools.groupby(path) if digit != BLANK]
            self._right += read == [digit for digit in label if digit != BLANK]
            self._seen += 1

    def eval(self) -> float:
        return self._right / self._seen


def make_network() -> WarpCTC:
    """Returns the untrained network."""
    return WarpCTC()


def make_transforms() -> list[Any]:
    """Returns the operations that prepare an image."""
    return [vision.Rescale(1 / 255, 0.0)]


def make_model(network: WarpCTC, plan: Plan) -> Model:
    """Returns the network with its loss, optimizer, cosine schedule and metric."""
    # Model takes an amp level only for a network that it wraps itself.
    network = amp.auto_mixed_precision(network, amp_level=plan.amp_level)
    decay = (1 + np.cos(np.pi * np.arange(plan.steps) / plan.steps)) / 2
    rates = (plan.learning_rate * plan.devices * decay).tolist()
    optimizer = nn.SGD(network.trainable_params(), rates, plan.momentum)
    loss = CTCLoss()
    return Model(
        ClippedTrainStep(nn.WithLossCell(network, loss), optimizer),
        metrics={"sequence_accuracy": SequenceAccuracy()},
        eval_network=nn.WithEvalCell(network, loss),
        eval_indexes=[0, 1, 2],
    )
