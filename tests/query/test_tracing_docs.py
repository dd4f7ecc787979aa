"""The guide's commands, on a project that is really recorded."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.query.making import as_json, lineage
from tests.support.manual import blocks_of, commands_of
from tests.support.programs import run_lineage

pytestmark = [pytest.mark.mindspore, pytest.mark.slow]
PAGE = "docs/tracing.md"
SCRIPTS = {
    "prepare.py": """
import sys
import numpy as np
tables = [np.loadtxt(each, delimiter=",", dtype=np.float32) for each in sys.argv[2:]]
np.save(sys.argv[1], np.concatenate(tables))
""",
    "network.py": """
import mindspore as ms
import numpy as np
from mindspore import nn
ms.set_seed(1)
net = nn.Dense(4, 1)
model = ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.1), metrics={"mae"})
def batches(path):
    rows = np.load(path)
    return ms.dataset.NumpySlicesDataset((rows[:, :4], rows[:, 4:]), ["x", "y"], shuffle=False).batch(8)
""",
    "train.py": """
import sys
from network import *
model.train(10, batches(sys.argv[1]), dataset_sink_mode=False)
ms.save_checkpoint(net, sys.argv[2])
""",
    "eval.py": """
from network import *
ms.load_checkpoint("net.ckpt", net)
print(model.eval(batches("test.npy"), dataset_sink_mode=False))
""",
    "predict.py": """
from network import *
ms.load_checkpoint("net.ckpt", net)
np.savetxt("answers.csv", net(ms.Tensor(np.load("test.npy")[:, :4])).asnumpy())
""",
}


def record(name, command):
    done = run_lineage("run", *(["--name", name] if name else []), "--", sys.executable, *command.split())
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def _project(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("project"))
        for name, text in SCRIPTS.items():
            Path(name).write_text(text)
        for seed, name in enumerate(("train.csv", "test.csv")):
            rows = np.random.RandomState(seed).rand(32, 4)
            np.savetxt(name, np.c_[rows, rows.sum(axis=1)], delimiter=",")
        record("prepare", "prepare.py train.npy train.csv")
        record("prepare-test", "prepare.py test.npy test.csv")
        record("train", "train.py train.npy net.ckpt")
        record(None, "eval.py")
        record("predict", "predict.py")
        yield


def outline(text):
    """Without what differs from one recording to the next."""
    text = re.sub(r"/\S*/(?=[\w.-]+)|sha256:[\w.]+|[\d.:-]*\d", "", text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


@pytest.mark.usefixtures("_project")
def test_the_commands_of_the_guide_print_what_it_shows(capsys):
    printed = [lineage(*shlex.split(command)[1:]).stdout for command in commands_of(PAGE)]
    assert all(printed)
    for shown in blocks_of(PAGE, "text"):
        assert outline(shown) in map(outline, printed)
    (program,) = blocks_of(PAGE, "python")
    exec(program, {})
    assert capsys.readouterr().out.splitlines()[-1] == "True"


@pytest.mark.usefixtures("_project")
def test_audit_catches_test_data_that_reached_a_training_through_a_step():
    record("merge", "prepare.py all.npy train.csv test.csv")
    record("leaky", "train.py all.npy leaky.ckpt")
    check = as_json("audit", "leaky.ckpt", "--never-trained-on", "test.csv", code=1)["checks"][-1]
    assert check["state"] == "failed"
    assert check["reasons"][0].endswith("test.csv, and that went on: merge > leaky")
