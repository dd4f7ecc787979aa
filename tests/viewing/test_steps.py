"""Steps get no row in MindInsight, are no finding of `check`, and hide no training."""

import pytest

from lineage.run import Evaluation, Run, Status
from lineage.summary.run_file import RunFile
from lineage.synthetic import generate
from lineage.viewing import check_runs, view_runs
from lineage.viewing.view import CopiedSelection
from tests.query.making import file_of, lineage, write
from tests.support import mindinsight

TRAININGS = ["reused", "train_4", "train_8"]


@pytest.fixture
def folder(tmp_path):
    base = tmp_path / "runs"
    generate(base, scenario="pipeline", seed=0)
    write(base / "reused", metrics={"accuracy": 0.5})
    for name in ("reused", "block", "nested/block"):
        scores = (Evaluation({"accuracy": 0.9}),)
        step = Run(
            "b2", Status.COMPLETED, 1.8e9, 1.8e9, evaluations=scores, user={"share": 0.2}, is_step=True
        )
        RunFile(base / name).write(step)
    return base


def test_check_passes_steps_and_still_finds_their_damage(folder):
    check = check_runs(folder)
    assert (check.findings, list(check.shown), check.total, check.steps) == ((), TRAININGS, 3, 10)
    assert "no row for them: 10 here" in lineage("check", folder).stdout
    torn = file_of(folder / "train_2")
    torn.write_bytes(torn.read_bytes()[:-3])
    assert [(each.kind, each.run) for each in check_runs(folder).findings] == [("damaged", "train_2")]


def test_steps_take_no_place_within_the_limit_of_a_view(folder, tmp_path_factory):
    selection = CopiedSelection(tmp_path_factory.mktemp("copy"), folder, None, [], 2)
    selection.refresh()
    assert sorted(each.name for each in selection.copies.folder.iterdir()) == TRAININGS[:2]


@pytest.mark.system
def test_mindinsight_shows_every_training_and_no_step(folder):
    with view_runs(folder, mindinsight=mindinsight.python()) as view:
        viewed = mindinsight.MindInsight(view.url).rows()
    for rows in (viewed, mindinsight.by_run(mindinsight.filter_summary_lineage(folder))):
        assert sorted(rows) == [f"./{name}" for name in TRAININGS]
        assert rows["./reused"]["model_lineage"]["metric"] == {"accuracy": 0.5}
