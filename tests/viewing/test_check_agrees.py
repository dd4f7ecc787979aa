"""The verdicts of `check`, against what the real MindInsight does."""

import os
import random
import shutil

import pytest

from lineage.viewing import check_runs
from tests.support import mindinsight
from tests.viewing.folders import CASES, base_with, evaluation, training, write

pytestmark = pytest.mark.system


def names(train_ids):
    return sorted(train_id[2:] or "." for train_id in train_ids)


@pytest.fixture
def damaged(lineage_runs):
    """Each file dated as its run is, since MindInsight loads them in that order."""
    folder, manifest = lineage_runs(scenario="damaged")
    for run in manifest["runs"]:
        for path in (folder / run["run"]).iterdir():
            os.utime(path, (run["started"],) * 2)
    return folder, manifest


def test_mindinsight_loads_the_runs_that_each_case_expects(tmp_path):
    bases = [base_with(case, tmp_path / name) for name, case in CASES.items()]
    loaded = dict(zip(CASES, map(names, mindinsight.loaded_in_each(bases))))
    assert loaded == {name: case.shown.split() for name, case in CASES.items()}


def test_mindinsight_misreads_the_cases_that_say_so(tmp_path):
    cases = ("flipped bit", "torn evaluation", "later user values", "later pipeline", "two keys in an entry")
    answers = mindinsight.filter_each([base_with(CASES[name], tmp_path / name) for name in cases])
    flipped, torn, later, wiped, crowded = (
        mindinsight.by_run(answer)["./x"]["model_lineage"] for answer in answers
    )
    assert flipped["network"] == "Oet"
    assert (torn["metric"], later["user_defined"], wiped["network"]) == ({}, {}, None)
    assert len(crowded["user_defined"]) == 1


def test_it_agrees_on_the_scenarios_as_each_choke_is_removed(damaged, lineage_runs, tmp_path):
    folder, manifest = damaged
    bases = [lineage_runs(scenario="awkward")[0]]
    for number, run in enumerate(reversed(manifest["runs"])):
        bases.append(shutil.copytree(folder, tmp_path / str(number)))
        shutil.rmtree(folder / run["run"])
    loaded = list(map(names, mindinsight.loaded_in_each(bases)))
    assert [sorted(check_runs(base).shown) for base in bases] == loaded
    assert set(map(len, loaded)) >= {0, 1, 2, 3}


def test_it_agrees_on_which_folders_fill_the_limit(tmp_path):
    times = random.Random(0).sample(range(1, 5000), 1010)
    for number, time in enumerate(times):
        ending = "_MS" if number % 100 == 0 else "_lineage"  # These take a place, and get no row.
        write(tmp_path / f"run_{number}", training(), ending=ending, modified=time)
    (loaded,) = mindinsight.loaded_in_each([tmp_path])
    assert sorted(check_runs(tmp_path).shown) == names(loaded)
    assert 980 < len(loaded) < 999


def test_it_agrees_on_files_with_flipped_bits(tmp_path, request):
    originals = sorted((request.config.rootpath / "fixtures/summary-collector/mindspore-2.10.0").iterdir())
    dice, checks = random.Random(0), {}
    for number in range(400):
        content = bytearray(dice.choice(originals).read_bytes())
        content[dice.randrange(len(content))] ^= 1 << dice.randrange(8)
        base = write(tmp_path / str(number) / "run", content).parents[1]
        check = check_runs(base)
        # What becomes of these depends on MindInsight's Python, as their finding says.
        if not any("not UTF-8" in finding.cause for finding in check.findings):
            checks[base] = "raises" if "do not load" in check.findings[0].cause else len(check.shown)
    real = [answer.get("count", "raises") for answer in mindinsight.filter_each(checks)]
    assert list(checks.values()) == real
    assert set(real) == {0, 1, "raises"}


def test_a_real_server_shows_what_check_says_and_suffers_as_it_says(damaged):
    folder, manifest = damaged
    by_case = {run["case"]: run["run"] for run in manifest["runs"]}
    shutil.rmtree(folder / by_case["milliseconds-in-name"])
    check = check_runs(folder)
    with mindinsight.serve(folder) as server:
        assert names(server.rows()) == sorted(check.shown)
        assert by_case["infinite-loss"] in check.shown
        assert "loss" not in [target["name"] for target in server.importance()["targets"]]


def test_a_nan_metric_spoils_the_order_of_the_others(tmp_path):
    for number, metric in enumerate([b"0.1", b"NaN", b"0.9"], 1):
        write(tmp_path / str(number), evaluation(b'{"acc": %b}' % metric), modified=number)
    answer = mindinsight.filter_summary_lineage(
        tmp_path, {"sorted_name": "metric/acc", "sorted_type": "ascending"}
    )
    order = list(mindinsight.by_run(answer))
    assert order.index("./3") < order.index("./1")
    assert [(each.kind, each.run) for each in check_runs(tmp_path).findings] == [("chokes", "2")]
