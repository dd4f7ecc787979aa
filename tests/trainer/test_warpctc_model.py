import math

import numpy as np
import pytest

pytestmark = pytest.mark.mindspore

BLANK = 10


def scores_of(*paths):
    """Strips, rows and classes, certain of each path."""
    return np.eye(11, dtype=np.float32)[np.array(paths).T] * 50


def padded(*labels):
    return np.array([[*label, *[BLANK] * (3 - len(label))] for label in labels], np.int32)


def test_a_captcha_counts_only_if_every_digit_is_right():
    from trainer.warpctc.model import SequenceAccuracy

    metric = SequenceAccuracy()
    metric.update(scores_of([1, 1, BLANK, 1], [BLANK, 0, 0, 7]), padded([1, 1], [0, 7]))
    assert metric.eval() == 1
    metric.update(scores_of([1, 1, 1, 1], [2, 3, 4, BLANK], [BLANK] * 4), padded([1, 1], [2, 3], [5]))
    assert metric.eval() == 2 / 5


def test_the_loss_is_the_mean_over_rows_of_the_negative_log_of_all_paths():
    from mindspore import Tensor

    from trainer.warpctc.model import CTCLoss

    # Of 121 equally likely paths over two strips, three spell "4", and one spells "45".
    loss = CTCLoss()(Tensor(np.zeros((2, 2, 11), np.float32)), Tensor(padded([4], [4, 5])))
    assert loss.asnumpy() == pytest.approx((math.log(121 / 3) + math.log(121)) / 2, rel=1e-5)


def test_a_step_is_clipped_after_the_gradients_are_reduced():
    from mindspore import Tensor, nn

    from trainer.warpctc.model import ClippedTrainStep

    class OtherRank(nn.Cell):
        def construct(self, gradients):
            return (gradients[0] + Tensor([[0.0, 40.0]]),)

    network = nn.Dense(2, 1, weight_init="zeros", has_bias=False)
    step = ClippedTrainStep(nn.WithLossCell(network, nn.MSELoss()), nn.SGD(network.trainable_params(), 1.0))
    step.grad_reducer = OtherRank()
    step(Tensor([[15.0, 0.0]]), Tensor([[-1.0]]))
    # The gradient (30, 0) becomes (30, 40), and its length is cut from 50 to 5.
    np.testing.assert_allclose(network.weight.asnumpy(), [[-3, -4]], rtol=1e-5)
