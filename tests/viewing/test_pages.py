"""MindInsight's pages in Chromium, on one real training and 20 fake runs.

Each test leaves a screenshot in its temporary folder; `--basetemp DIR` says where.
"""

import json
import re

import pytest

from lineage import read_runs
from lineage.synthetic import generate
from lineage.viewing import view_runs
from tests.support import mindinsight
from tests.support.browser import (  # noqa: F401
    browser,
    open_data_graph,
    open_dataset_lineage,
    open_model_lineage,
    tab,
)
from tests.support.programs import run_lineage

pytestmark = [pytest.mark.system, pytest.mark.mindspore]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The folder, the fake runs by their ids, the trained run's id, and what its training printed."""
    folder = tmp_path_factory.mktemp("runs")
    done = run_lineage("train", "--train_url", folder, "--batch_size", 128, "--lr", 0.02, cwd=folder.parent)
    assert done.returncode == 0, done.stderr
    (trained,) = (path.name for path in folder.iterdir() if path.is_dir())
    manifest = json.loads(generate(folder, 20, seed=0).read_bytes())
    return folder, {f"./{run['run']}": run for run in manifest["runs"]}, f"./{trained}", done.stdout


@pytest.fixture(scope="module", params=["the files as written", "the copy that view makes"])
def url(request, runs):
    if "copy" in request.param:
        serving = view_runs(runs[0], mindinsight=mindinsight.python())
    else:
        serving = mindinsight.serve(runs[0])
    with serving as server:
        yield server.url


@pytest.fixture
def page(tab, tmp_path):  # noqa: F811
    yield tab.page
    tab.page.screenshot(path=tmp_path / "page.png")
    assert tab.problems == []


def by_path(table):
    return {row["Summary Path"]: row for row in table.rows}


def test_model_lineage_has_every_run_with_its_values(page, url, runs):
    _, fakes, trained, printed = runs
    table = open_model_lineage(page, url, page_size=50)
    rows = by_path(table)
    assert table.total == 21
    assert set(rows) == {trained, *fakes}
    for name, run in fakes.items():
        assert (rows[name]["Network"], rows[name]["Optimizer"]) == (run["network"], run["optimizer"])
        assert float(rows[name]["Accuracy"]) == pytest.approx(run["metrics"]["Accuracy"], abs=1e-4)
    row = rows[trained]
    assert (row["Network"], row["Optimizer"], row["batch_size"]) == ("LeNet5", "Momentum", "128")
    assert float(row["Learning Rate"]) == 0.02
    numbers = dict(re.findall(r"(?i)(loss|accuracy) ([\d.]+)", printed))
    assert len(numbers) == 2
    shown = {column.lower(): text for column, text in row.items() if text}
    for word, number in numbers.items():
        assert float(shown[word.lower()]) == pytest.approx(float(number), abs=1e-4)


def test_trained_and_fake_runs_share_one_accuracy_column(runs):
    assert {name for run in read_runs(runs[0]) for name in run.metrics} == {"Accuracy"}


def test_dataset_lineage_has_a_column_for_each_operation(page, url, runs):
    _, fakes, trained, _ = runs
    table = open_dataset_lineage(page, url, page_size=50)
    rows = by_path(table)
    assert set(rows) == {trained, *fakes}
    assert {"Map_Resize", "Map_Rescale", "Map_Normalize", "Map_OneHot", "Shuffle"} <= set(table.headers)
    assert "Map" not in table.headers
    assert json.loads(rows[trained]["Map_Resize"])["size"] == [32, 32]
    for name, size in [(trained, 128), *((name, run["batch_size"]) for name, run in fakes.items())]:
        assert re.search(rf"\b{size}\b", rows[name]["Batch"])


def test_the_data_graph_draws_the_trained_pipeline(page, url, runs):
    labels = open_data_graph(page, url, runs[2])
    assert {"GeneratorDataset", "Resize", "Rescale", "BatchDataset"} <= set(labels)


def test_the_data_graph_draws_a_fake_pipeline(page, url, runs):
    labels = open_data_graph(page, url, "./train_1")
    assert {"Rescale", "OneHot", "ShuffleDataset", "BatchDataset"} <= set(labels)
