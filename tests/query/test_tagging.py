import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lineage import LineageError, Recorder, read_run
from lineage.query import note_run, select_runs, tag_run
from tests.query.making import COLLECTOR, as_json, lineage, write


def test_tags_and_notes_are_columns_and_travel_with_a_copy(tmp_path):
    run = write(tmp_path / "runs/a")
    write(tmp_path / "runs/b")
    assert select_runs(run.parent).column("tags") == [[], []]
    assert lineage("tag", run, "paper", "最好", "draft").stdout == "draft\npaper\n最好\n"
    assert as_json("tag", run, "--remove", "draft")["tags"] == ["paper", "最好"]
    lineage("note", run, "first")
    assert lineage("note", run, "Table 2\n\x1b[2J").stdout == "Table 2\n\\x1b[2J\n"
    shutil.copytree(run.parent, tmp_path / "copy")
    for base in (run.parent, tmp_path / "copy"):
        found = select_runs(base, where="list_contains(tags, 'paper')").rows("tags,note")
        assert found == [{"run": "a", "tags": ["paper", "最好"], "note": "Table 2\n\x1b[2J"}]
    assert as_json("note", run, "--remove")["note"] is read_run(run).note is None


def test_each_training_in_a_folder_has_its_own(tmp_path):
    tag_run(write(tmp_path, id="first"), "old")
    write(tmp_path, id="second", started=1.8e9)
    note_run(f"{tmp_path}@fir", "kept")
    run = read_run(tmp_path)
    assert (run.tags, run.note, run.earlier[0].tags, run.earlier[0].note) == ((), None, ("old",), "kept")
    assert tag_run(run.earlier[0], "again").tags == ("again", "old")


def test_a_summary_collectors_run_can_be_tagged(tmp_path):
    tag_run(shutil.copytree(COLLECTOR / "mindspore-2.7.0", tmp_path / "a"), "theirs")
    assert read_run(tmp_path / "a").tags == ("theirs",)


def test_none_is_lost_beside_a_live_recorder_and_each_other(tmp_path):
    tags = [f"tag{n}" for n in range(8)]
    with Recorder(tmp_path) as recorder, ThreadPoolExecutor(8) as pool:
        recorder.log_step(1.0)
        recorder.log_epoch()
        while not list(tmp_path.glob("*_lineage")):
            time.sleep(0.01)
        list(pool.map(lambda tag: tag_run(tmp_path, tag), tags))
        recorder.log_step(0.5)
    run = read_run(tmp_path)
    assert (list(run.tags), run.training.loss, run.warnings) == (tags, 0.5, ())


def test_a_later_change_wins_on_a_host_whose_clock_is_behind(tmp_path, monkeypatch):
    note_run(write(tmp_path), "first")
    monkeypatch.setattr(time, "time_ns", lambda: 1)
    note_run(tmp_path, "second")
    assert read_run(tmp_path).note == "second"


def test_a_damaged_change_is_named_and_hides_no_other(tmp_path):
    tag_run(write(tmp_path), "lost")
    (file,) = tmp_path.glob("annotation-*")
    file.write_bytes(b'{"training": ["\xff')
    tag_run(tmp_path, "kept")
    run = read_run(tmp_path)
    assert run.tags == ("kept",)
    assert [each.partition(":")[0] for each in run.warnings] == [str(file)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"add": " "}, "is no tag"),
        ({"add": "a\nb"}, "on one line"),
        ({"add": "x" * 101}, "100 characters"),
        ({"add": [7]}, "must be text"),
        ({"add": "\udcff"}, "no text"),
        ({"add": "new", "remove": "typo"}, "has no tag 'typo'"),
    ],
)
def test_a_bad_tag_is_refused_and_nothing_is_written(tmp_path, arguments, cause):
    with pytest.raises(LineageError, match=cause):
        tag_run(write(tmp_path), **arguments)
    assert not list(tmp_path.glob("annotation-*"))


@pytest.fixture
def seeds(tmp_path, monkeypatch):
    for name in ("s1", "s2", "s3"):
        write(tmp_path / "runs" / name, id=name)
    monkeypatch.chdir(tmp_path)
    return lambda: select_runs().column("tags")


def test_several_runs_are_tagged_at_once(seeds):
    assert lineage("tag", "s1", "runs/s2", "bad", "old").stdout == "s1: bad, old\nruns/s2: bad, old\n"
    assert seeds() == [["bad", "old"], ["bad", "old"], []]
    assert [each["tags"] for each in as_json("tag", "s2", "s3", "bad", "--remove")] == [["old"], []]
    lineage("tag", "s3", "old")
    assert seeds() == [["bad", "old"], ["old"], ["old"]]


@pytest.mark.parametrize("words", [["s1", "s2"], ["s1", "bad", "s2"], ["runs/s1", "runs/s2", "runs/s3"]])
def test_a_runs_name_is_never_taken_for_a_tag(seeds, words):
    assert "is a run" in lineage("tag", *words, code=2).stderr
    assert seeds() == [[], [], []]


def test_a_runs_name_can_be_a_tag_on_request_and_be_removed(seeds):
    lineage("tag", "s1", "s3", "--tag", "s2")
    assert seeds() == [["s2"], [], ["s2"]]
    assert as_json("show", "s2")["id"] == "s2"
    lineage("tag", "s1", "s2", "--remove")
    assert seeds() == [[], [], ["s2"]]


def test_a_tag_that_looks_like_a_mistyped_run_gets_a_warning(seeds):
    assert "no run is called s33" in lineage("tag", "runs/s1", "s33", "bad").stderr
    assert not lineage("tag", "s2", "bad", "v2", "s2", "--tag", "s44").stderr


def test_a_run_can_be_tagged_with_its_own_name(seeds):
    assert lineage("tag", "runs/s1", "s1").stdout == "s1\n"


def test_a_tag_that_one_run_holds_names_that_run(seeds, tmp_path):
    lineage("tag", "s1", "paper")
    assert as_json("diff", "paper", "s2")["runs"] == ["s1", "s2"]
    write(tmp_path / "runs/s1", id="later", started=1.8e9)
    assert as_json("note", "paper", "Table 2") == {"run": "s1@s1", "id": "s1", "note": "Table 2"}
    lineage("tag", "s2", "paper")
    assert "2 runs have the tag paper: choose from s1@s1, s2" in lineage("show", "paper", code=1).stderr
    assert "No such file" in lineage("show", "typo", code=1).stderr
