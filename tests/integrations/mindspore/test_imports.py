import subprocess
import sys

import pytest

from lineage import read_run
from tests.support.programs import environment

pytestmark = pytest.mark.mindspore


def test_mindspore_may_be_imported_after_we_have_used_protobuf(tmp_path):
    """MindSpore up to 2.7 picks protobuf's implementation by a variable, which this process may have set."""
    script = """
from lineage import LineageWriter, Recorder, read_curves, read_run
with Recorder("before") as run:
    run.log_epoch(0.5)
read_curves("before")
import mindspore as ms
net = ms.nn.Dense(2, 2)
with Recorder("after", raise_exception=True) as run:
    run.describe(net)
    run.log_epoch(0.5)
    ms.save_checkpoint(net, "net.ckpt")
    run.log_checkpoint("net.ckpt")
ms.load_checkpoint("net.ckpt")
"""
    variables = {key: its for key, its in environment().items() if not key.startswith("PROTOCOL_BUFFERS")}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    training = read_run(tmp_path / "after").training
    assert training.checkpoints[0].weights == training.final_weights != ()
