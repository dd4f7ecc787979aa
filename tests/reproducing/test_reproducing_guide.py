import os
import sys

import pytest

from tests.reproducing.projects import write
from tests.support.manual import blocks_of, commands_of, follow
from tests.support.programs import environment

PAGE = "docs/reproducing.md"
TRAIN = """
import mindspore as ms
import numpy as np

ms.set_seed(1)
net, rows = ms.nn.Dense(2, 2), np.loadtxt("rows.txt", np.float32)
model = ms.Model(net, ms.nn.MSELoss(), ms.nn.SGD(net.trainable_params(), 0.1))
model.train(2, ms.dataset.NumpySlicesDataset((rows, rows)).batch(2), dataset_sink_mode=False)
ms.save_checkpoint(net, "net.ckpt")
"""


@pytest.mark.mindspore
def test_the_commands_of_the_guide_print_what_it_shows(tmp_path):
    project = write(tmp_path / "project", {"train.py": TRAIN, "raw.txt": "1 0\n0 1\n1 0\n"})
    outputs = follow(commands_of(PAGE), project, os.path.dirname(sys.executable), environment())
    printed = [output.replace(str(project), "/home/li/project") for output in outputs.values()]
    for shown in blocks_of(PAGE, "text"):
        assert shown in printed, "\n".join(printed)
