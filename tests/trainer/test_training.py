"""Real trainings on one device."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from lineage import read_run, read_runs
from tests.support.mindinsight import filter_summary_lineage
from tests.support.programs import ROOT, run_lineage, unavailable
from tests.trainer.inputs import read_weights, run_script, write_captchas, write_mnist

pytestmark = pytest.mark.mindspore


def printed(name, done):
    return float(re.findall(rf"{name} (\S+)", done.stdout)[-1])


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Two epochs on the sample, through the boot file of a copy of the checkout, as a platform starts it."""
    code, work = tmp_path_factory.mktemp("code"), tmp_path_factory.mktemp("work")
    for package in ("lineage", "trainer"):
        shutil.copytree(ROOT / package, code / package)
    shutil.copy(ROOT / "train.py", code)
    flags = "--data_url= --epoch_size=2 --save_checkpoint_steps=50 --keep_checkpoint_max=2 --sink_size=7"
    command = [sys.executable, "-E", code / "train.py", *flags.split(), "--grampus_code_url=x"]
    done = subprocess.run(command, cwd=work, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    assert str(code / "trainer" / "lenet" / "sample") in done.stdout
    (run,) = read_runs(work / "runs")
    return done, run, work / "runs"


def test_lenet_learns_from_the_sample_and_the_run_holds_what_was_printed(sample):
    done, run, _ = sample
    training = run.training
    assert run.status == "completed"
    assert run.metrics == {"Accuracy": printed("Accuracy", done)}
    assert run.metrics["Accuracy"] > 0.6
    assert np.float32(training.loss) == np.float32(printed("loss", done))
    assert (training.network, training.optimizer) == ("LeNet5", "Momentum")
    assert (training.loss_function, training.learning_rate) == ("SoftmaxCrossEntropyWithLogits", 0.01)
    assert (training.epoch, training.steps, training.batch_size, training.seed) == (2, 160, 32, 1)
    assert (training.dataset.size, run.evaluation.dataset.size) == (2560, 500)
    assert (training.execution_mode, training.sink_mode, training.device_num) == ("graph", False, 1)
    assert training.dataset.path.endswith("sample/train")


def test_only_the_last_checkpoints_and_a_report_are_left(sample):
    _, run, runs = sample
    kept = sorted(path.name for path in (runs / run.name / "ckpt_0").glob("*.ckpt"))
    assert kept == ["lenet-2_70.ckpt", "lenet-2_80.ckpt"]
    assert run.training.model_path == str(runs / run.name / "ckpt_0" / "lenet-2_80.ckpt")
    assert sorted(path.name for path in runs.parent.glob("*/*")) == [run.name, "report.html"]
    assert run.name in (runs / "report.html").read_text()


def test_the_user_is_told_what_was_ignored(sample):
    assert "ignoring unknown flags: --grampus_code_url" in sample[0].stderr
    assert "cannot sink data on CPU" in sample[0].stderr


@pytest.mark.system
def test_mindinsight_returns_the_numbers_that_were_printed(sample):
    done, _, runs = sample
    (row,) = filter_summary_lineage(runs)["object"]
    assert row["model_lineage"]["metric"] == {"Accuracy": printed("Accuracy", done)}
    assert np.float32(row["model_lineage"]["loss"]) == np.float32(printed("loss", done))


def test_a_checkpoint_among_the_datasets_is_trained_on_and_a_failing_report_only_warns(sample, tmp_path):
    start = shutil.copy(sample[1].training.model_path, tmp_path / "start.ckpt")
    archive = shutil.make_archive(tmp_path / "the model", "zip", tmp_path, start.name)
    datasets = [{"dataset_url": archive, "dataset_name": "the model.zip"}]
    datasets.append({"dataset_url": str(write_mnist(tmp_path / "data")), "dataset_name": "data"})
    (tmp_path / "runs" / "report.html").mkdir(parents=True)

    flags = f"--multi_data_url={json.dumps(datasets)}", "--lr=1e-9", "--momentum=0", "--seed=5"
    done = run_lineage("train", *flags, cwd=tmp_path, LINEAGE_SCRATCH=tmp_path / "scratch")

    assert done.returncode == 0, done.stderr
    assert "left no report" in done.stderr
    (run,) = read_runs(tmp_path / "runs")
    assert run.training.parent.path.endswith("start.ckpt")
    before, after = read_weights(start), read_weights(run.training.model_path)
    np.testing.assert_allclose(after["fc1.weight"], before["fc1.weight"], atol=1e-6)


def test_an_unavailable_device_gives_one_line_and_no_run(tmp_path):
    done = run_lineage("train", "--device_target=Ascend", cwd=tmp_path)
    if done.returncode == 0:
        pytest.skip("this machine has an Ascend card")
    (line,) = done.stderr.splitlines()
    assert re.fullmatch("Error: Ascend is not available .* or use --device_target CPU", line)
    assert list(tmp_path.glob("runs/*")) == []


def test_a_rank_without_a_launcher_gives_one_line(tmp_path):
    done = run_lineage("train", "--device_target=CPU", cwd=tmp_path, RANK_SIZE=2, RANK_ID=0)
    assert re.fullmatch("Error: MindSpore could not join the job's 2 ranks .* to train alone\n", done.stderr)


def test_warpctc_learns_to_read_short_captchas(tmp_path):
    if importlib.util.find_spec("captcha") is None:
        unavailable("captcha is not installed")
    sizes = "--train_size=2400", "--test_size=200", "--max_digits=2"
    subprocess.run(
        [sys.executable, "-m", "trainer.captchas", tmp_path / "data", *sizes], cwd=ROOT, check=True
    )

    flags = "--network=warpctc", "--dataset_path=data", "--epoch_size=8", "--export=onnx"
    done = run_lineage("train", *flags, cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    (run,) = read_runs(tmp_path / "runs")
    # Guessing gets 0.05. The captcha package takes no seed, so the margin is wide.
    assert run.metrics["sequence_accuracy"] == printed("sequence_accuracy", done) > 0.5
    training = run.training
    assert (training.network, training.optimizer, training.loss_function) == ("WarpCTC", "SGD", "CTCLoss")
    assert training.learning_rate == pytest.approx(0.05)
    assert training.parameter_groups[0].min_learning_rate < 1e-5
    exported, *others = run.artifacts
    assert all(each.path.endswith(("/flags.json", "-graph.meta")) for each in others)
    assert exported.path.endswith("warpctc.onnx")
    assert exported.size > 4 * training.parameters


# The real MindSpore computes on CPU. It is only told that there is a card, and watched.
_AS_ON_ASCEND = """
import json, mindspore
from mindspore.train import Model
from lineage.commands import main

calls = []

def watch(owner, name, instead):
    real = getattr(owner, name)
    def watched(*arguments, **options):
        calls.append([name, {key: value for key, value in options.items() if isinstance(value, (int, str))}])
        return instead(real, *arguments, **options)
    setattr(owner, name, watched)

watch(mindspore, "set_context", lambda real, **options: real(mode=mindspore.GRAPH_MODE))
watch(Model, "build", lambda real, *arguments, **options: None)
watch(Model, "train", lambda real, *arguments, **options: real(*arguments))

def without_loss_scaling(self, *arguments, real=Model.__init__, **options):
    calls.append(["Model", options.get("amp_level")])
    # Only a card can look for overflow.
    real(self, *arguments, **options, **({"loss_scale_manager": None} if "amp_level" in options else {}))

Model.__init__ = without_loss_scaling
main(standalone_mode=False)
print(json.dumps(calls))
"""


@pytest.mark.parametrize(("network", "model_amp"), [("lenet", "O2"), ("warpctc", None)])
def test_on_ascend_the_card_is_set_and_o2_graphs_are_built_before_sinking(tmp_path, network, model_amp):
    write_captchas(write_mnist(tmp_path / "data") / "train", ["12"] * 40)
    flags = f"--network={network} --data_url=data --device_target=Ascend --sink_size=3 --epoch_size=2"

    done = run_script(
        tmp_path / "ascend.py",
        _AS_ON_ASCEND,
        "train",
        *flags.split(),
        ASCEND_DEVICE_ID=5,
        BATCH_JOB_ID="job7",
    )

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == [
        ["set_context", {"mode": 0, "device_target": "Ascend"}],
        ["set_context", {"device_id": 5}],
        ["Model", model_amp],
        ["build", {"sink_size": 3, "epoch": 2}],
        ["train", {"dataset_sink_mode": True, "sink_size": 3}],
    ]
    run = read_run(tmp_path / "runs" / "job7")
    assert run.status == "completed"
    # WarpCTC is cast before Model gets it, and only that way does MindSpore note the level.
    assert (model_amp or run.training.amp_level) == "O2"
