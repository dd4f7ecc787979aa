"""Each way of writing a training, trained once with `autolog` and once without."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest

from lineage import read_curves, read_run, read_runs
from tests.support.programs import environment

pytestmark = [pytest.mark.mindspore, pytest.mark.timeout(900)]

SCRIPT = Path(__file__).parent / "scripts" / "training_styles.py"
PLAIN_WAYS = """
    model_train model_fit own_callback graph_model epoch_by_epoch eager jit jit_forward gradient_inside_jit
    train_cell graph_train_cell own_train_cell own_graph_train_cell one_iterator repeated counted_batches
    peeks_and_scores generated_rows scaled_loss files fine_tuning teacher metrics best_is_tested scheduler
    dataset_of_a_dataset bytecode bytecode_forward graph_cell_for_each_half scaled_by_hand
"""


def train_all(folder, *words):
    for name in ("first", "second", "test"):
        (folder / f"{name}.txt").write_text(name)
    done = subprocess.run(
        [sys.executable, SCRIPT, *words], cwd=folder, env=environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    done = train_all(folder, "record")
    return SimpleNamespace(folder=folder, done=done, facts=json.loads(done.stdout))


@pytest.fixture
def way(recorded):
    def read(name, base="runs"):
        if name.startswith(("scheduler", "bytecode", "skipped", "compiled", "dict")) and version(
            "mindspore"
        ).startswith("2.0."):
            pytest.skip("MindSpore 2.0 lacks it")
        run = read_run(recorded.folder / base / name)
        return run, run.training, recorded.facts[name]

    return read


def saved(training):
    return [(Path(each.path).name, each.epoch, each.step) for each in training.checkpoints]


def scores(run):
    return [(each.metrics["accuracy"], each.dataset.size, each.step) for each in run.evaluations]


def test_weights_and_output_are_the_same_without_the_hooks(recorded, tmp_path):
    plain = train_all(tmp_path)
    ours = ("lineage: ", str(recorded.folder))
    others = [line for line in recorded.done.stderr.splitlines() if not line.startswith(ours)]
    assert plain.stdout == recorded.done.stdout
    assert len(others) == len(plain.stderr.splitlines()), recorded.done.stderr
    assert "cannot record" not in recorded.done.stderr


@pytest.mark.parametrize("name", PLAIN_WAYS.split())
def test_the_same_training_is_found_however_it_is_written(way, name):
    run, training, facts = way(name)
    assert (run.status, run.earlier) == ("completed", ())
    assert (training.network, training.optimizer, training.loss_function) == (
        "Net",
        "SGD",
        "CrossEntropyLoss",
    )
    assert (training.learning_rate, training.epoch, training.steps) == (0.1, 2, 6)
    assert (training.dataset.size, training.batch_size, training.samples) == (22, 8, 44)
    assert training.loss == pytest.approx(facts["loss"])


def test_the_loss_curve_has_the_end_of_each_epoch(way):
    run, _, facts = way("eager")
    curve = dict(read_curves(run.folder)["loss"])
    assert 3 in curve
    assert curve[6] == pytest.approx(facts["loss"])


def test_a_scheduler_gives_the_range_of_the_rate(way):
    (group,) = way("scheduler")[1].parameter_groups
    assert (group.min_learning_rate, group.max_learning_rate) == (0.05, 0.1)


def test_a_checkpoint_and_an_evaluation_of_model_are_of_their_step(way):
    run, training, facts = way("model_train")
    assert saved(training) == [("net-1_3.ckpt", 1, 3), ("net-2_3.ckpt", 2, 6)]
    assert scores(run) == [(facts["accuracy"], 10, 6)]


def test_fit_has_an_evaluation_for_each_epoch(way):
    assert [each[1:] for each in scores(way("model_fit")[0])] == [(10, 3), (10, 6)]


def test_what_the_users_callback_scores_and_saves_is_found(way):
    run, training, facts = way("own_callback")
    assert scores(run) == [(facts["scores"][0], 10, 3), (facts["scores"][1], 10, 6)]
    assert saved(training) == [("judged1.ckpt", 1, 3), ("judged2.ckpt", 2, 6)]


def test_without_a_dataset_there_are_steps_but_no_epochs(way):
    _, training, facts = way("no_dataset")
    assert (training.steps, training.epoch, training.dataset.size, training.samples) == (5, None, None, None)
    assert training.batch_size is None, "a peek at other data is not the training's batch"
    assert saved(training) == [("no_epoch.ckpt", None, 5)]
    assert training.loss == pytest.approx(facts["loss"])


def test_a_pass_that_was_left_early_is_no_epoch(way):
    run, training, _ = way("left_early")
    assert (training.epoch, training.steps, training.samples) == (1, 4, 30)
    assert (run.inputs, training.parent) == ((), None)


@pytest.mark.parametrize(
    ("name", "steps"), [("zipped", 3), ("short_batch_is_dropped", 2), ("one_batch_ahead", 3)]
)
def test_epochs_are_found_where_steps_and_batches_do_not_end_together(way, name, steps):
    training = way(name)[1]
    assert (training.epoch, training.steps_per_epoch, training.steps) == (2, steps, 2 * steps)
    assert all(each.epoch == 2 for each in training.checkpoints)


def test_steps_that_alternate_between_datasets_have_no_epochs_and_no_one_dataset(way):
    training = way("interleaved")[1]
    assert (training.epoch, training.steps_per_epoch, training.dataset.size) == (None, None, None)
    assert (training.steps, saved(training)) == (14, [("interleaved.ckpt", None, 14)])


@pytest.mark.parametrize("name", ["packed_rows", "packed_rows_under_model"])
def test_rows_that_are_unpacked_after_batching_give_no_batch_size(way, name):
    training = way(name)[1]
    assert (training.batch_size, training.global_batch_size, training.samples) == (None, None, None)
    assert (training.epoch, training.steps) == (2, 6)


def test_weights_that_go_on_by_hand_are_not_those_of_the_last_step(way, recorded):
    (_, polished, _), (_, looked_at, facts) = way("polished_by_hand"), way("gradients_are_only_looked_at")
    assert (polished.loss, polished.steps, saved(polished)[0][1:]) == (None, 6, (None, None))
    assert (looked_at.loss, saved(looked_at)[0][1:]) == (pytest.approx(facts["loss"]), (2, 6))
    assert "the weights changed after the last step" in recorded.done.stderr


def test_each_point_of_the_rate_is_its_steps_though_the_first_loss_is_reported_late(way):
    run, _, facts = way("listed_rates_beside_another_network")
    curve = read_curves(run.folder)["learning_rate"]
    assert [rate for _, rate in curve] == pytest.approx([facts["rates"][step - 1] for step, _ in curve])
    assert len(curve) >= 2


def test_steps_on_arrays_after_counted_epochs_belong_to_no_epoch(way):
    assert saved(way("arrays_after_model")[1]) == [("after_arrays.ckpt", None, 9)]


def test_a_round_that_ends_inside_an_accumulation_ends_its_epoch_there(way):
    training = way("accumulation_across_repeats")[1]
    assert (training.epoch, training.steps) == (2, 5)
    assert [each.epoch for each in training.checkpoints[1:]] == [1, 2, 2, 2]
    assert training.steps_per_epoch == 3


def test_accumulated_gradients_make_one_step(way):
    training = way("accumulation")[1]
    assert (training.epoch, training.steps, training.samples) == (2, 4, 64)


def test_optimizers_that_take_turns_are_one_training_with_a_loss_each(way):
    _, training, facts = way("gan")
    assert (training.network, training.optimizer) == ("Net, Generator", "SGD, Adam")
    assert (training.epoch, training.steps, training.loss) == (2, 6, None)
    assert training.losses == pytest.approx(dict(zip(("critic", "generator"), facts["losses"])))
    assert training.trained_parameters == training.parameters  # Though the critic is frozen at times.


def test_a_loaded_network_whose_optimizer_steps_second_is_no_helper(way):
    run, training, _ = way("gan_from_files")
    assert Path(training.parent.path).name == "critic.ckpt"
    assert [(Path(each.path).name, each.role) for each in run.inputs] == [("generator.ckpt", "loaded")]


def test_two_optimizers_of_one_network_share_its_steps_and_loss(way):
    _, training, facts = way("two_optimizers")
    assert (training.network, training.epoch, training.steps) == ("Net", 2, 6)
    assert [each.learning_rate for each in training.parameter_groups] == [0.1, 0.2]
    assert training.loss == pytest.approx(facts["loss"])


def test_a_loss_that_holds_the_weights_is_no_network(way):
    assert way("penalty")[1].network == "Net"


def test_checkpoints_and_shipped_files_are_found(way):
    run, training, _ = way("files")
    assert saved(training) == [("first.ckpt", 1, 3), ("optimizer.ckpt", 2, 6), ("last.ckpt", 2, 6)]
    assert all(each.digest for each in training.checkpoints)
    assert Path(training.model_path).name == "last.ckpt"
    assert [Path(each.path).name for each in run.artifacts] == ["shipped.mindir"]


def test_a_loaded_checkpoint_is_the_parent_only_of_the_network_that_it_went_into(way):
    first = way("files")[1].checkpoints[0]
    assert way("fine_tuning")[1].parent.digest == first.digest
    run, training, _ = way("teacher")
    assert training.parent is None
    assert [(each.path, each.role) for each in run.inputs] == [(first.path, "helper network")]


def test_the_results_of_a_metric_are_evaluations(way):
    run, _, facts = way("metrics")
    assert scores(run) == [(facts["scores"][0], 10, 3), (facts["scores"][1], 10, 6)]


def test_a_score_of_the_best_checkpoint_is_not_given_to_the_last_weights(way):
    run, _, facts = way("best_is_tested")
    assert scores(run) == [(facts["scores"][0], 10, 6), (facts["scores"][1], 13, 3)]
    assert Path(run.evaluations[1].checkpoint).name == "best.ckpt"


def test_a_metric_is_left_out_where_both_the_network_and_a_copy_ran_for_it(way):
    assert way("deep_copy_is_tested")[0].evaluations == ()


def test_a_copy_that_is_loaded_after_the_trained_network_ran_has_the_metric(way):
    run, _, facts = way("loaded_copy_is_called_in_parts")
    (evaluation,) = run.evaluations
    assert (evaluation.metrics, evaluation.step) == ({"accuracy": facts["accuracy"]}, 3)
    assert Path(evaluation.checkpoint).name == "first.ckpt"


def test_a_metric_of_outputs_that_were_gathered_while_training_is_left_out(way):
    run, _, facts = way("gathered_outputs")
    assert run.metrics == {"accuracy": facts["valid"]}
    assert len(run.evaluations) == 1


def test_a_printed_summary_of_an_earlier_result_is_no_metric_of_the_last_weights(way):
    run, _, _ = way("best_is_printed_again")
    assert [(it.step, it.metrics["f1"]) for it in run.evaluations if "f1" in it.metrics] == [
        (3, 0.75),
        (6, 0.5),
        (9, 0.5),
    ]


def test_a_metric_in_a_callback_of_model_is_of_its_step(way):
    run, _, facts = way("metric_in_a_callback")
    assert scores(run) == [(facts["scores"][0], 10, 3), (facts["scores"][1], 10, 6)]
    assert not any(each.other_weights for each in run.evaluations)


def test_a_metric_is_of_the_network_that_ran_for_its_updates(way):
    run, _, facts = way("twin_is_scored_too")
    assert run.metrics == {"mae": facts["scores"][0]}
    assert [each.metrics for each in run.evaluations if each.other_weights] == [{"mae": facts["scores"][1]}]


def test_scores_that_may_be_either_networks_are_left_out(way):
    assert way("twins_run_together")[0].evaluations == ()


def test_each_fold_gets_its_own_score_and_none_gets_the_ensembles(recorded):
    runs = read_runs(recorded.folder / "runs" / "folds_are_scored_last")
    first, second = recorded.facts["folds_are_scored_last"]["scores"]
    found = {run.training.learning_rate: [each.metrics for each in run.evaluations] for run in runs}
    assert found == {0.5: [{"mae": first}], 0.25: [{"mae": second}]}


def test_a_saved_copy_is_of_the_last_step_only_if_it_has_those_weights(way):
    assert saved(way("copies_are_saved")[1]) == [
        ("copy_of_best.ckpt", None, None),
        ("listed.ckpt", 2, 6),
        ("copy_of_last.ckpt", 2, 6),
    ]
    assert saved(way("twin_is_saved")[1]) == [("twin-1_3.ckpt", 1, 3), ("twin-2_3.ckpt", 2, 6)]


def test_an_earlier_trial_is_not_kept_in_memory(recorded):
    assert recorded.facts["memory_of_a_sweep"] == {"alive": [0, 0], "has_first_data": False}


def test_what_is_read_after_a_trainings_last_result_is_only_the_next_ones_input(recorded):
    runs = read_runs(recorded.folder / "runs" / "each_trial_reads_its_own_file")
    read = {run.training.learning_rate: {Path(each.path).name for each in run.inputs} for run in runs}
    assert read[0.5] & {"first.txt", "test.txt", "second.txt"} == {"first.txt", "test.txt"}
    assert "second.txt" in read[0.25]


def test_each_fold_has_its_own_baseline_and_its_metric_of_the_training_data_apart(recorded):
    runs = read_runs(recorded.folder / "runs" / "folds_with_baselines")
    found = {
        str(run.training.learning_rate): [it.metrics["accuracy"] for it in run.evaluations] for run in runs
    }
    assert found == recorded.facts["folds_with_baselines"]
    for run in runs:
        _, valid, train = found[str(run.training.learning_rate)]
        assert run.metrics == {"accuracy": valid, "train": {"accuracy": train}}


def test_each_training_of_a_sweep_is_a_run(recorded):
    folder, facts = recorded.folder / "runs" / "sweep", recorded.facts["sweep"]
    found = {run.training.learning_rate: run.training for run in read_runs(folder)}
    assert {rate: each.loss for rate, each in found.items()} == pytest.approx(
        dict(zip((0.5, 0.25, 0.125), facts["losses"]))
    )
    assert {each.steps for each in found.values()} == {6}


def test_the_users_recorder_keeps_its_one_record_and_is_filled_in(way, recorded):
    run, training, _ = way("own_recorder", "mine")
    assert (training.network, training.epoch, training.steps, run.earlier) == ("Net", 2, 6, ())
    assert (run.user["who"], run.metrics) == ("me", {"accuracy": 0.75})
    assert saved(training) == [("unlogged.ckpt", 2, 6)]
    assert not (recorded.folder / "runs" / "own_recorder").exists()


def test_a_recorder_that_logs_no_steps_gets_them(way):
    run, training, facts = way("own_description", "mine")
    assert (training.optimizer, training.planned_epochs, training.epoch, run.earlier) == ("SGD", 2, 2, ())
    assert read_curves(run.folder)["twice"][-1] == (6, pytest.approx(2 * facts["loss"]))


def test_the_users_callbacks_keep_their_one_record_and_are_filled_in(way, recorded):
    run, training, facts = way("own_callbacks", "mine")
    assert (training.steps, run.earlier, scores(run)) == (6, (), [(facts["accuracy"], 10, 6)])
    assert saved(training) == [("after_callbacks.ckpt", 2, 6)]
    assert not (recorded.folder / "runs" / "own_callbacks").exists()


def test_batches_from_memory_make_epochs_only_where_that_is_proven(way):
    assert [(each.epoch, each.steps) for each in (way("cycled")[1], way("cached_by_hand")[1])] == [
        (3, 10),
        (None, 9),
    ]


def test_joined_repeats_of_one_dataset_are_its_epochs_and_of_two_are_one_pass(way):
    training = way("joined_repeats")[1]
    assert (training.epoch, training.steps, training.dataset.size) == (3, 6, 16)
    assert [each.epoch for each in training.checkpoints] == [1, 2, 3]
    assert (way("oversampled")[1].epoch, way("oversampled")[1].steps) == (1, 5)


def test_a_column_of_dicts_has_its_rows(way):
    assert way("dict_column")[1].samples == 16


def test_only_a_proven_loss_scale_is_taken_out(way):
    _, training, facts = way("scale_is_cast")
    assert training.loss == pytest.approx(facts["loss"])
    assert way("weighted_by_1024")[1].loss is None


@pytest.mark.parametrize(("name", "steps"), [("built_beforehand", 1), ("two_threads", 3)])
def test_trainings_that_do_not_use_each_other_are_runs_of_their_own(recorded, name, steps):
    runs = read_runs(recorded.folder / "runs" / name)
    found = {run.training.learning_rate: (run.training.steps, run.status) for run in runs}
    assert found == {0.5: (steps, "completed"), 0.25: (steps, "completed")}


def test_a_skipped_update_is_no_step(way):
    training = way("skipped_updates")[1]
    assert (training.epoch, training.steps, training.steps_per_epoch, training.samples) == (2, 4, 2, 64)
    assert saved(training) == [("skipped.ckpt", 2, 4)]


def test_a_compiled_data_sink_has_its_steps_loss_and_data(way):
    _, training, facts = way("compiled_data_sink")
    assert (training.network, training.steps, training.dataset.size) == ("Net", 6, 22)
    assert training.loss == pytest.approx(facts["loss"])


def test_an_agents_optimizers_are_one_training(recorded):
    (run,) = read_runs(recorded.folder / "runs" / "agent")
    assert list(run.training.losses.values()) == pytest.approx(recorded.facts["agent"]["losses"][1::2])


def test_of_several_gradients_on_one_batch_none_gives_the_loss(way):
    assert (way("two_tasks")[1].steps, way("two_tasks")[1].loss) == (3, None)


def test_the_loss_is_that_of_the_last_batch_though_earlier_gradients_were_never_applied(way):
    _, training, facts = way("unapplied_gradients")
    assert (training.steps, training.loss) == (3, pytest.approx(facts["loss"]))
