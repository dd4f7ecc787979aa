"""`lineage run` on scripts that know nothing of lineage."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest

from lineage import read_run, read_runs
from tests.support.programs import environment, free_port, run_lineage

pytestmark = [pytest.mark.mindspore, pytest.mark.timeout(600)]

SCRIPTS = Path(__file__).parent / "scripts"
SECRET = "sk-0123456789abcdefghij"
COMMAND = (sys.executable, "unedited.py", "--lr", "0.25", "--api-key", SECRET)
METRICS = ("--metric", "accuracy=Accuracy: ([0-9.]+)", "--metric", "f1=f1 = (.*)")


def project_in(folder):
    shutil.copytree(SCRIPTS, folder, dirs_exist_ok=True)
    (folder / "model.json").write_text(json.dumps({"depth": 2, "activation": "relu"}))
    return folder


def python(folder, *words):
    return subprocess.run(
        words, cwd=folder, env=environment(LINEAGE_STRICT_HOOKS=""), capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = project_in(tmp_path_factory.mktemp("job"))
    done = run_lineage("run", *METRICS, "--", *COMMAND, cwd=folder)
    assert done.returncode == 0, done.stderr
    (run,) = read_runs(folder / "runs")
    return SimpleNamespace(folder=folder, done=done, run=run)


def test_the_output_and_the_weights_are_those_of_the_plain_command(job, tmp_path):
    plain = python(project_in(tmp_path), *COMMAND)
    assert job.done.stdout == plain.stdout
    assert len(job.done.stderr.splitlines()) == len(plain.stderr.splitlines()) + 1, job.done.stderr
    assert (job.folder / "epoch2.ckpt").read_bytes() == (tmp_path / "epoch2.ckpt").read_bytes()


def test_the_run_is_named_after_the_script_and_stderr_ends_with_its_folder(job):
    assert re.fullmatch(r"unedited-\d{8}-\d{6}", job.run.name)
    assert job.done.stderr.endswith(f"lineage: recorded in runs/{job.run.name}\n")


def test_the_training_is_found_and_the_exit_status_gives_its_end(job):
    training = job.run.training
    assert (job.run.status, training.learning_rate, training.epoch, training.steps) == (
        "completed",
        0.25,
        2,
        6,
    )
    assert [(Path(each.path).name, each.epoch) for each in training.checkpoints] == [
        ("epoch1.ckpt", 1),
        ("epoch2.ckpt", 2),
    ]


def test_settings_are_found_and_counters_and_results_are_not(job):
    user = dict(job.run.user)
    assert SECRET not in user.pop("api_key")
    assert user == {
        "lr": 0.25,
        "EPOCHS": 2,
        "momentum": 0.9,
        "globals": {"lr": 0.5},
        "schedule": {"warmup": 7},
        "model": {"depth": 2, "activation": "relu"},
    }


def test_named_scores_are_read_from_both_streams(job):
    printed = [float(each) for each in re.findall("Accuracy: ([0-9.]+)", job.done.stdout)]
    assert [(each.epoch, each.metrics) for each in job.run.evaluations] == [
        (1, {"accuracy": printed[0]}),
        (1, {"f1": 0.25}),
        (2, {"accuracy": printed[1]}),
        (2, {"f1": 1.25}),
    ]
    assert job.run.metrics == {"accuracy": printed[1], "f1": 1.25}


def test_the_output_is_kept_and_no_file_has_the_secret(job):
    files = [each.read_bytes() for each in Path(job.run.folder).iterdir()]
    assert any(b"connecting with" in each and b"f1 = 1.25" in each for each in files)
    assert not any(SECRET.encode() in each for each in files)


def test_a_later_script_joins_the_run_that_wrote_its_checkpoint(job):
    script = f"mkdir elsewhere && cd elsewhere && '{sys.executable}' ../score_later.py ../epoch1.ckpt"
    done = run_lineage("run", "--", "sh", "-c", script, cwd=job.folder)
    (run,) = read_runs(job.folder / "runs")
    last = run.evaluations[-1]
    assert (last.metrics, last.dataset.size, last.epoch) == ({"accuracy": float(done.stdout)}, 13, 1)
    assert [Path(each.path).name for each in run.artifacts] == ["later.mindir"]
    assert (run.status, run.user, run.training.steps, run.earlier) == ("completed", job.run.user, 6, ())
    # It is of other data than the accuracy that the training printed, so it stands beside that.
    assert run.metrics == {**job.run.metrics, "score_later": last.metrics}


PREEMPTED = """
import os
import mindspore as ms
from tiny import data, parts

class Preempt(ms.Callback):
    def on_train_epoch_begin(self, context):
        if not done and context.original_args().cur_epoch_num == 2:
            os.kill(os.getpid(), 9)

(net, optimizer, loss_fn), done = parts(), int(os.path.exists("out/net-1_3.ckpt"))
if done:
    ms.load_checkpoint("out/net-1_3.ckpt", net)
