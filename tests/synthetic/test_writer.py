import argparse
import math
from pathlib import Path

import pytest

from lineage import LineageError, LineageSummary, LineageWriter, Metadata, read_run
from lineage.synthetic import generate, generate_graph, get_eval_args, get_train_args
from tests.synthetic.generations import contents, whole_runs


def containers(value):
    if isinstance(value, (dict, list)):
        yield id(value)
        for member in value.values() if isinstance(value, dict) else value:
            yield from containers(member)


def test_the_fixed_run_has_the_documented_values(tmp_path):
    LineageWriter(tmp_path).create_summaries(random_mode=False)
    run = read_run(tmp_path / "train_1")
    training = run.training
    assert (training.network, training.optimizer) == ("LeNet5", "Momentum")
    assert training.loss_function == "SoftmaxCrossEntropyWithLogits"
    assert (training.loss, training.learning_rate, training.epoch) == (0.01, 0.01, 500)
    assert (training.device_num, training.batch_size, training.dataset.size) == (1, 32, 301234)
    assert training.model_size == 104_857_600
    assert (run.metrics, run.evaluation.dataset.size) == ({"acc": 0.88}, 5000)
    assert run.user == {"Version_train": "v1", "Version_eval": "v1"}
    assert run.synthetic


def test_the_default_dicts_work_with_the_event_level_writer(tmp_path):
    summary = LineageSummary(tmp_path)
    summary.record_train_lineage(get_train_args())
    summary.record_dataset_graph(generate_graph("Cifar10Dataset", 8, 50, 0.5, 7, 0.25))
    summary.record_evaluation_lineage(get_eval_args())
    run = read_run(tmp_path)
    source, images, labels, shuffle, batch = run.training.dataset.pipeline.walk()
    assert (source.name, source.sampler.name) == ("Cifar10Dataset", "RandomSampler")
    assert source.sampler.params["num_samples"] == 7
    assert [each.name for each in images.operations] == ["RandomCrop", "Rescale", "Normalize"]
    assert images.operations[1].params["rescale"] == 0.5
    assert set(images.operations[2].params["weights"]) == {0.25}
    assert (images.params["input_columns"], labels.params["input_columns"]) == (["image"], ["label"])
    assert [each.name for each in labels.operations] == ["OneHot"]
    assert (shuffle.params["buffer_size"], batch.params["batch_size"]) == (50, 8)
    assert run.metrics == {"acc": 0.88}


@pytest.mark.parametrize("make", [generate_graph, get_train_args, get_eval_args])
def test_no_two_results_share_a_nested_object(make):
    results = [make(), make()]
    found = list(containers(results))
    assert len(found) == len(set(found))


def test_the_writer_makes_the_same_runs_as_the_command(tmp_path):
    LineageWriter(tmp_path / "a", seed=4).create_summaries("job", 8, 3)
    generate(tmp_path / "b", 3, seed=4, prefix="job", start_id=8)
    assert whole_runs(tmp_path / "a") == {"job8", "job9", "job10"}
    assert contents(tmp_path / "a") == contents(tmp_path / "b", "*/*")
    assert list(read_run(tmp_path / "a/job8").metrics) == ["Accuracy"]


@pytest.mark.parametrize("random_mode", [True, False])
def test_summary_type_chooses_the_halves(tmp_path, random_mode):
    LineageWriter(tmp_path, ["train"]).create_summaries(random_mode=random_mode)
    LineageWriter(tmp_path, ["eval"]).create_summaries(start_id=2, random_mode=random_mode)
    trained, evaluated = read_run(tmp_path / "train_1"), read_run(tmp_path / "train_2")
    assert trained.training
    assert not trained.evaluations
    assert evaluated.metrics
    assert not evaluated.training


