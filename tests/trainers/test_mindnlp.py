"""Real trainings under mindnlp 0.5: by its Trainer, and by loops in the style of torch."""

import hashlib
from pathlib import Path

import pytest

from lineage import read_curves, read_runs

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]
approx = pytest.approx


@pytest.fixture(scope="module")
def cases(run_cases, trainers_python):
    return run_cases(trainers_python, "with_mindnlp.py")


def saved(training):
    return [(Path(each.path).name, each.epoch, each.step) for each in training.checkpoints]


def test_a_trainers_run_has_the_usual_fields(cases):
    run, training, facts = cases.case("lora")
    assert (run.status, training.network, training.optimizer) == ("completed", "TinyModel", "AdamW")
    assert (training.epoch, training.planned_epochs, training.steps, training.steps_per_epoch) == (2, 2, 4, 2)
    assert (training.batch_size, training.samples, training.dataset.size, training.seed) == (4, 10, 5, 42)
    assert (training.trained_parameters, training.parameters) == (facts["trained"], facts["parameters"])
    assert training.layers[0].type == "PeftModel"


def test_the_loss_and_the_rate_are_those_of_the_accumulated_step(cases):
    run, training, facts = cases.case("lora")
    curves = read_curves(run.folder)
    assert dict(curves["loss"])[1] == approx(facts["losses"][0], abs=1e-4)
    assert training.loss == approx(facts["losses"][-1], abs=1e-4)
    assert dict(curves["learning_rate"])[4] == approx(facts["rates"][-1])
    group = training.parameter_groups[0]
    assert (training.learning_rate, group.min_learning_rate) == approx(
        (facts["rates"][0], facts["rates"][-1])
    )


def test_the_arguments_and_configs_are_hyperparameters_without_the_token(cases):
    run = cases.case("lora")[0]
    assert run.user["training_args"]["gradient_accumulation_steps"] == 2
    assert (run.user["model_config"]["width"], run.user["peft_config"]["r"]) == (8, 2)
    assert not any(b"aB3aB3" in each.read_bytes() for each in Path(run.folder).iterdir())


def test_the_base_model_is_the_parent_and_the_adapter_is_the_checkpoint(cases):
    _, training, _ = cases.case("lora")
    parent, adapter = training.parent, training.checkpoints[2]
    assert (parent.hub_name, parent.revision) == ("tests/tiny", "c0ffee00" * 5)
    assert sum(name.endswith(".safetensors") for name in parent.members) > 1
    assert saved(training) == [
        ("checkpoint-2", 1, 2),
        ("checkpoint-4", 2, 4),
        ("adapter", 2, 4),
        ("merged", 2, 4),
    ]
    assert [each.rotated for each in training.checkpoints] == [True, False, False, False]
    assert (training.model_path, adapter.weights) == (adapter.path, training.final_weights)
    assert adapter.members == {
        name: f"sha256:{hashlib.sha256(Path(adapter.path, name).read_bytes()).hexdigest()}"
        for name in ("adapter_config.json", "adapter_model.safetensors")
    }


def test_metrics_of_other_data_stand_beside_those_of_the_validation(cases):
    run, _, facts = cases.case("lora")
    assert [(each.step, each.metrics["loss"]) for each in run.evaluations[:2]] == list(
        zip((2, 4), facts["eval_losses"])
    )
    assert run.metrics == {
        "loss": facts["eval_losses"][-1],
        "eval_2": {"loss": facts["other_loss"]},
        "test": {"loss": facts["test_loss"]},
        "later": {"loss": cases.facts["evaluated_later"]["later_loss"]},
    }
    assert run.named_evaluations["test"].dataset.size == 3


def test_a_killed_job_that_resumes_is_one_run_with_two_attempts(cases):
    run, training, facts = cases.case("resumed")
    assert [each.status for each in run.attempts] == ["killed", "completed"]
    assert Path(run.attempts[1].resumed_from).name == "checkpoint-3"
    assert (training.epoch, training.steps, training.samples, training.learning_rate) == (2, 4, 8, 0.2)
    assert (training.parent.hub_name, training.loss) == ("tests/tiny", approx(facts["losses"][-1], abs=1e-4))


