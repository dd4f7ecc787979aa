"""The runs of a sweep are coherent, and depend on the seed alone."""

import hashlib
import random
from collections import defaultdict
from statistics import mean

import pytest

from lineage import read_curves, read_run
from lineage.synthetic import fake_runs, generate
from tests.support.programs import run_lineage
from tests.synthetic.generations import contents, every_value, manifest_in


@pytest.fixture(scope="module")
def runs():
    return list(fake_runs(1500, seed=1))


def accuracy(runs, wanted):
    return mean(run.metrics["Accuracy"] for run in runs if wanted(run.training))


def test_the_pipeline_and_the_counts_agree_with_the_settings(runs):
    for run in runs:
        training = run.training
        source, *_, batch = training.dataset.pipeline.walk()
        rows = {"FashionMnistDataset": 60_000, "Cifar10Dataset": 50_000}[source.name]
        assert (training.dataset.size, source.params["dataset_dir"]) == (rows, training.dataset.path)
        assert batch.params["batch_size"] == training.batch_size
        assert source.sampler.params.get("num_samples", rows) == rows
        assert source.sampler.params.get("num_shards", 1) == training.device_num
        assert training.steps == training.epoch * (rows // (training.batch_size * training.device_num))
        assert run.synthetic


def test_each_network_has_one_size_of_four_bytes_a_parameter(runs):
    sizes = defaultdict(set)
    for run in runs:
        sizes[run.training.network].add(run.training.model_size)
    assert [len(each) for each in sizes.values()] == [1, 1, 1, 1]
    assert sizes["LeNet5"].pop() == pytest.approx(4 * 61_706, rel=0.01)


def test_a_middling_rate_is_best_and_too_high_a_rate_diverges(runs):
    def between(low, high):
        return accuracy(runs, lambda training: low < training.learning_rate <= high)

    assert between(0, 0.0003) + 0.15 < between(0.005, 0.02) > between(0.2, 0.5) + 0.15
    diverged = [run for run in runs if run.training.learning_rate > 0.5]
    assert len(diverged) > 50
    assert all(run.training.loss > 3 and run.metrics["Accuracy"] < 0.13 for run in diverged)


def test_more_epochs_help_less_and_less(tmp_path):
    (tmp_path / "recipe.toml").write_text("[settings]\nepoch = [10, 20, 30]")
    runs = list(fake_runs(200, seed=1, recipe=tmp_path / "recipe.toml"))
    few, more, most = (accuracy(runs, lambda training, n=n: training.epoch == n) for n in (10, 20, 30))
    assert more - few > 2 * (most - more) > 0


def test_some_runs_start_from_a_checkpoint_that_an_earlier_run_had_written(runs):
    writers = {each.digest: run for run in runs for each in run.training.checkpoints}
    children = [run for run in runs if run.training.parent]
    assert 100 < len(children) < 200
    for child in children:
        parent = writers[child.training.parent.digest]
        assert parent.updated < child.started
        assert parent.training.network == child.training.network
        assert parent.training.final_weights == child.training.initial_weights != child.training.final_weights


def test_a_curve_ends_at_the_recorded_loss_even_if_that_was_overridden(lineage_runs):
    params = {"train_1": {"train": {"loss": 0.125, "epoch": 5000}}}
    folder, manifest = lineage_runs(10, curves=True, params=params)
    for entry in manifest["runs"]:
        curve = read_curves(read_run(folder / entry["run"]))["loss"]
        assert curve[-1] == (entry["steps"], entry["loss"])
        assert len({step for step, _ in curve}) == min(entry["epoch"], 100)
        assert (curve[0][1] < curve[-1][1]) == entry["diverged"]
    assert manifest["runs"][0]["loss"] == 0.125


@pytest.mark.parametrize("scenario", ["sweep", "awkward", "crashes", "family", "damaged", "research"])
def test_a_run_is_the_same_however_many_are_made_and_wherever_they_start(scenario):
    many = list(fake_runs(50, seed=2, scenario=scenario))
    assert every_value(list(fake_runs(3, seed=2, scenario=scenario))) == every_value(many[:3])
    assert every_value(list(fake_runs(30, seed=2, scenario=scenario, start_id=14))) == every_value(
        many[13:43]
    )
    assert not {run.id for run in many} & {run.id for run in fake_runs(50, seed=3, scenario=scenario)}


def test_another_process_with_workers_and_another_clock_writes_the_same_bytes(tmp_path):
    generate(tmp_path / "a", 70, seed=5, curves=True)
    options = "--runs", 70, "--seed", 5, "--curves", "--workers", 3
    done = run_lineage("fake", tmp_path / "b", *options, TZ="Asia/Shanghai", PYTHONHASHSEED=7, LC_ALL="C")
    assert done.returncode == 0, done.stderr
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_a_seed_gives_the_same_bytes_on_every_host_and_python(lineage_runs):
    """Users keep expected values in their own tests, so changing this digest breaks them."""
    folder, _ = lineage_runs(20, seed=1, curves=True)
    digest = hashlib.sha256(repr(sorted(contents(folder).items())).encode()).hexdigest()
    assert digest[:16] == "c2792b56506370f8"


def test_the_global_random_state_is_neither_used_nor_changed(tmp_path):
    before = random.getstate()
    generate(tmp_path / "a", 2, curves=True)
    generate(tmp_path / "b", 2, curves=True)
    assert random.getstate() == before
    assert manifest_in(tmp_path / "a")["seed"] != manifest_in(tmp_path / "b")["seed"]
