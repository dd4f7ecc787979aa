"""Predicts the demand for the test set."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn

network = nn.Dense(3, 1)
ms.load_checkpoint("model.ckpt", network)
batches = ds.MindDataset("test.mindrecord", shuffle=False).batch(16)
np.savetxt("predictions.csv", np.concatenate([network(weather).asnumpy() for (weather,) in batches]), "%.3f")
