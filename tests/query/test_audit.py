import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from lineage.query import audit_file
from lineage.run import Evaluation
from tests.query.making import as_json, file_of, lineage
from tests.query.steps import checkpoint, data, entry, put, step, train
from tests.query.weights import hashes, saved


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("train.csv", "test.csv"):
        put(name)


def verdict(path, **rules):
    check = audit_file(path, **rules).checks[-1]
    return check.state, " ".join(check.reasons).replace(os.getcwd() + "/", "")


def held_out(path, held="test.csv"):
    return verdict(path, never_trained_on=held)


@pytest.fixture
def scored():
    """Two checkpoints with a metric each, and one without."""
    files = [checkpoint(f"{n}.ckpt", each, epoch=n) for n, each in enumerate(("AB", "CD", "EF"), 1)]
    evaluations = tuple(
        Evaluation({"accuracy": value}, data("test.csv"), weights=hashes(each))
        for each, value in (("AB", 0.5), ("CD", 0.95))
    )
    train("base", "ab", *files, dataset=["train.csv"], evaluations=evaluations, user={"licence": "MIT"})


@pytest.mark.parametrize(
    ("path", "condition", "state", "reason"),
    [
        ("2.ckpt", "accuracy > 0.9 and licence = 'MIT' -- a comment", "passed", ""),
        ("1.ckpt", "accuracy > 0.9", "failed", "base has metrics.accuracy = 0.5"),
        ("3.ckpt", "accuracy > 0.9", "unknown", "no run has a column accuracy"),
        ("2.ckpt", "not git_dirty", "unknown", "base has no git_dirty"),
        ("train.csv", "true", "unknown", "its origin is not proven"),
    ],
)
def test_a_condition_sees_the_metrics_of_that_very_file(scored, path, condition, state, reason):
    found, reasons = verdict(path, require=condition)
    assert found == state
    assert reason in reasons


def test_a_steps_export_has_the_metrics_of_its_weights(scored):
    step("export", ["1.ckpt"], listed=[entry(saved(Path("net.onnx"), "BA"))])
    assert verdict("net.onnx", require="accuracy = 0.5")[0] == "passed"


def test_require_all_holds_for_each_ancestor_and_needs_them_all(scored):
    for name, end, start in (("good", "GH", "2.ckpt"), ("bad", "IJ", "1.ckpt")):
        scores = (Evaluation({"accuracy": 0.99}, weights=hashes(end)),)
        train(name, "", checkpoint(f"{name}.ckpt", end), parent=checkpoint(start), evaluations=scores)
    assert verdict("bad.ckpt", require="accuracy > 0.9") == verdict("good.ckpt", require_all="accuracy > 0.9")
    assert verdict("bad.ckpt", require_all="accuracy > 0.9") == ("failed", "base has metrics.accuracy = 0.5")
    shutil.rmtree("runs/base")
    state, reason = verdict("good.ckpt", require_all="accuracy > 0.9")
    assert (state, reason) == ("unknown", "good loaded 2.ckpt, which no recorded run trained")


def test_test_data_that_reached_a_training_through_steps_is_caught():
    step("merge", ["train.csv", shutil.copy("test.csv", "extra.csv")], ["all.csv"])
    step("encode", ["all.csv"], ["all.npy"])
    train("base", "ab", checkpoint("base.ckpt", "AB"), reads=["all.npy"])
    train("tuned", "AB", checkpoint("tuned.ckpt", "CD"), dataset=["train.csv"])
    step("convert", ["tuned.ckpt"], ["net.om"])
    way = "merge > encode > base > tuned > convert"
    assert held_out("net.om") == ("failed", f"merge read as input extra.csv, and that went on: {way}")
    assert way in lineage("audit", "net.om", "--never-trained-on", "test.csv", code=1).stdout


def test_evaluating_and_predicting_on_it_is_fine_but_learning_from_those_predictions_is_not(scored):
    step("encode", ["test.csv"], ["test.npy"])
    train("tuned", "CD", checkpoint("tuned.ckpt", "GH"), reads=[entry("test.npy", "evaluation")])
    step("predict", ["tuned.ckpt", "test.csv"], ["labels.csv"])
    step("quantize", ["tuned.ckpt", "test.csv"], ["small.om"])
    train("student", "xy", checkpoint("student.ckpt", "XY"), dataset=["labels.csv"])
    names = ("2.ckpt", "tuned.ckpt", "labels.csv", "small.om", "student.ckpt")
    assert [held_out(each)[0] for each in names] == ["passed", "passed", "passed", "unknown", "failed"]


def test_what_an_evaluation_wrote_may_carry_the_data_and_a_vocabulary_does_not():
    for name in ("labels.csv", "vocabulary.txt"):
        put(name)
    files = {
        "reads": [entry("test.csv", "evaluation")],
        "listed": [entry("labels.csv", "evaluation"), "vocabulary.txt"],
    }
    train("base", "ab", checkpoint("base.ckpt", "AB"), **files)
    train("tuned", "AB", checkpoint("tuned.ckpt", "CD"), reads=["vocabulary.txt"])
    train("student", "xy", checkpoint("student.ckpt", "XY"), reads=["labels.csv"])
    assert held_out("tuned.ckpt") == ("passed", "")
    assert held_out("student.ckpt") == (
        "unknown",
        "base read as evaluation test.csv, and that went on: base > student",
    )


