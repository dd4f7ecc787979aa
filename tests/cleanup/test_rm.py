import errno
import itertools
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from lineage import LineageError, Recorder, read_run, read_runs
from lineage.cleanup import remove_runs, undo_removal
from lineage.query import tag_run
from lineage.run import Status
from tests.cleanup.worlds import files_in, killed_at, recorded, series
from tests.reproducing.projects import lineage

OTHERS_CURVES = "events.out.events.summary.1700000000.0.host_MS"


def names():
    return [run.name for run in read_runs("runs")]


def train(folder, loss=1.0):
    with Recorder(folder) as run:
        run.log_step(loss)
        run.log_epoch()


def test_the_record_goes_and_comes_back_whole_and_the_users_files_stay():
    for name in "abc":
        train(f"runs/{name}")
    tag_run("runs/a", "paper")
    for name in ("net.ckpt", OTHERS_CURVES):
        Path("runs/a", name).write_text("mine")
    before = files_in()
    assert "net.ckpt" in lineage("rm", "a", "runs/b")
    assert (names(), sorted(os.listdir("runs/a"))) == (["c"], [OTHERS_CURVES, "net.ckpt"])
    assert not Path("runs/b").exists()
    assert json.loads(lineage("rm", "c", "--format", "json"))[0]["folder"] == os.path.abspath("runs/c")
    assert lineage("rm", "--undo", "b") == "Brought back runs/b\n"
    lineage("rm", "--undo")
    assert names() == ["b", "c"]
    lineage("rm", "--undo")
    assert files_in() == before
    assert "is empty" in lineage("rm", "--undo", code=1)
    assert "not in the trash" in lineage("rm", "--undo", "a", code=1)


def test_a_live_run_is_refused_even_by_force_and_then_nothing_is_removed():
    recorded("runs/a")
    recorded("runs/live", live=True)
    recorded("runs/silent", status=Status.RUNNING, updated=time.time() - 86400)
    assert "live is running" in lineage("rm", "a", "live", "--force", code=1)
    assert "may still be running" in lineage("rm", "a", "silent", code=1)
    assert names() == ["a", "live", "silent"]
    lineage("rm", "silent", "--force")
    assert names() == ["a", "live"]


def test_a_run_with_descendants_goes_only_with_them_or_by_force():
    recorded("runs/sweep/a", checkpoints := series("out"))
    recorded("runs/b", parent=checkpoints[0])
    assert "has descendants (b)" in lineage("rm", "runs/sweep/a", code=1)
    remove_runs(["runs/sweep/a", "runs/b"])
    undo_removal()
    remove_runs("runs/sweep/a", force=True)
    assert names() == ["b"]


def test_of_several_runs_in_a_folder_only_the_named_one_goes():
    for loss in (1.0, 2.0, 3.0):
        train("runs/a", loss)
    first, before = read_run("runs/a").earlier[0], files_in()
    assert "holds another run" in lineage("rm", f"runs/a@{first.id}", "runs/a")
    run = read_run("runs/a")
    assert (run.training.loss, run.earlier) == (2.0, ())
    assert all(run.id in name for name in os.listdir("runs/a"))
    undo_removal()
    assert files_in() == before


def test_undo_replaces_nothing_and_works_after_the_folder_of_runs_has_moved():
    train("runs/a")
    (moved,) = remove_runs("runs/a")
    shutil.move("runs", "old")
    Path("old/a").mkdir()
    Path("old/a", moved.files[-1]).write_text("another")
    with pytest.raises(LineageError, match="is in the way"):
        undo_removal(["old/a"])
    assert os.listdir("old/a") == [moved.files[-1]]
    shutil.rmtree("old/a")
    undo_removal(base="old")
    assert read_run("old/a").training.loss == 1.0


@pytest.mark.parametrize("can_rename", [True, False])
def test_a_kill_at_any_moment_of_rm_or_of_its_undoing_loses_nothing(monkeypatch, can_rename):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    train("runs/a")
    train("runs/b")
    before = files_in()
    if not can_rename:
        monkeypatch.setattr(os, "replace", refuse)
    for moment in itertools.count():
        was_killed = killed_at(moment, lambda: (remove_runs("runs/a"), undo_removal()))
        assert set(before.values()) <= set(files_in().values())
        if "a" in names():
            remove_runs("runs/a")
        undo_removal(["runs/a"])
        assert {path: content for path, content in files_in().items() if "trash" not in path} == before
        if not was_killed:
            break
    assert moment >= 8


def test_a_file_of_the_users_that_is_named_like_ours_stays():
    train("runs/a")
    mine = ["lineage-code-mine.zip", "lineage-console-old.txt", "lineage-removed-list.json"]
    for name in mine:
        Path("runs/a", name).write_text("mine")
    remove_runs(["runs/a"])
    assert sorted(os.listdir("runs/a")) == mine
