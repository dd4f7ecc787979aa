"""Staging around real MindSpore trainings."""

import contextlib
import copy
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from lineage import LineageError, Status, read_run
from tests.support.programs import environment, free_port, unavailable
from tests.support.trees import read_tree

pytestmark = pytest.mark.mindspore

ROWS = b"".join(b"%d,1,%d\n" % (index % 3, index % 2) for index in range(16))
PORTED_SCRIPT = """
from tests.staging.test_training import train
from lineage import TrainLineage
from lineage.staging.openi import EnvToOpenIEpochEnd

train(1, [TrainLineage("out/run"), EnvToOpenIEpochEnd(train_dir="out", obs_train_url="far")])
"""
FAILING_UPLOAD = """
import atexit, os, sys
from pathlib import Path
atexit.register(print, "farewell")
from tests.staging.test_training import train
from lineage import TrainLineage
from lineage.staging.openi import EnvToOpenIEpochEnd

Path("far").write_text("a file is in the way")
train(1, [TrainLineage("out/run"), EnvToOpenIEpochEnd("out", "far")])
Path("out/final.ckpt").write_text("weights")
unclosed = open("out/unclosed.txt", "w")
unclosed.write("kept")
print("evaluated")
if sys.argv[1] == "True":
    os.remove("far")
"""


def train(epochs, callbacks):
    import numpy
    from mindspore import dataset, nn
    from mindspore.train import Model

    network, ones = nn.Dense(2, 2), numpy.ones((4, 2), numpy.float32)
    rows = dataset.NumpySlicesDataset((ones, ones), ["x", "y"]).batch(2)
    Model(network, nn.MSELoss(), nn.SGD(network.trainable_params())).train(epochs, rows, callbacks=callbacks)


def at_epoch_end(action):
    from mindspore.train import Callback

    class Action(Callback):
        def on_train_epoch_end(self, run_context):
            action(run_context.original_args().cur_epoch_num)

    return Action()


def test_an_epochs_files_go_up_while_the_next_epochs_train(obs):
    from lineage.staging import ResultUploader, UploadEachEpoch

    started, trained = threading.Event(), threading.Event()
    obs.file.before_copy = lambda source, url: (started.set(), trained.wait(120))
    write = at_epoch_end(lambda epoch: Path(f"out/{epoch}.txt").write_text("x"))
    with ResultUploader("out", obs.url("out/")) as uploader:
        train(3, [write, UploadEachEpoch(uploader), at_epoch_end(lambda epoch: started.wait(60))])
        assert started.is_set()
        assert obs.keys() == []
        trained.set()
    assert obs.keys() == ["out/1.txt", "out/2.txt", "out/3.txt"]


def test_the_callback_refuses_a_folder_in_place_of_an_uploader():
    from lineage.staging import UploadEachEpoch

    with pytest.raises(LineageError, match="takes a ResultUploader, not a str"):
        UploadEachEpoch("out")


def test_the_openi_callback_uploads_after_a_failure_and_logs_if_it_cannot(obs, monkeypatch, caplog):
    from lineage.staging.openi import EnvToOpenIEpochEnd

    def diverge(epoch):
        Path("out/log").write_text("so far")
        raise FloatingPointError

    # By then the stand-in would be gone.
    monkeypatch.setattr(EnvToOpenIEpochEnd, "_upload_at_exit", lambda *_: None)
    with pytest.raises(FloatingPointError):
        train(1, [at_epoch_end(diverge), EnvToOpenIEpochEnd("out", obs.url("out/"))])
    assert obs.keys() == ["out/log"]
    obs.file.refuses = True
    train(1, [copy.deepcopy(EnvToOpenIEpochEnd("out", obs.url("other/")))])
    assert "the results are still in" in caplog.text


@pytest.mark.parametrize(("mended", "status"), [(False, 1), (True, 0)])
def test_after_a_failed_last_upload_the_script_goes_on_and_fails_only_if_results_stay_unsent(mended, status):
    command = [sys.executable, "-c", FAILING_UPLOAD, str(mended)]
    done = subprocess.run(command, env=environment(), timeout=240, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[-2:]) == (status, ["evaluated", "farewell"]), done.stderr
    assert Path("out/unclosed.txt").read_text() == "kept"
    assert read_run("out/run").status == Status.COMPLETED
    assert "-m lineage.staging" in done.stderr
    assert Path("far/final.ckpt").exists() == mended


def test_the_openi_callback_sends_the_end_of_a_run_that_closes_after_it():
    subprocess.run([sys.executable, "-c", PORTED_SCRIPT], env=environment(), check=True, timeout=240)
    assert read_run("far/run").status == Status.COMPLETED
    assert read_tree("far") == read_tree("out")


@pytest.mark.system
def test_two_nodes_with_separate_scratch_folders_make_one_run_in_the_bucket(s3, tmp_path):
    msrun = Path(sys.executable).with_name("msrun")
    if not msrun.exists():
        if not hasattr(pytest.importorskip("mindspore.parallel"), "cluster"):
            pytest.skip("this MindSpore is older than msrun")
        unavailable("msrun is not beside this Python")
    s3.put("data/rows.csv", ROWS)
    command = [
        *(msrun, "--worker_num=2", "--local_worker_num=2", "--join=True", "--log_dir=logs"),
        *("--master_addr=127.0.0.1", f"--master_port={free_port()}"),
        *(Path(__file__).with_name("job_script.py"), f"--data_url={s3.url('data/')}"),
        *(f"--train_url={s3.url('out/')}", "--grampus_code_url=unknown"),
    ]
    variables = environment(PATH=f"{msrun.parent}{os.pathsep}{os.environ['PATH']}")
    with subprocess.Popen(command, env=variables, start_new_session=True) as launcher:
        try:
            launcher.wait(280)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(launcher.pid, signal.SIGKILL)
    assert launcher.returncode == 0, [log.read_text()[-2000:] for log in Path("logs").iterdir()]

    s3.download("out/", "results")
    [folder] = Path("results").iterdir()
    for rank in (0, 1):
        data = Path(json.loads((folder / f"node_{rank}.json").read_text()))
        assert tmp_path / f"node-{rank}" in data.parents
        assert read_tree(data) == {"rows.csv": ROWS}
        assert (folder / f"ckpt_{rank}/net-2_2.ckpt").exists()
    run = read_run(folder)
    assert (run.status, run.training.device_num) == (Status.COMPLETED, 2)
    assert [source.url for source in run.training.dataset.sources] == [s3.url("data/")]
