"""What people log reaches the run, from any thread or process, or a warning says why not."""

import contextlib
import copy
import errno
import os
import pickle
import subprocess
import sys
import textwrap
import threading

import pytest

from lineage import Recorder, read_curves, read_run
from lineage.recording import draft
from lineage.run import Failure
from tests.support.programs import environment

pytestmark = pytest.mark.slow


def trained(folder, losses=(0.5,), values=None):
    with Recorder(folder, values) as run:
        for loss in losses:
            run.log_step(loss)
            run.log_epoch()
    return run


def later(folder, source, name="later.py"):
    (folder / name).write_text("from lineage import Recorder\n" + textwrap.dedent(source))
    return subprocess.run(
        [sys.executable, name], cwd=folder, env=environment(), capture_output=True, text=True
    )


def test_a_later_process_adds_values_files_and_scores_and_leaves_the_training_as_it_was(tmp_path):
    trained(tmp_path / "run", (0.5, 0.25), {"rate": 0.1})
    before = read_run(tmp_path / "run")
    for name in ("slim.ckpt", "model.om", "vocabulary.txt"):
        (tmp_path / name).write_text(name)
    source = """
        Recorder("run").log_values({"verdict": "keep"})
        Recorder("run").log_artifact("model.om")
        with Recorder("run", {"threshold": 2}) as run:
            run.log_checkpoint("slim.ckpt")
            run.log_input("vocabulary.txt", "vocabulary")
            run.log_metrics({"f1": 0.75}, name="test")
    """
    assert later(tmp_path, source).stderr == ""
    run = read_run(tmp_path / "run")
    assert (run.id, run.status, run.training.epoch, run.earlier) == (before.id, "completed", 2, ())
    assert (run.user, run.metrics) == (
        {"rate": 0.1, "verdict": "keep", "threshold": 2},
        {"test": {"f1": 0.75}},
    )
    files = [*run.training.checkpoints, *run.artifacts, *run.inputs]
    assert [(os.path.basename(each.path), each.size) for each in files] == [
        ("slim.ckpt", 9),
        ("model.om", 8),
        ("vocabulary.txt", 14),
    ]
    assert (run.code, run.evaluations[0].code.script) == (before.code, "later.py")
    assert run.evaluations[0].environment.python


def test_an_evaluation_that_fails_in_its_own_process_is_kept_and_the_training_stays_completed(tmp_path):
    trained(tmp_path / "run").log_metrics({"accuracy": 0.5})
    source = """
        with Recorder("run") as run:
            run.log_metrics({"accuracy": 0.25}, name="noisy")
            raise MemoryError("too large a batch")
    """
    later(tmp_path, source, "evaluate.py")
    run = read_run(tmp_path / "run")
    assert (run.status, run.failures) == ("completed", ())
    assert run.metrics == {"accuracy": 0.5, "noisy": {"accuracy": 0.25}}
    last = run.evaluations[-1]
    assert (last.failure, last.code.script) == (Failure("MemoryError", "too large a batch"), "evaluate.py")


def test_scores_of_the_same_weights_add_up_and_those_of_later_weights_replace_them(tmp_path):
    with Recorder(tmp_path) as run:
        run.log_epoch()
        run.log_metrics({"stale": 0.1})
        run.log_epoch()
        run.log_metrics({"accuracy": 0.9})
        run.log_metrics({"f1": 0.8})
    run.log_metrics({"recall": 0.7, "f1": 0.6})
    assert read_run(tmp_path).metrics == {"accuracy": 0.9, "f1": 0.6, "recall": 0.7}


def test_an_epochs_own_loss_stands_in_place_of_its_last_steps(tmp_path):
    with Recorder(tmp_path) as run:
        for mean in (0.75, 0.25):
            run.log_step(9.0)
            run.log_epoch(mean)
    assert (read_curves(tmp_path)["loss"], read_run(tmp_path).training.loss) == ([(1, 0.75), (2, 0.25)], 0.25)


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.EPERM, errno.EOPNOTSUPP])
def test_a_mount_that_cannot_rename_still_gets_the_run(tmp_path, monkeypatch, caplog, number):
    def refuse(*_, **__):
        raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        patch.setattr(os, "rename", refuse)
        trained(tmp_path, (0.5, 0.25))
    assert (read_run(tmp_path).training.epoch, read_run(tmp_path).warnings, caplog.messages) == (2, (), [])


def test_ctrl_c_while_a_run_begins_leaves_the_folder_usable(tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(draft, "current_environment", interrupt)
        with pytest.raises(KeyboardInterrupt):
            trained(tmp_path)
    trained(tmp_path, (0.5, 0.25))
    assert (read_run(tmp_path).status, read_run(tmp_path).training.epoch) == ("completed", 2)


def test_threads_that_open_one_folder_at_once_write_one_run(tmp_path):
    together = threading.Barrier(8)

    def work(number):
        recorder = Recorder(tmp_path)
        together.wait()
        with recorder:
            recorder.log_values({f"thread_{number}": number})
            together.wait()
            if not number:
                recorder.log_epoch()
            together.wait()

    threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    run = read_run(tmp_path)
    assert (run.status, len(run.files)) == ("completed", 1)
    assert run.user == {f"thread_{number}": number for number in range(8)}


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_used_recorder_can_be_copied(tmp_path, duplicate):
    with duplicate(trained(tmp_path, values={"rate": 0.1})) as again:
        again.log_epoch()
    run = read_run(tmp_path)
    assert (run.status, run.user, len(run.earlier)) == ("completed", {"rate": 0.1}, 1)


def test_a_lone_job_on_another_card_is_recorded(tmp_path, monkeypatch):
    for name, value in {"RANK_ID": "3", "DEVICE_ID": "3", "RANK_SIZE": "1"}.items():
        monkeypatch.setenv(name, value)
    trained(tmp_path)
    assert read_run(tmp_path).training.steps == 1


def test_a_job_that_the_variables_make_another_rank_says_once_why_it_writes_nothing(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("RANK_ID", "3")
    monkeypatch.setenv("RANK_SIZE", "8")
    for _ in range(2):
        trained(tmp_path)
    assert ["rank 3 of 8" in each and "RANK_SIZE=1" in each for each in caplog.messages] == [True]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("call", ["log_checkpoint", "log_artifact"])
def test_a_file_for_a_folder_without_a_training_is_refused_aloud(tmp_path, caplog, call):
    getattr(Recorder(tmp_path), call)(__file__)
    assert ["no training has been recorded" in each for each in caplog.messages] == [True]


def test_a_pruned_trial_is_stopped(tmp_path):
    optuna = pytest.importorskip("optuna")
    with contextlib.suppress(optuna.TrialPruned), Recorder(tmp_path) as run:
        run.log_step(0.5)
        raise optuna.TrialPruned
    assert (read_run(tmp_path).status, read_run(tmp_path).failures) == ("stopped", ())


def test_secrets_that_came_late_or_lay_deep_stay_out_of_a_failure(tmp_path, monkeypatch):
    values = {"credentials": {"value": "first-hidden"}, "database": "postgres://me:second-hidden@db/x"}
    with contextlib.suppress(OSError), Recorder(tmp_path, values) as run:
        run.log_step(0.5)
        monkeypatch.setenv("LATE_TOKEN", "third-hidden")
        raise OSError("refused first-hidden, second-hidden and third-hidden")
    assert read_run(tmp_path).failures == (Failure("OSError", "refused ***, *** and ***"),)
    assert not any(b"-hidden" in each.read_bytes() for each in tmp_path.glob("events*"))
