"""The copy that `view` serves, without a server."""

import os
import shutil

import pytest

from lineage import read_run
from lineage.run import Run, Training
from lineage.summary.curves import encode_point
from lineage.summary.names import curves_name
from lineage.summary.run_file import RunFile
from lineage.viewing import check_runs
from lineage.viewing.view import CopiedSelection
from tests.viewing.folders import CASES, base_with, contents, lineage, training, write


@pytest.fixture
def show(tmp_path_factory):
    def start(base, where=None, sort=(), limit=None):
        selection = CopiedSelection(tmp_path_factory.mktemp("copy"), base, where, list(sort), limit)
        selection.refresh()
        return selection

    return start


def listed(selection):
    """Latest first, as MindInsight lists them."""
    files = sorted(selection.copies.folder.glob("*/*_lineage"), key=lambda path: -path.stat().st_mtime_ns)
    return [path.parent.name for path in files]


def test_no_fault_of_the_originals_is_left_in_the_copy(tmp_path, show):
    for name, case in CASES.items():
        base_with(case, tmp_path / "runs" / name)
    before = contents(tmp_path)
    copy = check_runs(show(tmp_path / "runs").copies.folder)
    assert copy.findings == ()
    assert len(copy.shown) == check_runs(tmp_path / "runs").total >= 3 * len(CASES)
    assert contents(tmp_path) == before


def test_nested_runs_get_flat_names_and_never_take_one_in_use(tmp_path, show):
    long = "长" * 80
    for number, name in enumerate(["a/b", "a__b", f"{long}/{long}/1", os.fsdecode(b"caf\xe9")]):
        write(tmp_path / name, training(loss=number))
    losses = {path.name: read_run(path).training.loss for path in show(tmp_path).copies.folder.iterdir()}
    assert losses == {"a__b~2": 0, "a__b": 1, f"{'长' * 79}__1": 2, "caf?": 3}


def test_one_run_can_be_viewed_by_its_own_folder(tmp_path, show):
    write(tmp_path / "only", training())
    assert listed(show(tmp_path / "only")) == ["only"]


def test_a_selection_is_listed_in_its_order(lineage_runs, show):
    folder, manifest = lineage_runs(30)
    chosen = [run for run in manifest["runs"] if run["batch_size"] >= 32]
    chosen.sort(key=lambda run: -run["metrics"]["Accuracy"])
    selection = show(folder, "batch_size >= 32", ["-metrics.Accuracy"], 5)
    assert listed(selection) == [run["run"] for run in chosen[:5]]


@pytest.mark.slow
def test_past_the_limit_the_newest_are_shown_and_it_is_said_once(tmp_path, show, caplog):
    for number in range(1, 1003):
        RunFile(tmp_path / str(number)).write(Run(updated=number, training=Training(epoch=number)))
    selection = show(tmp_path)
    assert listed(selection) == [str(number) for number in range(1002, 3, -1)]
    RunFile(tmp_path / "later").write(Run(updated=2000, training=Training()))
    selection.refresh()
    assert listed(selection) == ["later", *(str(number) for number in range(1002, 4, -1))]
    (message,) = caplog.messages
    assert "showing the newest 999 of 1002 runs" in message


def test_a_refresh_follows_new_changed_and_removed_runs(tmp_path, show):
    for name in ("same", "changed", "removed"):
        write(tmp_path / name, training(loss=1))
    selection = show(tmp_path)
    before = {path.parent.name: path.stat() for path in selection.copies.folder.glob("*/*")}
    for name in ("changed", "added"):
        write(tmp_path / name, training(loss=2))
    shutil.rmtree(tmp_path / "removed")
    selection.refresh()
    after = {path.parent.name: path.stat() for path in selection.copies.folder.glob("*/*")}
    assert set(after) == {"same", "changed", "added"}
    assert after["same"].st_ino == before["same"].st_ino
    assert after["changed"].st_size != before["changed"].st_size  # All that MindInsight looks at.
    assert read_run(selection.copies.folder / "changed").training.loss == 2


def test_trouble_during_a_refresh_is_said_once_and_keeps_the_view(tmp_path, show, caplog):
    write(tmp_path / "runs" / "torn", (training() * 2)[:-1])
    selection = show(tmp_path / "runs")
    selection.refresh_or_warn()
    shutil.rmtree(tmp_path / "runs")
    selection.refresh_or_warn()
    selection.refresh_or_warn()
    damage, trouble = caplog.messages
    assert "cut off" in damage
    assert "not up to date" in trouble
    assert listed(selection) == ["torn"]


def test_only_the_latest_trainings_curves_are_linked(tmp_path, show):
    for started, run_id in enumerate(["first", "second"], 1):
        RunFile(tmp_path / "run").write(Run(id=run_id, started=started, training=Training()))
        (tmp_path / "run" / curves_name(started, run_id, None)).write_bytes(encode_point(1, 1, {"loss": 1}))
    links = [path.resolve() for path in show(tmp_path).copies.folder.glob("run/*") if path.is_symlink()]
    assert links == [tmp_path / "run" / curves_name(2, "second", None)]


def test_tags_and_a_note_become_user_values_and_never_replace_one(tmp_path, show):
    RunFile(tmp_path / "a").write(Run(id="a", started=1, training=Training(), user={"note": "recorded"}))
    for command in (("tag", "paper", "v2"), ("note", "added later")):
        assert lineage(command[0], tmp_path / "a", *command[1:]).exit_code == 0
    assert read_run(show(tmp_path).copies.folder / "a").user == {"tags": "paper, v2", "note": "recorded"}