def test_the_best_model_that_is_loaded_at_the_end_gives_the_metric_and_the_step(cases):
    run, training, model_before_saving = cases.case("best_is_restored")
    assert [Path(each).name for each in (model_before_saving, training.model_path)] == [
        "checkpoint-1",
        "best",
    ]
    assert (run.metrics["score"], saved(training)[-1]) == (0.9, ("best", 1, 1))
    assert dict(read_curves(run.folder)["score"]) == approx({1: 0.9, 2: 0.1})
    assert Path(training.parent.path).is_relative_to(cases.folder / "best_is_restored" / "cache")


def test_a_new_run_that_resumes_another_numbers_its_epochs_as_the_trainer_does(cases):
    training = max(read_runs(cases.folder / "runs" / "extended"), key=lambda run: run.started).training
    assert (training.epoch, training.planned_epochs, training.steps) == (3, 3, 5)
    assert [each.epoch for each in training.checkpoints] == [3, 3]


def test_a_pretrained_model_inside_the_users_own_is_the_parent(cases):
    assert cases.case("failed")[1].parent.hub_name == "tests/tiny"


def test_a_model_made_from_a_config_has_no_parent(cases):
    assert cases.case("from_a_config_and_stopped")[1].parent is None


def test_a_run_ends_as_its_training_did(cases):
    stopped, training, _ = cases.case("from_a_config_and_stopped")
    assert (stopped.status, training.epoch, training.steps) == ("stopped", None, 1)
    assert ([each.other_weights for each in stopped.evaluations], stopped.metrics) == ([True], {})
    failed = cases.case("failed")[0]
    assert (failed.status, failed.failures[0].message) == ("failed", "out of patience")


def test_the_users_own_callback_keeps_its_one_run(cases):
    run, training, _ = cases.case("own_callback", "mine")
    assert (run.user["note"], training.steps, run.earlier) == ("x", 1, ())
    assert [each.name for each in Path(run.folder).parent.iterdir()] == ["mine"]


def test_a_loop_in_the_style_of_torch_has_the_usual_fields(cases):
    run, training, losses = cases.case("torch_loop")
    assert (training.network, training.optimizer, training.loss_function) == (
        "Sequential",
        "AdamW",
        "CrossEntropyLoss",
    )
    assert (run.status, training.epoch, training.steps, training.samples, training.batch_size) == (
        "completed",
        2,
        6,
        10,
        2,
    )
    assert (training.loss, training.parameters, training.dataset.size) == (approx(losses[-1]), 50, 5)
    assert (training.learning_rate, training.parameter_groups[0].min_learning_rate) == (0.1, 0.05)


def test_torchs_save_and_load_give_the_checkpoint_and_the_parent(cases):
    _, training, _ = cases.case("torch_loop")
    assert (Path(training.parent.path).name, saved(training)) == ("start.pt", [("model.pt", 2, 6)])
    assert cases.case("accumulated")[1].parent is None


def test_epochs_are_unset_where_steps_lie_outside_the_whole_passes(cases):
    _, training, _ = cases.case("first_pass_is_cut")
    assert (training.steps, training.epoch, training.steps_per_epoch) == (3, None, None)


def test_steps_that_alternate_between_loaders_have_no_one_dataset(cases):
    _, training, _ = cases.case("interleaved")
    assert (training.steps, training.epoch, training.dataset.size) == (4, None, None)


def test_a_loop_whose_exception_the_script_catches_has_failed(cases):
    run, _, _ = cases.case("caught")
    assert (run.status, [each.message for each in run.failures]) == ("failed", ["it diverged"])


def test_the_loss_is_what_backward_was_called_on(cases):
    _, training, loss = cases.case("backward")
    assert (training.loss, training.steps, training.loss_function) == (approx(loss), 3, None)


def test_an_accumulated_loss_is_recorded_only_where_it_is_the_models_mean(cases):
    _, training, losses = cases.case("accumulated")
    assert (training.steps, training.batch_size, training.loss) == (2, 4, approx(sum(losses[-2:]) / 2))
    assert cases.case("accumulated_with_a_weight")[1].loss is None


def test_optimizers_that_update_on_the_same_batch_are_one_run(cases):
    _, training, losses = cases.case("two_optimizers")
    assert (training.steps, training.epoch, training.parameters, training.loss) == (2, 1, 100, None)
    assert training.losses == approx({"Sequential": losses[0], "Sequential_2": losses[1]})


def test_the_users_own_calls_are_not_counted_twice(cases):
    run, training, _ = cases.case("in_a_block", "mine")
    assert (training.network, training.epoch, training.steps, training.loss) == ("Sequential", 2, 6, 7.0)
    assert (run.evaluation.dataset.size, run.evaluation.weights) == (5, training.final_weights)