open(f"attempt{done}.txt", "w").close()
saver = ms.train.ModelCheckpoint("net", "out", ms.train.CheckpointConfig(save_checkpoint_steps=3))
ms.train.Model(net, loss_fn, optimizer).train(2, data(), callbacks=[saver, Preempt()], initial_epoch=done)
"""


def test_a_preempted_job_that_is_started_again_is_one_run_with_the_files_of_both_attempts(tmp_path):
    (project_in(tmp_path) / "job.py").write_text(PREEMPTED)
    exits = [
        run_lineage("run", "--name", "a", sys.executable, "job.py", cwd=tmp_path).returncode for _ in "ab"
    ]
    (run,) = read_runs(tmp_path / "runs")
    assert (exits, run.status, run.training.steps, len(run.attempts)) == ([-9, 0], "completed", 6, 2)
    assert {"attempt0.txt", "attempt1.txt"} <= {Path(each.path).name for each in run.artifacts if each.digest}
    assert (run.inputs, run.unseen) == ((), ())


@pytest.mark.system
def test_two_workers_of_msrun_make_one_run(tmp_path):
    if version("mindspore").startswith("2.0."):
        pytest.skip("MindSpore has no msrun yet")
    programs = Path(sys.executable).parent
    workers = ["--worker_num=2", "--local_worker_num=2", "--master_addr=127.0.0.1", "--join=True"]
    command = [programs / "msrun", *workers, f"--master_port={free_port()}", "workers.py"]
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    options = ["--name", "pair", *METRICS[:2]]
    done = run_lineage("run", *options, "--", *command, cwd=project_in(tmp_path), timeout=500, PATH=path)
    assert done.stderr.endswith("lineage: recorded in runs/pair\n"), done.stderr[-3000:]
    assert os.listdir(tmp_path / "runs") == ["pair"]
    run = read_run(tmp_path / "runs" / "pair")
    training = run.training
    assert (run.status, run.metrics) == ("completed", {"accuracy": 0.5})
    assert (training.device_num, training.epoch, training.steps, training.global_batch_size) == (2, 2, 6, 16)
    assert training.loss == pytest.approx(float((tmp_path / "loss0.txt").read_text()))
    assert [Path(each.path).name for each in training.checkpoints] == ["rank0.ckpt"]
    assert {"loss0.txt", "loss1.txt", "rank1.ckpt"} <= {Path(each.path).name for each in run.artifacts}
    assert run.unseen == ()


@pytest.fixture(scope="module")
def endings(tmp_path_factory):
    folder = project_in(tmp_path_factory.mktemp("endings"))
    done = python(folder, sys.executable, "endings.py")
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout)


@pytest.mark.parametrize(
    ("ending", "exit_status", "status"),
    [
        ("error", 1, "failed"),
        ("error_after_model", 1, "completed"),
        ("exit_0", 0, "completed"),
        ("exit_3", 3, "failed"),
        ("exit_in_epoch", 0, "stopped"),
        ("keyboard", -2, "interrupted"),
        ("sigterm", -15, "interrupted"),
        ("sigkill", -9, "killed"),
        ("broken_hook", 0, "unknown"),
        ("at_once_0", 0, "completed"),
        ("at_once_3", 3, "failed"),
        ("exec", 0, "completed"),
        ("cleanup_after_exit", 3, "failed"),
        ("caught_exit", 3, "unknown"),  # Only `lineage run` learns this exit status.
        ("pool", 0, "completed"),
        ("executor", 0, "failed"),
        ("thread", 0, "failed"),
        ("thread_pool", 0, "failed"),
        ("caught_trial", 0, "failed"),
        ("caught_ctrl_c", 0, "interrupted"),
    ],
)
def test_the_status_tells_how_the_script_ended(endings, ending, exit_status, status):
    folder, exits = endings
    run = read_run(folder / ending)
    assert (exits[ending], run.status, run.training.epoch) == (exit_status, status, 2)


@pytest.mark.parametrize("ending", ["at_once_0", "exec"])
def test_a_script_that_runs_no_exit_handlers_keeps_its_checkpoint(endings, ending):
    (checkpoint,) = read_run(endings[0] / ending).training.checkpoints
    assert (Path(checkpoint.path).stem, bool(checkpoint.digest)) == (ending, True)


def test_a_hook_that_fails_warns_once(endings):
    assert (endings[0] / "broken_hook.txt").read_text().count("cannot record") == 1


def test_only_autolog_patches_and_a_changed_private_name_costs_one_hook(tmp_path):
    done = python(project_in(tmp_path), sys.executable, "renamed.py")
    assert (done.returncode, done.stdout) == (0, "untouched\n"), done.stderr
    assert re.findall(r"cannot record (.*) \(", done.stderr) == ["steps under mindspore.jit"]
    assert read_run(tmp_path / "run").training.steps == 6


NOTEBOOK = """
from IPython import InteractiveShell

shell = InteractiveShell.instance()
for cell in (
    "import lineage; lineage.autolog('run', metrics={'f1': 'f1 (.*)'})",
    "from tiny import *; RATE = 0.25; ms.set_context(mode=ms.PYNATIVE_MODE); step = eager_step(*parts(RATE))",
    "train(step, data());",
    "print(lineage.read_run('run').status)",
    "train(step, data(), epochs=1);",
    "print('f1 0.5')",
):
    shell.run_cell(cell, store_history=True).raise_error()
"""


def test_a_notebooks_run_is_whole_after_each_cell_and_goes_on_in_the_next(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / ".ipython"))
    done = python(project_in(tmp_path), sys.executable, "-c", NOTEBOOK)
    assert done.stdout == "completed\nf1 0.5\n", done.stderr
    run = read_run(tmp_path / "run")
    assert (run.status, run.earlier, run.user, run.metrics) == ("completed", (), {"RATE": 0.25}, {"f1": 0.5})
    assert (run.training.epoch, run.training.steps) == (3, 9)
