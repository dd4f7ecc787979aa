"""Steps, and whole chains from raw data to a result."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.reproducing.projects import lineage, reproduce, state, write
from tests.support.programs import environment

pytestmark = pytest.mark.slow

FILES = {
    "raw.csv": "b\na\nb\n",
    "clean.sh": 'sort -u "$1" > "$2"\n',
    "split.py": """
import os
os.makedirs("parts")
rows = open("renamed.csv").read()
open("parts/train.csv", "w").write(rows + os.environ.get("SALT", ""))
open("parts/log.txt", "w").write(os.urandom(8).hex())
""",
}
COMMANDS = """
run() { "$PYTHON" -m lineage run --name "$@"; }
run clean -- sh clean.sh raw.csv clean.csv
mv clean.csv renamed.csv
run split -- python split.py
run shout -- tr a-z A-Z < parts/train.csv > result.txt
"""


def recorded(project, files, commands):
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    variables = environment(PYTHON=sys.executable, PATH=path)
    subprocess.run(["sh", "-ec", commands], cwd=write(project, files), env=variables, check=True)
    return project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("chain") / "project", FILES, COMMANDS)


def test_a_step_is_compared_by_all_its_outputs(project):
    before = state(project)
    assert reproduce(project / "runs/shout")["outputs"][0]["state"] == "same"
    result = reproduce(project / "runs/split", code=1)
    states = {os.path.basename(each["path"]): each["state"] for each in result["outputs"]}
    assert (result["verdict"], states) == ("diverged", {"train.csv": "same", "log.txt": "changed"})
    assert state(project) == before
    assert "leave out --epochs" in lineage("reproduce", project / "runs/split", "--epochs", 1, code=1)


def test_a_step_that_appends_is_not_said_to_diverge(tmp_path):
    files = {"log.txt": "earlier\n", "note.py": "open('log.txt', 'a').write('now')"}
    recorded(tmp_path, files, '"$PYTHON" -m lineage run --name note -- python note.py')
    result = reproduce(tmp_path / "runs/note", code=1)
    assert (result["verdict"], result["outputs"][0]["state"]) == ("failed", "appended")


def test_a_shell_step_is_restored_with_its_own_command(project, tmp_path):
    assert lineage("restore", project / "runs/clean", tmp_path).endswith("sh clean.sh raw.csv clean.csv\n")
    assert (tmp_path / "clean.sh").read_text() == FILES["clean.sh"]


def test_a_chain_runs_from_its_sources_alone_after_the_project_is_gone(project, tmp_path):
    moved = project.rename(project.with_name("moved"))
    try:
        for name in ("raw.csv", "result.txt"):
            shutil.copy(moved / name, tmp_path)
        shutil.copytree(moved / "runs", tmp_path / "records")
        arguments = tmp_path / "result.txt", tmp_path / "records"
        assert f"{project}/raw.csv (missing)" in reproduce(*arguments, code=1)["summary"]
        result = reproduce(*arguments, "--data", f"raw.csv={tmp_path}/raw.csv")
        assert not project.exists()
    finally:
        moved.rename(project)
    assert [(each["run"], each["verdict"]) for each in result["steps"]] == [
        (name, "identical") for name in ("clean", "split", "shout")
    ]
    assert [each["path"] for each in result["inputs"]] == [f"{project}/raw.csv"]


def test_a_chain_names_the_first_step_whose_result_differs(project, monkeypatch):
    monkeypatch.setenv("SALT", "pepper")
    before = state(project)
    result = reproduce(project / "result.txt", project / "runs", code=1)
    assert (result["verdict"], result["first_different_step"]) == ("diverged", "split")
    assert (result["not_run"], result["steps"][-1]["causes"][0]["kind"]) == (["shout"], "variable")
    assert state(project) == before


def test_a_file_that_no_run_wrote_is_refused(project):
    assert "no recorded run wrote" in lineage("reproduce", project / "raw.csv", project / "runs", code=1)


@pytest.mark.mindspore
def test_a_chain_goes_through_a_training_and_the_script_that_exported_it(tmp_path):
    start = "import mindspore as ms, numpy as np\nms.set_seed(1)\nnet = ms.nn.Dense(2, 2)\n"
    files = {
        "raw.txt": "1 0\n0 1\n",
        "train.py": f"""{start}rows = np.loadtxt("rows.txt", np.float32)
model = ms.Model(net, ms.nn.MSELoss(), ms.nn.SGD(net.trainable_params(), 0.1))
model.train(2, ms.dataset.NumpySlicesDataset((rows, rows)).batch(2), dataset_sink_mode=False)
ms.save_checkpoint(net, "net.ckpt")
""",
        "export.py": f"""{start}ms.load_checkpoint("net.ckpt", net)
ms.export(net, ms.Tensor(np.ones((1, 2), np.float32)), file_name="net", file_format="MINDIR")
""",
    }
    commands = COMMANDS.split("run clean")[0] + "run copy -- sort raw.txt -o rows.txt\n"
    commands += "run train -- python train.py\nrun export -- python export.py\nrm rows.txt net.ckpt"
    project = recorded(tmp_path / "project", files, commands)
    result = reproduce(project / "net.mindir", project / "runs")
    assert [step["run"] for step in result["steps"]] == ["copy", "train", "train (export of net.mindir)"]
    assert result["verdict"] == "identical"
    # Not every MindSpore writes the time into a MindIR.
    assert result["steps"][-1]["outputs"][0]["state"] in ("same", "same weights")
    assert not (project / "net.ckpt").exists()
