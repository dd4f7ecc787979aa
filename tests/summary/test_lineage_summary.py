import math

import pytest

from lineage import LineageError, LineageSummary, Metadata, read_run
from lineage.run import Operation
from tests.support import mindinsight

GRAPH = {
    "op_type": "MapDataset",
    "input_columns": ["image"],
    "operations": [{"tensor_op_name": "Rescale", "shift": 0}],
    "children": [{"op_type": "MnistDataset", "children": [], "sampler": {"sampler_name": "RandomSampler"}}],
}


def test_what_is_recorded_is_read_back(tmp_path):
    summary = LineageSummary(tmp_path / "new")
    summary.record_dataset_graph(GRAPH)
    summary.record_train_lineage(
        {Metadata.train_network: "Net", Metadata.learning_rate: 0.1, "other": object()}
    )
    summary.record_train_lineage({Metadata.step_num: 7, Metadata.model_path: '{"ckpt": "/a.ckpt"}'})
    summary.record_evaluation_lineage({Metadata.metrics: '{"acc": 0.5}', Metadata.valid_dataset_size: 3})
    summary.record_user_defined_info({"a": {"b": None}, "password": "hunter22"})
    run = read_run(tmp_path / "new")
    training = run.training
    assert (training.network, training.learning_rate, training.steps, training.model_path) == (
        "Net",
        0.1,
        7,
        "/a.ckpt",
    )
    assert (training.epoch, run.metrics, run.evaluation.dataset.size) == (None, {"acc": 0.5}, 3)
    assert run.user == {"a": {"b": None}, "password": "***"}
    assert training.dataset.pipeline.operations == (Operation("Rescale", {"shift": 0}),)
    assert training.dataset.pipeline.children[0].sampler.name == "RandomSampler"


def write_pair(folder, order):
    training, evaluation = LineageSummary(folder), LineageSummary(folder)
    steps = [
        lambda: training.record_train_lineage({Metadata.train_network: "Net"}),
        lambda: evaluation.record_dataset_graph({"op_type": "Cifar10Dataset"}),
        lambda: evaluation.record_evaluation_lineage({Metadata.metrics: {"acc": 0.5}}),
        lambda: training.record_dataset_graph(GRAPH),
    ]
    for step in order:
        steps[step]()


ORDERS = [(0, 3, 2), (2, 0, 3), (0, 3, 1, 2), (1, 2, 3, 0), (3, 1, 0, 2)]


@pytest.mark.parametrize("order", ORDERS)
def test_a_train_and_an_eval_summary_of_the_same_second_make_one_run(tmp_path, order):
    write_pair(tmp_path, order)
    run = read_run(tmp_path)
    assert (run.training.network, run.training.dataset.pipeline.name) == ("Net", "MapDataset")
    assert (run.metrics, run.earlier) == ({"acc": 0.5}, ())


def test_override_starts_a_new_run_and_keeps_the_old(tmp_path):
    LineageSummary(tmp_path).record_train_lineage({Metadata.epoch: 3})
    LineageSummary(tmp_path, override=True).record_evaluation_lineage({Metadata.metrics: {"acc": 1}})
    run = read_run(tmp_path)
    assert (run.training.epoch, run.metrics, [each.training.epoch for each in run.earlier]) == (
        None,
        {"acc": 1},
        [3],
    )


@pytest.mark.parametrize(
    ("method", "argument", "complaint"),
    [
        ("record_train_lineage", {Metadata.epoch: "three"}, "epoch must be a whole number"),
        ("record_train_lineage", None, "args must be a dict"),
        ("record_evaluation_lineage", {Metadata.metrics: "{acc"}, "metrics is not JSON"),
        ("record_evaluation_lineage", {Metadata.metrics: "[1]"}, "metrics must be a dict"),
        ("record_dataset_graph", {"children": []}, "has no op_type"),
        ("record_user_defined_info", "text", "must be a dict"),
    ],
)
def test_bad_input_is_named_and_costs_nothing_that_was_recorded(tmp_path, method, argument, complaint):
    summary = LineageSummary(tmp_path)
    summary.record_train_lineage({Metadata.epoch: 1})
    with pytest.raises(LineageError, match=complaint):
        getattr(summary, method)(argument)
    summary.record_user_defined_info({"a": 1})
    assert (read_run(tmp_path).training.epoch, read_run(tmp_path).user) == (1, {"a": 1})


@pytest.mark.system
def test_mindinsight_loads_pairs_and_the_input_that_would_break_it(tmp_path):
    for index, order in enumerate(ORDERS):
        write_pair(tmp_path / f"pair{index}", order)
    for index, user in enumerate([{}, {"a": {}}, {"a": None}, {"a": [{}], "b": 2**40}]):
        summary = LineageSummary(tmp_path / f"odd{index}")
        summary.record_train_lineage({Metadata.train_network: "Net", Metadata.loss: math.inf})
        summary.record_evaluation_lineage({Metadata.metrics: '{"acc": 0.5, "f1": NaN}'})
        summary.record_dataset_graph({"op_type": "MapDataset", "operations": []})
        summary.record_user_defined_info(user)
    rows = mindinsight.by_run(mindinsight.filter_summary_lineage(tmp_path)).values()
    shown = [(row["model_lineage"]["network"], row["model_lineage"]["metric"]["acc"]) for row in rows]
    assert shown == [("Net", 0.5)] * 9


def test_the_arguments_have_mindinsights_names(tmp_path):
    summary = LineageSummary(lineage_log_dir=tmp_path)
    summary.record_train_lineage(run_context_args={"learning_rate": 0.1})
    summary.record_evaluation_lineage(run_context_args={"metrics": {"accuracy": 0.5}})
    summary.record_dataset_graph(dataset_graph={"op_type": "MnistDataset"})
    summary.record_user_defined_info(user_dict={"note": "old"})
    run = read_run(tmp_path)
    assert (run.training.learning_rate, run.metrics, run.user) == (0.1, {"accuracy": 0.5}, {"note": "old"})
    assert summary.lineage_log_path == str(tmp_path / run.files[0])
