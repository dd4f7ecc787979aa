import os
import sys
from pathlib import Path

import pytest

from tests.support.manual import blocks_of, commands_of, follow, output_of
from tests.support.programs import environment

PAGE = "docs/platforms.md"
NETWORK = """
import mindspore as ms
import numpy as np

class Rows(list):
    pass

def build(folder, pretrained):
    rows = Rows((row, row) for row in np.loadtxt(folder / "rows.txt", np.float32))
    rows.dataset_dir, net = str(folder), ms.nn.Dense(2, 2)
    data = ms.dataset.GeneratorDataset(rows, ["x", "y"]).batch(2)
    return ms.Model(net, ms.nn.MSELoss(), ms.nn.SGD(net.trainable_params(), 0.1)), data
"""


@pytest.mark.mindspore
@pytest.mark.system
def test_the_guides_script_trains_from_a_bucket_and_is_listed_there(s3, s3_server):
    s3_server.new_bucket("lab").put("data/rows.txt", b"1 0\n0 1\n")
    Path("network.py").write_text(NETWORK)
    Path("train.py").write_text(blocks_of(PAGE, "python")[0])
    variables = environment(BATCH_JOB_ID="job-7f3a")
    outputs = follow(commands_of(PAGE), ".", os.path.dirname(sys.executable), variables)
    assert [output_of(outputs, "lineage ls")] == blocks_of(PAGE, "text")