@pytest.mark.parametrize(
    ("spoil", "origin"),
    [
        (lambda: put("all.csv", "edited"), "merge"),
        (lambda: lineage("rm", "runs/merge"), "a run in the trash"),
    ],
)
def test_neither_an_edit_by_hand_nor_a_removed_run_hides_the_way(spoil, origin):
    step("merge", ["train.csv", "test.csv"], ["all.csv"])
    spoil()
    train("a", "ab", checkpoint("a.ckpt", "AB"), reads=["all.csv"])
    assert held_out("a.ckpt") == ("unknown", f"a read all.csv, which may come from {origin}")


def test_a_steps_result_is_known_inside_a_copy_of_its_folder():
    put("ds/README")
    step("clean", ["train.csv"], ["ds/a.csv"])
    train("good", "ab", checkpoint("good.ckpt", "AB"), dataset=[shutil.copytree("ds", "first")])
    step("leak", ["test.csv"], ["ds/b.csv"])
    train("bad", "ab", checkpoint("bad.ckpt", "CD"), dataset=[shutil.copytree("ds", "second")])
    assert held_out("good.ckpt") == ("passed", "")
    assert held_out("bad.ckpt") == (
        "unknown",
        "bad trained on second, with a file that leak may have made from it",
    )


def test_a_damaged_record_may_be_that_of_the_step_that_leaked():
    step("merge", ["train.csv", "test.csv"], ["all.csv"])
    os.truncate(file_of(Path("runs/merge")), 20)
    train("a", "ab", checkpoint("a.ckpt", "AB"), reads=["all.csv"])
    for found in (held_out("a.ckpt"), verdict("a.ckpt", require_all="true")):
        assert found == ("unknown", "the record of merge is damaged, and that run may have written a source")


def test_a_file_of_it_that_was_copied_into_the_training_folder_is_caught():
    for name in ("images/1.png", "held/2.png", "held/3.png"):
        put(name)
    train("clean", "ab", checkpoint("clean.ckpt", "AB"), dataset=["images"])
    assert held_out("clean.ckpt", "held") == ("passed", "")
    shutil.copy("held/3.png", "images/9.png")
    train("leaky", "ab", checkpoint("leaky.ckpt", "CD"), dataset=["images"])
    assert held_out("leaky.ckpt", "held") == ("failed", "leaky trained on images, whose 9.png is held/3.png")
    assert held_out("leaky.ckpt", "images/1.png")[0] == "failed"
    train("own loader", "ab", checkpoint("own.ckpt", "EF"), reads=["images"])
    assert held_out("own.ckpt", "images/1.png") == (
        "unknown",
        "own loader read files in images, which holds it",
    )
    os.remove("images/9.png")
    assert held_out("leaky.ckpt", "held")[0] == "unknown"
    shutil.rmtree("images")
    assert held_out("clean.ckpt", "held")[0] == "unknown"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (lambda: {"unseen": ("it ran awk",)}, "it ran awk; record it again with `lineage run --strace`"),
        (lambda: {"unseen": None}, "were not recorded"),
        (
            lambda: {"reads": [replace(entry("train.csv"), digest=None)]},
            "no digest was recorded for train.csv",
        ),
        (lambda: {"reads": [replace(entry("test.csv"), digest="sha256:old")]}, "may have held it"),
        (lambda: {"reads": ["test.csv"], "evaluations": (Evaluation({"f1": 1}),)}, "as only evaluation data"),
        (lambda: {"parent": checkpoint("gpt.ckpt", "ab", hub_name="org/gpt")}, "loaded org/gpt"),
    ],
)
def test_what_is_unknown_fails_with_the_reason(fields, reason):
    train("a", "ab", checkpoint("a.ckpt", "AB"), **fields())
    audit = as_json("audit", "a.ckpt", "--never-trained-on", "test.csv", code=1)
    assert (audit["ok"], [each["state"] for each in audit["checks"]]) == (False, ["passed", "unknown"])
    assert reason in held_out("a.ckpt")[1]


def test_a_folder_with_a_file_that_no_run_wrote_has_no_proven_origin():
    step("a", [], ["out/1.csv"])
    assert audit_file("out").ok
    put("out/2.csv")
    assert verdict("out") == ("unknown", "no run in runs recorded writing 2.csv")


def test_a_models_folder_may_gain_a_readme_but_no_weights():
    put("model/config.json")
    saved(Path("model/model.safetensors"), "AB")
    train("a", "ab", checkpoint("model"))
    put("model/README.md")
    assert audit_file("model").ok
    saved(Path("model/adapter_model.safetensors"), "CD")
    assert verdict("model") == ("unknown", "no run in runs recorded writing adapter_model.safetensors")


def test_the_command_passes_only_if_all_holds_and_names_a_mistake(scored):
    rules = ["--require", "accuracy > 0.9", "--never-trained-on", "test.csv"]
    assert lineage("audit", "2.ckpt", *rules).stdout.endswith("2.ckpt passes\n")
    assert "no such file" in lineage("audit", "2.ckpt", "--never-trained-on", "typo", code=1).stderr
    os.mkdir("unmounted")
    assert "is empty" in lineage("audit", "2.ckpt", "--never-trained-on", "unmounted", code=1).stderr
    for condition in ("accuracy >", ""):
        assert "cannot use the condition" in lineage("audit", "2.ckpt", "--require", condition, code=1).stderr
