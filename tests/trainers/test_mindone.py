"""Real trainings under mindone's Trainer. The model itself notes each loss that it works out."""

from pathlib import Path

import pytest

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def cases(run_cases, trainers_python):
    return run_cases(trainers_python, "with_mindone.py")


def saved(training):
    return [(Path(each.path).name, each.epoch, each.step) for each in training.checkpoints]


@pytest.mark.parametrize("name", ["unhooked_callback", "lora"])
def test_the_loss_is_neither_scaled_nor_summed(cases, name):
    run, training, losses = cases.case(name)
    assert training.loss == pytest.approx(losses[-1])
    assert (run.status, training.network, training.optimizer) == ("completed", "TinyModel", "SGD")
    assert (training.epoch, training.steps, training.samples, training.batch_size) == (2, 6, 10, 2)
    assert (training.learning_rate, run.user["model_config"]["width"]) == (0.5, 8)
    assert training.parent.path == str(cases.folder / "base")


def test_the_callback_records_without_any_hook(cases):
    run, training, _ = cases.case("unhooked_callback")
    assert saved(training) == [("checkpoint-3", 1, 3), ("checkpoint-6", 2, 6), ("final", 2, 6)]
    assert (run.user["note"], training.checkpoints[-1].weights) == ("x", training.final_weights)


def test_a_training_that_raised_is_never_completed(cases):
    caught, block = (cases.case("unhooked_failure", name)[0] for name in ("caught", "block"))
    assert (caught.status, block.status, block.training.steps) == ("unknown", "failed", 1)


def test_an_adapter_is_recognised_however_it_is_saved(cases):
    run, training, _ = cases.case("lora")
    assert saved(training)[1:] == [("checkpoint-6", 2, 6), ("adapter", 2, 6), ("whole.ckpt", 2, 6)]
    assert {each.weights for each in training.checkpoints[1:]} == {training.final_weights} != {()}
    assert (training.trained_parameters, run.user["peft_config"]["r"]) == (2 * 16 + 8 + 5, 2)


def test_an_accumulated_step_has_the_mean_of_its_losses(cases):
    _, training, losses = cases.case("accumulated")
    assert (training.steps, training.batch_size) == (4, 4)
    assert training.loss == pytest.approx(sum(losses[-2:]) / 2)


def test_a_hand_written_loop_goes_from_folder_to_folder(cases):
    _, training, _ = cases.case("hand_written_loop")
    assert training.parent.path == str(cases.folder / "base")
    assert saved(training) == [("tuned", None, 2)]
    assert len(training.checkpoints[0].members) == len(training.parent.members) == 4