@pytest.mark.parametrize("random_mode", [True, False])
@pytest.mark.parametrize("name", ["./train_2", "train_2"])
def test_overrides_win_in_their_own_run(tmp_path, name, random_mode):
    train = {
        Metadata.loss: 0.3,
        Metadata.optimizer: None,
        "user_defined_info": argparse.Namespace(out=Path("/a"), api_key="abcdef123456"),
        "dataset_graph": generate_graph(batch_size=3),
    }
    evaluation = {Metadata.metrics: '{"f1": 0.5}', "user_defined_info": {"split": "test"}}
    params = {name: {"train": train, "eval": evaluation}}
    LineageWriter(tmp_path, seed=1).create_summaries(train_job_num=2, random_mode=random_mode, params=params)
    run = read_run(tmp_path / "train_2")
    assert (run.training.loss, run.training.optimizer, run.metrics) == (0.3, None, {"f1": 0.5})
    assert run.user == {"out": Path("/a"), "api_key": "***", "split": "test"}
    assert run.training.dataset.pipeline.params["batch_size"] == 3
    assert read_run(tmp_path / "train_1").training.loss != 0.3


def test_user_values_for_one_mode_leave_the_defaults_of_the_other(tmp_path):
    params = {"train_1": {"train": {"user_defined_info": {}}}}
    LineageWriter(tmp_path).create_summaries(random_mode=False, params=params)
    assert read_run(tmp_path / "train_1").user == {"Version_eval": "v1"}


@pytest.mark.parametrize("modes", [("train", "eval"), ("eval", "train")])
@pytest.mark.parametrize("random_mode", [True, False])
def test_two_modes_for_one_id_make_one_run_and_a_repeat_changes_nothing(tmp_path, modes, random_mode):
    given = {
        "train": {Metadata.loss: math.inf},
        "eval": {Metadata.metrics: {"acc": 1}, "user_defined_info": {"dropout": "mine"}},
    }
    for mode in modes:
        LineageWriter(tmp_path).create_summary_for_one_train("./best", mode, random_mode, given[mode])
    run = read_run(tmp_path / "best")
    assert (run.training.loss, run.metrics, run.earlier) == (math.inf, {"acc": 1}, ())
    assert run.user["dropout"] == "mine"
    before = contents(tmp_path)
    for mode in modes:
        with pytest.raises(LineageError, match=f"already has mode '{mode}'"):
            LineageWriter(tmp_path).create_summary_for_one_train("best", mode)
    assert contents(tmp_path) == before


def test_a_later_evaluation_follows_from_the_training_that_is_there(tmp_path):
    for name, loss in (("good", 0.05), ("bad", 2.2)):
        LineageWriter(tmp_path, seed=1).create_summary_for_one_train(name, user_defined_params={"loss": loss})
        LineageWriter(tmp_path, seed=2).create_summary_for_one_train(name, "eval")
    good, bad = read_run(tmp_path / "good"), read_run(tmp_path / "bad")
    assert good.metrics["Accuracy"] > 0.9 > 0.2 > bad.metrics["Accuracy"]
    assert good.evaluation.weights == good.training.final_weights


def test_a_real_run_never_gets_a_fake_evaluation(tmp_path):
    LineageSummary(tmp_path / "real").record_train_lineage({Metadata.loss: 0.5})
    before = contents(tmp_path)
    with pytest.raises(LineageError, match="not half of a fake run"):
        LineageWriter(tmp_path).create_summary_for_one_train("real", "eval")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("../out",), "cannot name a run"),
        (("",), "cannot name a run"),
        (("x" * 300,), "shorten it"),
        (("a", "test"), "choose from train, eval"),
        (("a", "train", True, {"lose": 1}), "did you mean loss"),
        (("a", "train", True, {"metrics": {}}), "belongs to the other mode"),
        (("a", "train", True, {"epoch": "ten"}), "epoch must be a whole number"),
        (("a", "train", True, {"user_defined_info": [1]}), "user_defined_info must be a dict"),
        (("a", "train", True, {"dataset_graph": {"children": []}}), "has no op_type"),
        (("a", "eval", True, {"metrics": "{'acc': 1}"}), "metrics is not JSON"),
    ],
)
def test_a_bad_argument_is_explained_and_writes_nothing(tmp_path, arguments, message):
    with pytest.raises(LineageError, match=message):
        LineageWriter(tmp_path).create_summary_for_one_train(*arguments)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("summary_type", [[], ["training"], 3])
def test_a_bad_summary_type_is_refused_at_once(tmp_path, summary_type):
    with pytest.raises(LineageError, match="summary_type"):
        LineageWriter(tmp_path, summary_type)
