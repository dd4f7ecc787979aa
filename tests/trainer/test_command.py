"""Flags and bad input. None of this loads MindSpore, though the command checks that it is installed."""

import importlib.util
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from lineage.commands import main
from tests.support.programs import ROOT
from tests.trainer.inputs import TRAIN_IMAGES, run_script, write_mnist
from trainer.plan import make_plan

pytestmark = pytest.mark.mindspore


@pytest.fixture(autouse=True)
def _in_a_folder_with_data(tmp_path, monkeypatch):
    write_mnist(tmp_path / "data")
    (write_mnist(tmp_path / "cut") / "train" / TRAIN_IMAGES).write_bytes(b"\0\0\x08\x03")
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").write_text("text")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def parsed(monkeypatch):
    """Parses flags, and gives the settings that a job would get, with what was printed."""
    jobs = []
    monkeypatch.setattr("trainer.job.run", lambda settings, console: jobs.append(settings))

    def parse(*flags):
        result = train(*flags)
        assert result.exit_code == 0, result.output
        return jobs.pop(), result.output

    return parse


def train(*flags):
    return CliRunner().invoke(main, ["train", *flags])


def test_unknown_flags_are_named_without_their_values_and_never_matched_by_prefix(parsed):
    settings, output = parsed("--result_url=s3://b?token=hush", "--epoch", "7", "--batch_size=8")
    assert (settings.epoch_size, settings.batch_size) == (1, 8)
    assert output == "Warning: ignoring unknown flags: --result_url --epoch\n"


def test_model_url_takes_the_results_only_in_a_c2net_job(parsed):
    assert parsed("--model_url=s3://b/out", "--grampus_code_file_name", "a.zip")[0].train_url == "s3://b/out"
    settings, output = parsed("--model_url=s3://b/out")
    assert (settings.train_url, output) == (None, "Warning: ignoring unknown flags: --model_url\n")


@pytest.mark.parametrize(
    ("flags", "device", "warns"),
    [
        ("30", "Ascend", True),
        ("150", "GPU", True),
        ("200", "Ascend", False),
        ("30", "CPU", False),
        ("30 --sink_size=10", "Ascend", False),
    ],
)
def test_checkpoint_steps_that_sinking_cannot_keep_get_a_warning(parsed, caplog, flags, device, warns):
    make_plan(parsed("--save_checkpoint_steps", *flags.split())[0], 3200, device, 1)
    assert ("is not in effect: while sinking" in caplog.text) == warns


def test_other_spellings_of_flags_are_understood(parsed):
    settings, output = parsed("--platform=ascend", "--lr", "0.5", "--epoch-size=3", "--network", "WarpCTC")
    assert (settings.device_target, settings.learning_rate, settings.epoch_size) == ("Ascend", 0.5, 3)
    assert (settings.network, output) == ("warpctc", "")


@pytest.mark.parametrize("name", ["dataset_sink_mode", "run_distribute"])
def test_switches_work_with_and_without_a_value(parsed, name):
    spellings = [[], [f"--{name}", "--seed=2"], [f"--{name}=False"], [f"--{name}", "true"]]
    assert [getattr(parsed(*flags)[0], name) for flags in spellings] == [None, True, False, True]


def test_workers_are_given_the_very_settings_of_their_launcher(parsed):
    listed = '--multi_data_url=[{"dataset_url": "s3://b/数据 1/", "dataset_name": "a=b"}]'
    settings, _ = parsed(listed, "--lr=1e-7", "--dataset_sink_mode=false", "--train_url=--odd", "--devices=2")
    assert parsed(*settings.as_flags()) == (settings, "")


@pytest.mark.parametrize(
    "flag",
    ["--sink_size=0", "--sink_size=-2", "--epoch_size=0", "--lr=nan", "--lr=0", "--momentum=nan", "data"],
)
def test_misuse_exits_with_2_and_names_the_flag(flag):
    result = train(flag)
    assert result.exit_code == 2
    assert flag.partition("=")[0] in result.output.splitlines()[-1]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--data_url=missing", "missing"),
        ("--data_url=empty", "empty"),
        ("--data_url=file", "file"),
        ("--data_url=cut", "is cut off: download or copy it again"),
        ("--data_url=data --batch_size=65", "more than the 64 training rows: use --batch_size 64 or less"),
        ("--data_url=data --batch_size=33 --devices=2", "on each of 2 devices"),
        ("--data_url=data --validation_size=64", "leaves none of the 64 rows"),
        ("--train_url=file/runs", "file"),
        ("--ckpt_url=missing.ckpt", "missing.ckpt"),
        ("--multi_data_url=[{dataset_url:a}]", "a shell has taken its quotes"),
        ("--network=warpctc", "python -m trainer.captchas"),
        ("--network=warpctc --dataset_path=data --data_url=cut", "data holds test/, train/"),
        ("--run_distribute", "add --devices N"),
    ],
)
def test_bad_input_gives_one_line_and_no_run(tmp_path, flags, words):
    result = train(*flags.split())
    (line,) = result.output.splitlines()
    assert result.exit_code == 1
    assert words in line
    assert list(tmp_path.glob("runs/*")) == []


def test_a_read_only_results_folder_is_refused(monkeypatch):
    # Modes do not bind root, who runs CI.
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
    result = train("--train_url=empty")
    assert result.exit_code == 1
    assert "empty is not writable: choose another --train_url" in result.output


def test_devices_cannot_contradict_the_launcher(monkeypatch):
    monkeypatch.setenv("RANK_SIZE", "8")
    assert "already started 8 ranks" in train("--devices=2").output


def test_without_mindspore_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    result = train()
    assert result.exit_code == 1
    assert "add the 'mindspore' extra" in result.output


def test_bad_data_is_refused_before_mindspore_loads_and_past_a_users_own_trainer(tmp_path):
    (tmp_path / "trainer.py").write_text("raise SystemExit('the wrong trainer')")
    script = """
import atexit, sys
from lineage.commands import main
atexit.register(lambda: print("mindspore" in sys.modules))
main()
"""
    done = run_script(tmp_path / "start.py", script, "train", "--data_url=cut")
    assert "is cut off" in done.stderr
    assert done.stdout == "False\n"


def test_the_boot_file_in_a_bare_python_names_the_list_of_requirements():
    done = subprocess.run([sys.executable, "-I", "-S", ROOT / "train.py"], capture_output=True, text=True)
    assert done.stderr == f"Error: No module named 'click': pip install -r {ROOT / 'pip-requirements.txt'}\n"
    listed = (ROOT / "pip-requirements.txt").read_text().splitlines()[1:]
    assert set(listed) <= set((ROOT / "setup.cfg").read_text().split())
