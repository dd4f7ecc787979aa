"""Trainings that are killed for real, and started again."""

import importlib.metadata
import signal

import pytest

from lineage import read_curves, read_run, read_runs
from tests.support.programs import run_lineage
from tests.trainer.inputs import assert_equal_weights, run_script, write_mnist

pytestmark = pytest.mark.mindspore

# Dies in epoch 3, once the place for results knows of the second checkpoint.
_KILLED = """
import os, signal, sys
from lineage import read_runs
from lineage.commands import main
from lineage.storage.listing import files_if_any
from tests.support.platforms import eventually
from trainer.reporting import EpochReport

def is_stored(url=sys.argv[-1].partition("=")[2]):
    if not files_if_any(url, lambda name: True):
        return False  # The first upload is still on its way.
    checkpoints = [each for run in read_runs(url) if run.training for each in run.training.checkpoints]
    return any(each.epoch == 2 and (each.url or "://" not in url) for each in checkpoints)

def die(self, run_context):
    if run_context.original_args().cur_step_num == 7:
        eventually(is_stored)
        os.kill(os.getpid(), signal.SIGKILL)

EpochReport.on_train_step_end = die
main()
"""


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    data = write_mnist(folder / "data", train=32, test=8)
    flags = ["train", f"--data_url={data}", "--batch_size=8", "--epoch_size=4", "--validation_size=8"]
    done = run_lineage(*flags, "--export=mindir", cwd=folder)
    assert done.returncode == 0, done.stderr
    return flags, read_runs(folder / "runs")[0], done.stdout


def test_the_validation_score_and_the_export_are_recorded(unbroken):
    _, run, printed = unbroken
    said = [
        float(line.split()[-1]) for line in printed.splitlines() if line.startswith("Validation on 8 rows")
    ]
    assert [value for _, value in read_curves(run)["validation.Accuracy"]] == said
    assert (len(said), run.training.dataset.size, run.training.steps) == (4, 24, 12)
    assert run.metrics["validation"] == {"Accuracy": said[-1]}
    assert f"Test on 8 rows: Accuracy {run.metrics['Accuracy']}" in printed
    artifact, *others = run.artifacts
    assert [each.path for each in others] == [
        f"{run.folder}/{name}" for name in ("flags.json", "ckpt_0/lenet-graph.meta")
    ]
    assert artifact.path == f"{run.folder}/lenet.mindir"
    assert artifact.digest


def kill_in_epoch_3(folder, flags, **variables):
    done = run_script(folder / "killed.py", _KILLED, *flags, **variables)
    assert done.returncode == -signal.SIGKILL, done.stderr


def assert_like_unbroken(run, unbroken):
    assert [attempt.status for attempt in run.attempts][1:] == ["completed"]
    assert (run.status, run.training.epoch, run.training.steps, run.earlier) == ("completed", 4, 12, ())
    if not importlib.metadata.version("mindspore").startswith("2.0"):
        assert_equal_weights(run.training.model_path, unbroken.training.model_path)
        assert read_curves(run)["validation.Accuracy"] == read_curves(unbroken)["validation.Accuracy"]


def test_the_same_command_goes_on_after_a_kill_and_ends_as_an_unbroken_job(unbroken, tmp_path):
    flags = [*unbroken[0], "--train_url=runs"]
    kill_in_epoch_3(tmp_path, flags)
    done = run_lineage(*flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    [run] = read_runs(tmp_path / "runs")
    assert f"Resuming {run.name} after epoch 2" in done.stdout
    assert_like_unbroken(run, unbroken[1])


@pytest.mark.system
def test_a_job_that_is_started_again_on_another_node_goes_on_from_the_bucket(unbroken, tmp_path, s3):
    flags = [*unbroken[0], f"--train_url={s3.url('out')}"]
    job = {"BATCH_JOB_ID": "job", "LINEAGE_SCRATCH": tmp_path / "scratch"}
    kill_in_epoch_3(tmp_path, flags, **job)
    (tmp_path / "scratch").rename(tmp_path / "the lost disk")
    done = run_lineage(*flags, cwd=tmp_path, **job)
    assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
    s3.download("out/", tmp_path / "results")
    run = read_run(tmp_path / "results/job")
    assert_like_unbroken(run, unbroken[1])
    assert run.training.checkpoints[-1].url == s3.url("out/job/ckpt_0/lenet_1-4_3.ckpt")
