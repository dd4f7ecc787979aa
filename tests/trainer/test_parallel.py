"""Two real workers under msrun, on CPU."""

import collections
import json
import os
import signal
import subprocess
import sys

import pytest

from lineage import read_run, read_runs
from tests.support.mindinsight import serve
from tests.support.programs import ROOT, environment, free_port, run_lineage, unavailable
from tests.trainer.inputs import assert_equal_weights, write_captchas, write_mnist

pytestmark = [pytest.mark.mindspore, pytest.mark.system]

BIN = os.path.dirname(sys.executable)

# The boot file, with a note of each training row that a rank reads and each object that it downloads.
_WATCHED = """
import os, runpy, sys
from botocore.endpoint import Endpoint
from trainer.examples import Examples

def note(kind, value):
    with open(f"{kind}_{os.environ['MS_ROLE']}_{os.environ['RANK_ID']}.txt", "a") as file:
        print(value, file=file)

def read(self, index, real=Examples.__getitem__):
    note(self.dataset_dir.name, index)
    return real(self, index)

def request(self, operation, details, real=Endpoint.make_request):
    if operation.name == "GetObject":
        note("downloads", details["url_path"])
    return real(self, operation, details)

Examples.__getitem__, Endpoint.make_request = read, request
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture(autouse=True)
def _msrun():
    if not os.path.exists(os.path.join(BIN, "msrun")):
        unavailable("this MindSpore has no msrun")


def processes_in(folder):
    import psutil

    return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(folder)]


def test_two_workers_train_from_one_download_to_one_run_in_the_bucket(tmp_path, s3):
    url = s3.put_folder("sets/mnist", write_mnist(tmp_path / "source", train=64, packed=True))
    (tmp_path / "watched.py").write_text(_WATCHED)
    launcher = f"--worker_num=2 --local_worker_num=2 --master_port={free_port()} --join=True"
    datasets = json.dumps([{"dataset_url": url, "dataset_name": "MNIST data"}])
    flags = [f"--multi_data_url={datasets}", f"--train_url={s3.url('out/')}", "--batch_size=8"]

    done = subprocess.run(
        ["msrun", *launcher.split(), "--master_addr=127.0.0.1", "watched.py", ROOT / "train.py", *flags],
        cwd=tmp_path,
        env=environment(PATH=BIN + os.pathsep + os.environ["PATH"], LINEAGE_SCRATCH=tmp_path / "scratch"),
        capture_output=True,
        text=True,
        timeout=280,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    notes = {path.stem: path.read_text().split() for path in tmp_path.glob("*.txt")}
    assert not any("MS_SCHED" in name for name in notes)
    downloads = collections.Counter(key for name in notes if "downloads" in name for key in notes[name])
    assert list(downloads.values()) == [1, 1, 1, 1]
    first, second = (set(map(int, notes[f"train_MS_WORKER_{rank}"])) for rank in (0, 1))
    assert (len(first), len(second), first | second) == (32, 32, set(range(64)))

    results = tmp_path / "results"
    s3.download("out/", results)
    (run,) = read_runs(results)
    assert_equal_weights(*(results / run.name / f"ckpt_{rank}" / "lenet-1_4.ckpt" for rank in (0, 1)))
    training = run.training
    assert (run.status, training.parallel_mode, training.dataset.size) == ("completed", "data_parallel", 64)
    assert (training.device_num, training.batch_size, training.global_batch_size) == (2, 8, 16)
    assert training.dataset.sources[0].url == f"{url}train/"
    assert sorted(path.name for path in results.iterdir()) == [run.name, "report.html"]
    with serve(results) as mindinsight:
        (row,) = mindinsight.rows().values()
    assert (row["model_lineage"]["device_num"], row["model_lineage"]["train_dataset_count"]) == (2, 64)


def test_devices_starts_workers_that_keep_warpctc_in_step_at_twice_the_rate(tmp_path):
    write_captchas(tmp_path / "data", [str(number) for number in range(40)])
    flags = "--network=warpctc --dataset_path=data --run_distribute --batch_size=6 --epoch_size=1 --lr=0.01"

    done = run_lineage("train", "--devices=2", *flags.split(), "--sink_size=2", cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    (run,) = read_runs(tmp_path / "runs")
    assert_equal_weights(*(f"{run.folder}/ckpt_{rank}/warpctc-1_3.ckpt" for rank in (0, 1)))
    assert (run.training.device_num, run.training.learning_rate) == (2, pytest.approx(0.02))
    said = [line.split()[0] for line in done.stdout.splitlines()]
    assert said == ["Training", "Data:", "Epoch", "Test", "Run:"]
    assert done.stderr.count("cannot sink") == 1


def test_when_rank_1_raises_the_command_and_the_run_say_why_and_a_restart_goes_on(tmp_path, s3):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("""
import os
if os.environ.get("RANK_ID") == "1":
    from trainer.reporting import EpochReport
    def fail(self, run_context):
        if run_context.original_args().cur_step_num == 6:
            raise FloatingPointError("the card fell out")
    EpochReport.on_train_step_end = fail
""")
    flags = f"--data_url={write_mnist(tmp_path / 'data')}", f"--train_url={s3.url('out')}", "--batch_size=8"
    variables = {"PYTHONPATH": tmp_path / "site", "BATCH_JOB_ID": "job", "TMPDIR": tmp_path}

    done = run_lineage("train", "--devices=2", "--epoch_size=3", *flags, cwd=tmp_path, **variables)

    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert line.startswith("Error: rank 1 failed: FloatingPointError: the card fell out")
    s3.download("out/", tmp_path / "results")
    run = read_run(tmp_path / "results" / "job")
    assert (run.status, run.training.epoch, run.training.device_num) == ("failed", 1, 2)
    failures = [(failure.rank, failure.type, failure.message) for failure in run.failures]
    assert failures == [(1, "FloatingPointError", "the card fell out")]
    assert processes_in(tmp_path) == []

    elsewhere = {"BATCH_JOB_ID": "job", "TMPDIR": tmp_path, "LINEAGE_SCRATCH": tmp_path / "other node"}
    done = run_lineage("train", "--devices=2", "--epoch_size=3", *flags, cwd=tmp_path, **elsewhere)

    assert (done.returncode, done.stderr) == (0, "")
    assert "Resuming job after epoch 1" in done.stdout
    s3.download("out/", tmp_path / "resumed")
    run = read_run(tmp_path / "resumed" / "job")
    assert (run.status, run.failures, run.training.epoch, run.training.steps) == ("completed", (), 3, 12)
    assert [attempt.status for attempt in run.attempts] == ["failed", "completed"]
    saved = (next(tmp_path.glob(f"resumed/job/ckpt_{rank}/*-3_4.ckpt")) for rank in (0, 1))
    assert_equal_weights(*saved)


def test_sigterm_to_the_launcher_leaves_an_interrupted_run_and_no_worker(tmp_path):
    flags = f"--data_url={write_mnist(tmp_path / 'data')}", "--devices=2", "--epoch_size=1000000"
    command = [sys.executable, ROOT / "cli.py", "train", *flags]
    variables = environment(TMPDIR=tmp_path)
    with subprocess.Popen(
        command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True
    ) as launcher:
        try:
            assert any(line.startswith("Epoch 2/") for line in launcher.stdout)
        finally:
            launcher.terminate()
        assert launcher.wait(120) == 128 + signal.SIGTERM
    (run,) = read_runs(tmp_path / "runs")
    assert run.status == "interrupted"
    assert processes_in(tmp_path) == []
