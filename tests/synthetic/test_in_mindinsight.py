"""The real MindInsight agrees with the manifest."""

import json
import math
import re
import shutil

import pytest

from lineage import LineageWriter
from lineage.values import flatten
from tests.support.browser import (  # noqa: F401
    browser,
    open_data_graph,
    open_dataset_lineage,
    open_model_lineage,
    tab,
)
from tests.support.mindinsight import by_run, eventually, filter_each, filter_summary_lineage, serve
from tests.synthetic.generations import by_case, faking, manifest_in

pytestmark = pytest.mark.system

# The manifest's keys, as MindInsight calls them.
FIELDS = {
    **{key: key for key in ("network", "optimizer", "loss_function", "learning_rate", "loss", "epoch")},
    **{key: key for key in ("batch_size", "device_num", "model_size", "train_dataset_path")},
    "train_dataset_size": "train_dataset_count",
    "valid_dataset_size": "test_dataset_count",
}
NOT_FINITE = ("NaN", "Infinity", "-Infinity")


@pytest.fixture(scope="module", params=[("sweep", 999), ("awkward", None)], ids=lambda param: param[0])
def served(request, lineage_runs):
    scenario, count = request.param
    folder, manifest = lineage_runs(count, scenario=scenario)
    with serve(folder) as mindinsight:
        yield mindinsight, manifest


def about(value):
    """MindInsight holds some numbers as float32, and huge integers as doubles."""
    inexact = isinstance(value, float) or (isinstance(value, int) and abs(value) > 2**53)
    return pytest.approx(value, rel=1e-6) if inexact else value


def runs_in(manifest):
    return {f"./{entry['run']}": entry for entry in manifest["runs"]}


def value_of(entry, column):
    """A number or text from the manifest, under the name of MindInsight's column. None if there is none."""
    group, _, key = column.partition("/")
    value = (
        flatten(entry[{"metric": "metrics", "user_defined": "user"}[group]]).get(key) if key else entry[group]
    )
    return None if value in NOT_FINITE else value


def test_every_row_has_the_manifests_values(served):
    mindinsight, manifest = served
    rows = mindinsight.rows()
    assert rows.keys() == runs_in(manifest).keys()
    for name, entry in runs_in(manifest).items():
        shown = rows[name]["model_lineage"]
        for key, field in FIELDS.items():
            if value_of(entry, key) is None:
                assert shown[field] in (None, "", 0, "NaN"), (name, key)
            else:
                assert shown[field] == about(entry[key]), (name, key)
        assert shown["metric"] == {key: value_of(entry, f"metric/{key}") for key in entry["metrics"]}
        for key, value in flatten(entry["user"]).items():
            if isinstance(value, (bool, list, dict)):
                assert json.loads(shown["user_defined"][key]) == value
            else:
                assert shown["user_defined"].get(key) == about(value), (name, key)


