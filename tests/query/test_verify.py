import os
import shutil

import pytest

from lineage.provenance import digests
from lineage.run import Artifact, Checkpoint, Code, Dataset, Evaluation, Source, Status
from tests.query.making import COLLECTOR, as_json, file_of, lineage, write
from tests.query.weights import digest


def record(project, **fields):
    for name in ("train.py", "data/cat/1.png", "run/ckpt/2.ckpt"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(name)
    checkpoints = (
        Checkpoint(f"{project}/run/ckpt/1.ckpt", digest=digest("gone"), rotated=True),
        Checkpoint(f"{project}/run/ckpt/2.ckpt", digest=digest("run/ckpt/2.ckpt")),
    )
    dataset = Dataset(sources=(Source(f"{project}/data", digest=digests.data_digest(project / "data")),))
    code = Code(folder=str(project), files={"train.py": digest("train.py")})
    return write(
        project / "run", code=code, training={"dataset": dataset, "checkpoints": checkpoints}, **fields
    )


def states(run, code):
    report = as_json("verify", run, code=code)
    assert report["ok"] == (code == 0)
    return {os.path.basename(each["path"]): each["state"] for each in report["findings"]}


UNTOUCHED = {"train.py": "same", "data": "same", "1.ckpt": "rotated", "2.ckpt": "same"}


def test_untouched_files_pass_and_a_rotated_checkpoint_is_no_failure(tmp_path):
    run = record(tmp_path)
    assert states(run, 0) == UNTOUCHED
    assert lineage("verify", run).stdout.endswith("3 same, 1 rotated\n")


@pytest.mark.parametrize(
    ("name", "shown"), [("train.py", "train.py"), ("data/cat/1.png", "data"), ("run/ckpt/2.ckpt", "2.ckpt")]
)
def test_a_changed_or_missing_file_fails(tmp_path, name, shown):
    run = record(tmp_path)
    (tmp_path / name).write_text(name.upper())
    assert states(run, 1) == {**UNTOUCHED, shown: "changed"}
    (tmp_path / name.replace("/cat/1.png", "")).rename(tmp_path / "away")
    assert states(run, 1) == {**UNTOUCHED, shown: "missing"}


def test_the_cache_of_digests_is_not_believed(tmp_path, monkeypatch):
    run = record(tmp_path)
    long_unchanged = digests.survey(str(tmp_path / "data"))._replace(last_change=0)
    monkeypatch.setattr(digests, "survey", lambda *_: long_unchanged)
    before = digests.data_digest(tmp_path / "data", cached=True)
    (tmp_path / "data/cat/1.png").write_text("rot")
    assert digests.data_digest(tmp_path / "data", cached=True) == before
    assert states(run, 1)["data"] == "changed"


def test_checkpoints_that_moved_with_their_run_are_found(tmp_path):
    shutil.move(record(tmp_path), tmp_path / "archived")
    assert states(tmp_path / "archived", 0) == UNTOUCHED


@pytest.mark.parametrize(
    ("status", "state", "code"), [(Status.RUNNING, "unknown", 0), (Status.COMPLETED, "missing", 1)]
)
def test_only_a_run_without_an_end_may_have_rotated_more_than_it_recorded(tmp_path, status, state, code):
    run = record(tmp_path, status=status)
    (run / "ckpt/2.ckpt").rename(run / "ckpt/3.ckpt")
    assert states(run, code)["2.ckpt"] == state


def test_a_damaged_record_cannot_pass(tmp_path):
    path = file_of(record(tmp_path))
    path.write_bytes(path.read_bytes()[:-5])
    assert states(path.parent, 1)["run"] == "unreadable"


def test_without_a_digest_only_a_size_can_fail(tmp_path):
    (tmp_path / "net.ckpt").write_text("12345")
    for size, state, code in ((5, "unknown", 0), (6, "changed", 1)):
        run = write(tmp_path / state, training={"model_path": f"{tmp_path}/net.ckpt", "model_size": size})
        assert states(run, code) == {"net.ckpt": state}


def test_the_files_that_the_manifest_and_summary_collector_name_are_looked_for(sweep):
    folder, manifest = sweep
    truth = manifest["runs"][0]
    found = {
        each["path"]: each["state"] for each in as_json("verify", folder / truth["run"], code=1)["findings"]
    }
    assert found[truth["model_path"]] == "missing"
    assert truth["train_dataset_path"] in found
    assert states(COLLECTOR / "mindspore-2.7.0", 1)["tiny-2_20.ckpt"] == "missing"


@pytest.mark.parametrize("name", ["backup/run", "archive", "run/nested"])
def test_a_copy_is_checked_and_not_its_original(tmp_path, name):
    run = record(tmp_path / "project")
    copy = shutil.copytree(run, tmp_path / "staging")
    copy = (
        shutil.move(copy, tmp_path / "project" / name)
        if "run/" in name
        else shutil.copytree(copy, tmp_path / name)
    )
    assert states(copy, 0) == UNTOUCHED
    (copy / "ckpt/2.ckpt").write_text("cut short")
    assert states(copy, 1) == {**UNTOUCHED, "2.ckpt": "changed"}
    shutil.rmtree(copy / "ckpt")
    assert states(copy, 1) == {**UNTOUCHED, "2.ckpt": "missing"}
    assert states(run, 0) == UNTOUCHED


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("lineage_in", ["run", "runs/first"])
def test_a_project_that_was_moved_or_copied_as_a_whole_is_checked_where_it_is(tmp_path, carry, lineage_in):
    file = file_of(record(tmp_path / "old"))
    (tmp_path / "old" / lineage_in).mkdir(parents=True, exist_ok=True)
    file.rename(tmp_path / "old" / lineage_in / file.name)
    new = carry(tmp_path / "old", tmp_path / "disk/new")
    assert states(new / lineage_in, 0) == UNTOUCHED
    (new / "train.py").write_text("edited")
    shutil.rmtree(new / "data")
    assert states(new / lineage_in, 1) == {**UNTOUCHED, "train.py": "changed", "data": "missing"}


def test_a_run_that_was_put_aside_is_not_checked_against_the_next_in_its_place(tmp_path):
    record(tmp_path).rename(tmp_path / "first try")
    (record(tmp_path, id="next") / "ckpt/2.ckpt").write_text("other weights")
    assert states(tmp_path / "first try", 0) == UNTOUCHED


def test_a_deleted_file_is_not_found_in_a_neighbouring_project(tmp_path):
    record(tmp_path)
    run = record(tmp_path / "inner")
    shutil.rmtree(tmp_path / "inner/data")
    (tmp_path / "inner/train.py").unlink()
    assert states(run, 1) == {**UNTOUCHED, "train.py": "missing", "data": "missing"}


def test_inputs_artifacts_and_an_evaluations_code_are_checked(tmp_path):
    for name in ("vocabulary", "model.om", "eval.py"):
        (tmp_path / name).write_text(name)
    shipped = tuple(
        Artifact(f"{tmp_path}/model.om", digest=digest(text)) for text in ("first export", "model.om")
    )
    run = write(
        tmp_path / "run",
        inputs=(Artifact(f"{tmp_path}/vocabulary", digest=digest("other words")),),
        artifacts=shipped,
        evaluations=(Evaluation(code=Code(folder=str(tmp_path), files={"eval.py": digest("eval.py")})),),
    )
    assert [(each["kind"], each["state"]) for each in as_json("verify", run, code=1)["findings"]] == [
        ("code", "same"),
        ("input", "changed"),
        ("artifact", "rotated"),
        ("artifact", "same"),
    ]


def test_all_runs_in_a_folder_are_checked(tmp_path):
    for name in "ab":
        record(tmp_path / name)
    assert lineage("verify", tmp_path).stdout.endswith("2 of 2 runs pass\n")
    (tmp_path / "b/train.py").write_text("edited")
    report = as_json("verify", tmp_path, code=1)
    assert (report["ok"], [(each["run"], each["ok"]) for each in report["runs"]]) == (
        False,
        [("a/run", True), ("b/run", False)],
    )
    assert "holds no lineage file" in lineage("verify", tmp_path / "a/data", code=1).stderr
