"""Saving and loading in other ways than by `.ckpt`, Optuna's trials, and a stand-in for MindFormers."""

import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.mindspore, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def cases(run_cases):
    pytest.importorskip("optuna")
    pytest.importorskip("safetensors")
    return run_cases(sys.executable, "with_mindspore.py")


def saved(training):
    return [(Path(each.path).name, each.step) for each in training.checkpoints]


def test_a_file_of_safetensors_is_a_checkpoint_if_it_holds_trained_weights(cases):
    _, training, _ = cases.case("safetensors_in_and_out")
    assert saved(training) == [("tuned.safetensors", 2), ("by_mindspore.safetensors", 2)]


@pytest.mark.parametrize("name", ["safetensors_in_and_out", "copies_are_loaded"])
def test_the_parent_is_found_through_load_state_dict_and_through_copies(cases, name):
    assert cases.case(name)[1].parent.path == str(cases.folder / name / "start.safetensors")


def test_shards_that_are_merged_into_one_dict_are_one_parent(cases):
    parent = cases.case("shards_are_merged")[1].parent
    assert (Path(parent.path).name, len(parent.members)) == ("shards", 4)


def test_a_distributed_checkpoint_is_one_parent(cases):
    parent = cases.case("distributed")[1].parent
    assert (Path(parent.path).name, list(parent.members)) == (
        "unified",
        ["param_name_map.json", "part0.safetensors"],
    )


def test_a_checkpoint_from_memory_leaves_the_hooks_on(cases):
    assert saved(cases.case("loaded_from_memory")[1]) == [("tuned.ckpt", 2)]


def test_earlier_weights_that_are_saved_last_keep_their_step(cases):
    assert saved(cases.case("best_is_saved_last")[1]) == [
        ("best.ckpt", 2),
        ("head.ckpt", 4),
        ("final.ckpt", 2),
    ]


def test_a_checkpoint_goes_only_to_the_run_that_made_its_weights(cases):
    runs = cases.by_rate("built_beforehand")
    assert saved(runs[0.1].training) == [("average.ckpt", None), ("first.ckpt", 2)]
    assert saved(runs[0.2].training) == [("second.ckpt", 2)]
    assert saved(cases.case("untrained_in_another_thread")[1]) == []


def test_an_export_has_the_weights_of_its_network(cases):
    run, training, has_onnx = cases.case("exported")
    exports = {Path(each.path).name: each.weights for each in run.artifacts if each.weights}
    assert exports == dict.fromkeys(
        ["net.mindir", "net.onnx"][: 1 + has_onnx], training.checkpoints[0].weights
    )


def test_a_trials_run_has_its_parameters_and_its_value(cases):
    runs = cases.by_rate("tuned")
    assert {rate: (run.user["rate"], run.user["late"]) for rate, run in runs.items()} == {
        rate: (rate, 5) for rate in (0.1, 0.2, 0.3, 0.4)
    }
    assert [runs[rate].metrics for rate in (0.1, 0.2)] == [{"trial": {"value": 1.0}}, {}]


@pytest.mark.parametrize(
    ("name", "statuses"),
    [
        ("tuned", {0.1: "completed", 0.2: "stopped", 0.3: "failed", 0.4: "failed"}),
        ("tuned_by_model", {0.2: "stopped", 0.3: "failed"}),
        ("tuned_in_threads", {0.1: "completed", 0.3: "failed"}),
        ("asked_and_told", {0.1: "failed", 0.2: "completed"}),
    ],
)
def test_a_trials_run_ends_as_the_trial_did(cases, name, statuses):
    runs = cases.by_rate(name)
    assert {rate: run.status for rate, run in runs.items()} == statuses
    assert all(run.user["rate"] == rate for rate, run in runs.items())
    assert 0.3 not in runs or [each.message for each in runs[0.3].failures] == ["diverged"]


def test_mindformers_trainer_gives_updates_and_passes_over_the_data(cases):
    run, training, losses = cases.case("mindformers")
    assert (run.status, training.steps, training.epoch, training.batch_size) == ("completed", 2, 3, 4)
    assert (training.loss, run.user["config"]) == (pytest.approx(losses[-1]), {"training": {"steps": 3}})
    assert saved(training) == [("last.ckpt", 2)]