@pytest.mark.parametrize(
    ("column", "condition", "holds"),
    [
        ("learning_rate", {"gt": 0.00105, "lt": 0.1005}, lambda value: 0.00105 < value < 0.1005),
        ("batch_size", {"in": [16, 128]}, lambda value: value in (16, 128)),
        ("network", {"in": ["LeNet5", "残差网络"]}, lambda value: value in ("LeNet5", "残差网络")),
        ("metric/Accuracy", {"ge": 0.7}, lambda value: value >= 0.7),
        ("user_defined/dropout", {"lt": 0.2}, lambda value: value < 0.2),
        ("user_defined/team", {"eq": "vision"}, lambda value: value == "vision"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_filter_finds_the_manifests_runs(served, column, condition, holds):
    mindinsight, manifest = served
    values = {name: value_of(entry, column) for name, entry in runs_in(manifest).items()}
    expected = {name for name, value in values.items() if value is not None and holds(value)}
    assert 0 < len(expected) < len(values)
    assert mindinsight.rows({column: condition}).keys() == expected


@pytest.mark.parametrize("order", ["ascending", "descending"])
@pytest.mark.parametrize("column", ["metric/Accuracy", "loss", "learning_rate", "user_defined/weight_decay"])
def test_a_sort_gives_the_manifests_order(served, column, order):
    mindinsight, manifest = served
    runs = runs_in(manifest)
    names = list(mindinsight.rows({"sorted_name": column, "sorted_type": order}))
    values = [value for name in names if (value := value_of(runs[name], column)) is not None]
    assert len(names) == len(runs)
    assert values == sorted(values, reverse=order == "descending")
    if (column, order) == ("metric/Accuracy", "descending"):
        assert names[0] == f"./{manifest['best']}"


def test_the_pages_render(served, tab):  # noqa: F811
    mindinsight, manifest = served
    runs = runs_in(manifest)
    models = open_model_lineage(tab.page, mindinsight.url)
    assert (models.total, len(models.rows)) == (len(runs), 10)
    assert {key for entry in runs.values() for key in entry["metrics"]} - {*models.headers} <= {"Perplexity"}
    for row in models.rows:
        assert row["Network"] == (runs[row["Summary Path"]]["network"] or "")
    data = open_dataset_lineage(tab.page, mindinsight.url)
    assert {"Map_Resize", "Map_RandomCrop", "Map_OneHot", "Shuffle", "Batch"} < {*data.headers}
    assert len(data.rows) == 10
    for row in data.rows:
        assert f"batch_size:{runs[row['Summary Path']]['batch_size']}," in row["Batch"]
    assert {"Resize", "Normalize"} & {*open_data_graph(tab.page, mindinsight.url, list(runs)[-1])}
    assert tab.problems == []
    assert tab.page.title() != "markup ran"


def test_curves_end_at_the_manifests_loss_and_a_live_run_keeps_advancing(tmp_path):
    def epoch():
        return mindinsight.rows()["./train_4"]["model_lineage"]["epoch"]

    with faking(tmp_path, "--runs", 4, "--curves", "--live", "--interval", 0.2) as process:
        process.stdout.readline()
        with serve(tmp_path) as mindinsight:
            finished = manifest_in(tmp_path)["runs"][0]
            end = finished["steps"], about(finished["loss"])
            eventually(lambda: mindinsight.curve("./train_1", "loss")[-1] == end)  # Points load gradually.
            first, points = epoch(), len(mindinsight.curve("./train_4", "loss"))
            eventually(lambda: epoch() > first and len(mindinsight.curve("./train_4", "loss")) > points)


def test_each_kind_of_damage_does_to_its_run_what_the_manifest_says(lineage_runs, tmp_path):
    folder, manifest = lineage_runs(scenario="damaged")
    cases = by_case(manifest)
    for case, entry in cases.items():
        shutil.copytree(folder / entry["run"], tmp_path / case / "run")
    answers = dict(zip(cases, filter_each([tmp_path / case for case in cases])))
    rows = {case: answer["object"][0] for case, answer in answers.items() if answer.get("object")}
    lost = re.compile("dropped|fail to load|no run loads")
    assert cases.keys() - rows.keys() == {
        case
        for case, entry in cases.items()
        if entry["damage"] and lost.search(entry["damage"]["in_mindinsight"])
    }
    assert rows["bit-flip"]["model_lineage"]["optimizer"] != cases["bit-flip"]["optimizer"]
    assert math.isnan(rows["nan-metric"]["model_lineage"]["metric"]["Accuracy"])
    assert float(rows["infinite-loss"]["model_lineage"]["loss"]) == math.inf
    assert "operations" not in str(rows["map-without-operations"]["dataset_graph"])


def test_no_override_writes_what_mindinsight_chokes_on(tmp_path):
    overrides = [
        {"train": {"user_defined_info": {}}, "eval": {"user_defined_info": {"a": {}, "b": {"c": {}}}}},
        {"train": {"user_defined_info": {"a": None}}, "eval": {"metrics": None}},
        {"train": {"loss": math.inf, "epoch": 2**40}, "eval": {"metrics": '{"Accuracy": NaN}'}},
        {"train": {"loss": 1e300, "dataset_graph": {"op_type": "MapDataset", "operations": []}}},
    ]
    params = {f"train_{10**14 + index}": each for index, each in enumerate(overrides)}
    LineageWriter(tmp_path, seed=1).create_summaries(start_id=10**14, train_job_num=4, params=params)
    rows = by_run(filter_summary_lineage(tmp_path))
    assert rows.keys() == {f"./{name}" for name in params}
    json.dumps(rows, allow_nan=False)
    assert rows[f"./train_{10**14 + 3}"]["dataset_graph"]["op_type"] != "MapDataset"
