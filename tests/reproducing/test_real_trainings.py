import os
import shutil
import sys

import pytest

from lineage import read_run
from lineage.provenance.snapshot import read_snapshot
from tests.reproducing.projects import contents, python, reproduce, state, write
from tests.support.programs import free_port, run_lineage, unavailable
from tests.trainer.inputs import write_mnist

pytestmark = pytest.mark.mindspore

NETWORK = """
import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn

ms.set_seed(1)
net = nn.Dense(2, 2)
model = ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.1), metrics={"mae"})

class Rows:
    def __init__(self, folder):
        self.dataset_dir = folder
        self.rows = np.loadtxt(f"{folder}/rows.txt", np.float32)
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, index):
        return self.rows[index], 2 * self.rows[index]

def data(folder, **shards):
    return ds.GeneratorDataset(Rows(folder), ["x", "y"], **shards).batch(2)
"""
NOISY = """
import numpy as np
from network import data, model, ms, net
from lineage import EvalLineage, TrainLineage

class Noise(ms.Callback):
    def on_train_epoch_begin(self, context):
        if context.original_args().cur_epoch_num >= 3:
            net.weight.set_data(net.weight + ms.Tensor(np.random.default_rng().random((2, 2), np.float32)))

model.train(5, data("data"), [Noise(), TrainLineage("runs/a")], dataset_sink_mode=False)
model.eval(data("data"), [EvalLineage("runs/a")], dataset_sink_mode=False)
"""
UNEDITED = """
import json
from network import data, model, ms, net

model.train(json.load(open("settings.json"))["epochs"], data("data"), dataset_sink_mode=False)
ms.save_checkpoint(net, "net.ckpt")
OTHER = "unopened.yaml"
print("error", model.eval(data("data"), dataset_sink_mode=False)["mae"])
"""
PARALLEL = """
import mindspore as ms
from mindspore.communication import get_rank, init
from lineage import TrainLineage

init()
ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)
from network import data, model
shard = data("data", num_shards=2, shard_id=get_rank())
model.train(2, shard, [TrainLineage("runs/a")], dataset_sink_mode=False)
"""


def project_with(folder, script, **more):
    files = {"train.py": script, "network.py": NETWORK, "data/rows.txt": "1 0\n0 1\n1 1\n.5 0\n", **more}
    return write(folder / "project", files)


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    project = project_with(tmp_path_factory.mktemp("noisy"), NOISY)
    python(project, "train.py")
    return project


def test_noise_from_epoch_3_is_found_at_epoch_3_and_the_original_stays_as_it_is(noisy):
    before = contents(noisy)
    result = reproduce(noisy / "runs/a", code=1)
    assert (result["verdict"], result["first_different_epoch"], result["last_equal_epoch"]) == (
        "diverged",
        3,
        2,
    )
    assert result["original_scores"]["mae"] != result["reproduced_scores"]["mae"]
    assert [each["kind"] for each in result["causes"]] == ["seed"]
    assert contents(noisy) == before


def test_a_verdict_on_the_first_epochs_says_how_far_it_holds(noisy):
    result = reproduce(noisy / "runs/a", "--epochs", 2)
    assert (result["verdict"], result["compared_epochs"], result["whole_weights"]) == ("identical", 2, False)
    assert "up to epoch 2 of 5" in result["summary"]


def test_changed_data_is_named_before_anything_runs(noisy, tmp_path):
    other = write(tmp_path / "other", {"rows.txt": "1 0\n0 1\n1 1\n.6 0\n"})
    result = reproduce(noisy / "runs/a", "--data", f"data={other}", "--folder", tmp_path / "again", code=1)
    assert (result["verdict"], result["causes"][0]["kind"]) == ("failed", "data")
    assert f"{noisy}/data (changed)" in result["summary"]
    assert not (tmp_path / "again").exists()


def test_an_unedited_script_is_identical_after_its_code_was_deleted(tmp_path):
    started = f"cd project && exec {sys.executable} train.py"
    project = project_with(tmp_path, UNEDITED, **{"settings.json": '{"epochs": 2}', "../go.sh": started})
    write(project, {"unopened.yaml": ""})
    done = run_lineage("run", "--metric", r"error=error (\S+)", "--", "sh", "go.sh", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (project / "data").rename(tmp_path / "data")
    shutil.rmtree(project)
    (run,) = (tmp_path / "runs").iterdir()
    kept = [file.name for file in read_snapshot(read_run(run)).files]
    assert kept == ["../go.sh", "network.py", "settings.json", "train.py"]
    before = contents(tmp_path)

    result = reproduce(run, "--data", f"{project}/data={tmp_path}/data")
    assert (result["verdict"], result["whole_weights"], result["causes"]) == ("identical", True, [])
    assert result["reproduced_scores"]["error"] == result["original_scores"]["error"]
    assert contents(tmp_path) == before


def test_a_mindrecord_that_the_script_writes_is_left_alone_even_after_a_later_run_wrote_it_again(tmp_path):
    source = """
from mindspore.mindrecord import FileWriter
from network import ds, model, np
from lineage import TrainLineage

writer = FileWriter("rows.mindrecord", overwrite=True)
writer.add_schema({name: {"type": "float32", "shape": [2]} for name in "xy"})
writer.write_raw_data([{name: np.ones(2, np.float32) for name in "xy"}] * 4)
writer.commit()
rows = ds.MindDataset("rows.mindrecord", ["x", "y"], num_parallel_workers=1).batch(2)
model.train(1, rows, [TrainLineage("runs/a")], dataset_sink_mode=False)
"""
    python(write(tmp_path, {"train.py": source, "network.py": NETWORK}), "train.py")
    os.utime(tmp_path / "rows.mindrecord")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("rows.*")}
    assert reproduce(tmp_path / "runs/a")["verdict"] == "identical"
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("rows.*")} == before


def test_the_trainers_run_is_identical(tmp_path):
    write_mnist(tmp_path / "mnist", train=32, test=10)
    done = run_lineage("train", "--train_url", "demo", "--data_url", "mnist", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    before = contents(tmp_path)
    result = reproduce(next(path for path in (tmp_path / "demo").iterdir() if path.is_dir()))
    assert (result["verdict"], result["whole_weights"]) == ("identical", True)
    assert contents(tmp_path) == before


@pytest.mark.system
def test_two_workers_under_msrun_are_started_again(tmp_path):
    programs = os.path.dirname(sys.executable)
    if not os.path.exists(f"{programs}/msrun"):
        unavailable("this MindSpore has no msrun")
    project = project_with(tmp_path, PARALLEL)
    options = f"--worker_num=2 --local_worker_num=2 --master_port={free_port()} --join=True".split()
    python(project, f"{programs}/msrun", *options, "train.py", PATH=f"{programs}:{os.environ['PATH']}")
    before = state(project)
    result = reproduce(project / "runs/a")
    assert (result["verdict"], result["whole_weights"]) == ("identical", True)
    assert "--worker_num=2" in result["command"]
    assert state(project) == before
