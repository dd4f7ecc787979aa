"""`trace`, `impact` and `verify` through steps, folders and older runs' snapshots."""

import json
import os
import random
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

from lineage import read_runs
from lineage.provenance.snapshot import InputFile, Snapshot, SnapshotArchive
from lineage.query import Family, load_run, trace_checkpoint
from lineage.query.graph.linked_table import LinkedTable
from lineage.query.graph.run_graph import RunGraph
from lineage.query.table.index.table import Table
from lineage.run import Artifact, Code, Evaluation, Run
from lineage.summary.names import snapshot_name
from lineage.summary.run_file import RunFile
from tests.query.making import as_json, lineage, write
from tests.query.steps import affected, checkpoint, data, entry, put, step, traced, train
from tests.query.weights import digest, hashes, saved


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put("raw.csv")


@pytest.fixture
def chain():
    put("clean.sh")
    step("clean", ["raw.csv", "clean.sh"], ["clean.csv"], code=Code(("sh", "clean.sh", "--drop", "a b")))
    step("split", ["clean.csv"], ["train.npy", "test.npy"])
    train("train", "ab", checkpoint("net.ckpt", "AB"), reads=["train.npy"])
    step("predict", ["net.ckpt", "test.npy"], ["answers.csv"])


def states(run, code=0):
    findings = as_json("verify", run, code=code)["findings"]
    return [(each["kind"], os.path.basename(each["path"]), each["state"]) for each in findings]


def test_a_renamed_result_leads_back_to_the_raw_data_and_that_to_it(chain):
    os.rename("answers.csv", "sent.csv")
    assert traced("sent.csv") == ("predict", "train split split clean", "raw.csv")
    assert [run.name for run in trace_checkpoint("sent.csv").runs] == ["clean", "split", "train", "predict"]
    assert affected("raw.csv") == "clean split predict train"
    assert affected("net.ckpt") == "predict"
    assert as_json("impact", "raw.csv")["unknown"] == []
    assert [each["run"] for each in as_json("trace", "raw.csv", code=1)["descendants"]][:2] == [
        "clean",
        "split",
    ]
    text = lineage("trace", "sent.csv").stdout
    assert "command  sh clean.sh --drop 'a b'" in text
    assert re.search(r"Sources\n .*raw.csv +sha256:\w+ +read by clean\n", text)


@pytest.mark.parametrize(
    ("language", "node", "arrow"),
    [
        ("dot", r'(\w+) \[shape=\w+, label="([^"\\]*)', r"(\w+) -> (\w+)"),
        ("mermaid", r'(\w+)\(?\["([^"<]*)', r"(\w+) --> (\w+)"),
    ],
)
def test_the_graph_joins_files_and_runs(chain, language, node, arrow):
    text = lineage("trace", "answers.csv", "--format", language).stdout
    names = dict(re.findall(node, text))
    paths = [
        "raw.csv clean clean.csv split train.npy train net.ckpt predict answers.csv",
        "split test.npy predict",
    ]
    expected = {pair for path in paths for pair in zip(path.split(), path.split()[1:])}
    assert {(names[start], names[end]) for start, end in re.findall(arrow, text)} == expected


def test_names_stay_text_in_a_graph():
    step("a", ["raw.csv"], ['x"];<b>\\'])
    assert r'label="x\"];<b>\\"' in lineage("trace", 'x"];<b>\\', "--format", "dot").stdout
    assert '"x#34;#93;#59;#60;b#62;#92;"' in lineage("trace", 'x"];<b>\\', "--format", "mermaid").stdout


def test_an_edit_in_place_is_a_link_and_no_failure_of_its_run():
    step("first", ["raw.csv"], ["table.csv"])
    step("second", ["table.csv"], ["table.csv"])
    step("third", [replace(entry("table.csv"), digest=None, note="it was overwritten")], ["table.csv"])
    assert traced("table.csv") == ("third", "second? first", "raw.csv")
    assert affected("raw.csv") == "first second third?"
    os.rename("raw.csv", "moved.csv")
    assert as_json("impact", ".")["other_versions"] == []
    assert states("third") == [("input", "table.csv", "rotated"), ("artifact", "table.csv", "same")]


def test_of_equal_results_the_last_one_before_the_read_is_the_parent():
    for name in ("early", "used"):
        step(name, ["raw.csv"], {"table.csv": "same"})
    step("reader", ["table.csv"], ["out"])
    step("late", ["raw.csv"], {"table.csv": "same"})
    assert traced("out") == ("reader", "used", "raw.csv")
    assert traced("table.csv")[0] == "late"


def test_a_copy_is_a_step_only_on_the_way_through_it():
    step("make", ["raw.csv"], {"a": "made"})
    step("copy", ["a", "raw.csv"], {"b": "made", "backup.csv": "raw.csv"})
    step("later", ["a", "raw.csv"], ["out"])
    assert traced("b") == ("copy", "make", "raw.csv")
    assert traced("a") == traced(shutil.copy("a", "elsewhere")) == ("make", "", "raw.csv")
    assert traced("out") == ("later", "make", "raw.csv")
    assert traced("raw.csv", code=1)[0] == ""


def test_neither_an_empty_file_nor_one_edited_by_hand_links_runs():
    step("a", ["raw.csv"], {"done": "", "table.csv": "made"})
    put("empty", "")
    put("table.csv", "edited")
    step("b", ["empty", "table.csv"], ["out"])
    assert traced("out") == ("b", "", "empty table.csv")


IMAGES = ["images/cat/1.png", "images/dog/2.png"]


def test_one_file_of_an_output_folder_finds_its_run():
    step("resize", ["raw.csv"], IMAGES, listed=["images"])
    step("look", IMAGES[:1], ["out"])
    shutil.copytree("images", "moved/pictures")
    assert traced("out") == ("look", "resize?", "raw.csv")
    for path in ("images", IMAGES[0], "images/cat", "moved/pictures", "moved/pictures/cat/1.png"):
        assert traced(path) == ("resize", "", "raw.csv")
    put(IMAGES[1], "edited")
    assert (traced(IMAGES[0])[0], traced(IMAGES[1], code=1)[0]) == ("resize", "")


def test_a_folder_that_was_read_leads_to_the_writers_of_its_files():
    step("replaced", [], IMAGES[:1])
    step("cats", ["raw.csv"], IMAGES[:1])
    step("dogs", [], IMAGES[1:])
    step("pack", ["images"], ["out"])
    assert traced("out") == ("pack", "dogs cats", "raw.csv")
    assert traced("images") == traced(shutil.copytree("images", "copy")) == ("cats dogs", "", "raw.csv")
    assert affected(IMAGES[0]) == "pack"
    put("images/downloaded.png")
    step("pack again", ["images"], ["out"])
    assert traced("out") == ("pack again", "dogs? cats?", "images raw.csv")


@pytest.mark.parametrize(("role", "ancestors"), [(None, "second"), ("part", "second first?")])
def test_a_folder_that_was_written_twice_owes_the_first_run_only_what_was_left(role, ancestors):
    step("first", [], IMAGES[:1], listed=["images"])
    put(IMAGES[1])
    step("second", listed=[entry("images", role)])
    step("reader", ["images"], ["out"])
    assert traced("out")[1] == ancestors


def test_a_parent_whose_run_is_gone_is_missing_and_one_from_a_hub_is_not():
    base = checkpoint("base.ckpt", "AB")
    train("base", "ab", base)
    train("named", "AB", checkpoint("named.ckpt", "CD"), parent=base)
    train("loaded", "Ax", checkpoint("loaded.ckpt", "AE"), reads=["base.ckpt"])
    train("hub", "HI", checkpoint("hub.ckpt", "JK"), parent=checkpoint("gpt", "HI", hub_name="org/gpt"))
    (link,) = as_json("trace", "loaded.ckpt")["ancestors"]
    assert (link["run"], link["role"], link["certain"]) == ("base", None, True)
    assert [each["uses"] for each in as_json("impact", "base.ckpt")["runs"]] == [["started from"]] * 2
    shutil.rmtree("runs/base")
    for name, is_missing in (("named", True), ("loaded", True), ("hub", False)):
        assert [each["missing_run"] for each in as_json("trace", f"{name}.ckpt")["sources"]] == [is_missing]
        assert ("its run is missing" in lineage("trace", f"{name}.ckpt").stdout) == is_missing


def test_a_checkpoint_touches_its_own_exports_and_predictions_and_not_those_of_another():
    early, last = checkpoint("1.ckpt", "AB", epoch=1), checkpoint("2.ckpt", "CD", epoch=2)
    export = replace(entry(saved(Path("net.mindir"), "BA"), "evaluation"), weights=hashes("AB"))
    put("answers.csv")
    scored = Evaluation({"f1": 0.5}, weights=hashes("CD"), code=Code(("eval.py",)))
    train(
        "train", "ab", early, last, listed=[export, entry("answers.csv", "evaluation")], evaluations=(scored,)
    )
    step("convert", ["net.mindir"], ["net.om"])

    def results(path):
        runs = as_json("impact", path)["runs"]
        return [os.path.basename(file) for each in runs for file in each["checkpoints"] + each["artifacts"]]

    assert (results("1.ckpt"), results("2.ckpt")) == (["net.mindir", "net.om"], ["answers.csv"])
    assert as_json("trace", "net.mindir")["writers"][0]["epoch"] == 1
    runs = read_runs("runs")
    assert [os.path.basename(each.path) for each in Family(runs).used_files(runs[1])] == [
        "1.ckpt",
        "net.mindir",
    ]


def test_a_checkpoint_that_a_later_script_evaluated_was_used():
    scored = Evaluation({"f1": 0.5}, weights=hashes("AB"), code=Code(("eval.py",)))
    train("train", "ab", checkpoint("1.ckpt", "AB"), checkpoint("2.ckpt", "CD"), evaluations=(scored,))
    step("predict", ["2.ckpt"], ["answers.csv"])
    assert (affected("1.ckpt"), affected("2.ckpt")) == ("train", "predict")


def test_a_run_that_was_evaluated_on_a_steps_result_descends_from_it(chain):
    train(
        "scored", "cd", checkpoint("other.ckpt", "CD"), evaluations=(Evaluation({"f1": 1}, data("test.npy")),)
    )
    assert "scored" in affected("raw.csv").split()


def test_no_all_clear_is_given_for_a_run_that_was_not_fully_seen():
    step("shell", [], ["out"], unseen=("it ran awk",))
    step("unhashed", [Artifact("/gone/big.bin", note="too large")])
    write(Path("runs/old"))
    step("seen")
    assert [each["run"] for each in as_json("impact", "raw.csv")["unknown"]] == ["old", "shell", "unhashed"]
    text = lineage("impact", "raw.csv").stdout
    assert "No run in runs is known to have used it" in text
    for output in (text, lineage("verify", "shell").stdout, lineage("trace", "out").stdout):
        assert "it ran awk" in output
    assert as_json("verify", "seen")["unchecked"] == []


@pytest.mark.parametrize("path", [".env", "kernel_meta/cora.npz", "kernel_meta", "table.lock"])
def test_no_all_clear_is_given_for_a_file_that_is_never_recorded(path):
    put("kernel_meta/cora.npz" if "kernel" in path else path)
    step("seen", [], ["out"])
    ((reason,),) = (each["reasons"] for each in as_json("impact", path)["unknown"])
    assert reason.endswith("are not recorded")
    assert reason in lineage("audit", "out", "--never-trained-on", path, code=1).stdout


def test_an_export_that_was_recorded_without_its_weights_is_read_or_else_is_possible():
    files = checkpoint("1.ckpt", "AB"), checkpoint("2.ckpt", "CD")
    train("train", "ab", *files, listed=[saved(Path("net.mindir"), "BA")])
    assert (affected("1.ckpt"), affected("2.ckpt")) == ("train", "")
    os.remove("net.mindir")
    assert (affected("1.ckpt"), affected("2.ckpt")) == ("train?", "train?")


def test_a_step_that_was_not_watched_may_have_written_what_appeared_meanwhile():
    step("earlier", unseen=("it ran ls",))
    step("untar", ["raw.csv"], ["data/a.csv", "log"], listed=["log"], unseen=("it ran tar",))
    step("reader", ["data/a.csv"], ["out"])
    assert [each["possible_writers"] for each in as_json("trace", "out")["sources"]] == [["untar"]]
    assert "possibly written by untar" in lineage("trace", "out").stdout
    assert re.search(r"may be more descendants.*\n  untar  it ran tar", lineage("impact", "raw.csv").stdout)
    assert "may come from untar" in lineage("audit", "out", "--never-trained-on", "raw.csv", code=1).stdout


def test_a_file_that_was_deleted_from_a_folder_is_no_part_of_it():
    step("sort", ["raw.csv"], ["w/sorted.txt"])
    step("zip", ["w/sorted.txt"], ["w/sorted.gz"])
    os.remove("w/sorted.txt")
    step("tar", ["w"], ["out"])
    assert traced("out") == ("tar", "zip sort", "raw.csv")


def test_a_joined_scripts_code_and_inputs_lead_only_to_what_it_made(chain):
    put("pred.py")
    put("pred.csv")
    code = Code(("pred.py",), os.getcwd(), "pred.py", {"pred.py": digest("pred.py")})
    files = {"inputs": (entry("test.npy", "evaluation"),), "artifacts": (entry("pred.csv", "evaluation"),)}
    script = Run(id="b2", started=time.time(), updated=time.time(), code=code, unseen=(), **files)
    RunFile(Path("runs/train")).write(script, joins=load_run("runs/train").id)
    train("tuned", "AB", checkpoint("tuned.ckpt", "CD"))
    assert [(e["run"], e["role"]) for e in as_json("trace", "net.ckpt")["ancestors"]] == [
        ("split", "input"),
        ("clean", "input"),
    ]
    trace = as_json("trace", "pred.csv")
    assert trace["writers"][0]["code"]["script"] == "pred.py"
    assert "evaluation" in [each["role"] for each in trace["ancestors"]]
    assert "command  pred.py" in lineage("trace", "pred.csv").stdout
    for path in ("pred.py", "test.npy"):
        runs = {each["run"]: each for each in as_json("impact", path)["runs"]}
        assert (runs["train"]["checkpoints"], runs["train"]["artifacts"]) == (
            [],
            [os.path.abspath("pred.csv")],
        )
        assert "tuned" not in runs
    assert "tuned" in affected("raw.csv").split()
    assert ("code", "pred.py", "same") in states("runs/train")


def test_an_older_run_is_linked_by_the_digests_in_its_snapshot():
    step("prepare", ["raw.csv"], ["train.npy"])
    put("named.npy")
    run = train("old", "ab", checkpoint("net.ckpt", "AB"), unseen=None)
    inputs = tuple(
        InputFile(os.path.abspath(name), digest(Path(name)), seen)
        for name, seen in (("train.npy", True), ("named.npy", False))
    )
    content = SnapshotArchive().holding(Snapshot("/", "/", (), inputs=inputs))
    Path("runs/old", snapshot_name(run.id)).write_bytes(content)
    assert traced("net.ckpt") == ("old", "prepare", "named.npy raw.csv")
    assert (affected("train.npy"), affected("named.npy")) == ("old", "old?")
    put("train.npy", "replaced")
    put("named.npy", "replaced")
    assert states("old", 1)[:2] == [("input", "train.npy", "changed"), ("input", "named.npy", "unknown")]


def model(folder, *shards):
    put(f"{folder}/config.json", "{}")
    for number, letters in enumerate(shards):
        saved(Path(folder, f"model-{number}.safetensors"), letters)
    return checkpoint(folder)


def test_a_folder_of_shards_is_one_checkpoint():
    train("base", "abcd", model("base", "AB", "CD"))
    copy = shutil.copytree("base", "hub/copy")
    train("tuned", "ABCD", model("tuned", "AB", "EF"), parent=checkpoint(copy))
    put("hub/copy/README.md")
    put("tuned/README.md")
    step("tokenize", ["base/config.json"], ["a"])
    step("stranger", [shutil.copy("base/config.json", "config.json")], ["b"])
    for path in ("base", copy, "base/model-0.safetensors", shutil.copy("base/model-1.safetensors", "shard")):
        (writer,) = as_json("trace", path)["writers"]
        assert (writer["run"], writer["by"], writer["checkpoints"]) == (
            "base",
            "digest",
            [os.path.abspath("base")],
        )
    assert traced("tuned") == ("tuned", "base", "")
    assert (traced("a")[1], traced("b")[1]) == ("base", "")
    assert affected("shard").split()[0] == "tuned"
    assert states("runs/tuned") == [("parent", "copy", "same"), ("checkpoint", "tuned", "same")]
    os.remove("tuned/model-0.safetensors")
    assert "model-0.safetensors: missing" in lineage("verify", "runs/tuned", code=1).stdout
    shutil.rmtree("runs/base")
    assert [(e["run"], e["named"]) for e in as_json("trace", copy, code=1)["descendants"]] == [
        ("tuned", True)
    ]


def test_an_unpacked_pack_says_what_it_only_refers_to(chain, tmp_path):
    shutil.copytree("runs", "pack/runs")
    shutil.move("answers.csv", "pack")
    listed = {digest(Path("pack/answers.csv")): "answers.csv"}
    Path("pack/lineage-pack.json").write_text(json.dumps({"files": listed}))
    os.remove("net.ckpt")
    os.chdir("pack")
    assert [state for _, _, state in states("predict")] == ["referred", "referred", "same"]
    assert as_json("verify")["ok"]
    assert f"{tmp_path}/raw.csv (only referred to)" in lineage("trace", "answers.csv").stdout
    put("answers.csv", "edited")
    assert states("predict", 1)[-1] == ("artifact", "answers.csv", "changed")


def test_the_cached_links_follow_any_series_of_changes():
    dice, paths = random.Random(0), ["a", "b", "d/1", "d/2"]
    for path in paths:
        put(path)
    counts = []
    for _ in range(30):
        name = f"run{dice.randrange(8)}"
        if dice.random() < 0.2:
            shutil.rmtree(f"runs/{name}", ignore_errors=True)
        writes = {each: str(dice.randrange(4)) for each in dice.sample(paths, 2)}
        step(name, dice.sample([*paths, "d"], 2), writes, listed=["d"] * (dice.random() < 0.2))
        family = Family(runs := read_runs("runs"))
        links = [link for run in runs for each in (*run.earlier, run) for link in family.parents(each)]
        cached = RunGraph(LinkedTable("runs")).edges
        assert sorted((e.child, e.parent, e.paths, e.certain) for e in cached) == sorted(
            (e.child.name, e.parent.name, tuple(file.path for file in e.checkpoints), e.certain)
            for e in links
        )
        counts.append(len(links))
    assert max(counts) > 20


def test_impact_reads_no_run_once_the_links_are_cached(chain, monkeypatch):
    expected = affected("raw.csv")
    monkeypatch.setattr(Table, "runs", None)
    assert affected("raw.csv") == expected


def test_what_a_training_made_for_itself_is_no_source_and_no_link_to_its_repeat():
    for name, letters in (("first", "AB"), ("again", "CD")):
        put("cache.mindrecord")
        own = checkpoint(f"{name}.ckpt", letters)
        files = {"reads": ["raw.csv", own.path], "listed": ["cache.mindrecord"]}
        train(name, "ab", own, dataset=["cache.mindrecord"], **files)
    assert traced("again.ckpt") == ("again", "", "raw.csv")


def test_a_later_script_was_evaluated_on_data_that_was_made_after_the_training():
    put("test.npy", "test.npy by split")
    later = Evaluation({"f1": 1}, data("test.npy"), time=time.time() + 60)
    train("train", "ab", checkpoint("net.ckpt", "AB"), evaluations=(later,))
    step("split", ["raw.csv"], ["test.npy"])
    assert affected("raw.csv") == "split train"


def test_an_export_is_linked_by_its_weights_where_its_input_was_saved_by_no_run():
    train("train", "ab", checkpoint("net.ckpt", "AB"))
    for name in ("net.ckpt", saved(Path("resaved.ckpt"), "BA")):
        step("export", [name], listed=[replace(entry(saved(Path("net.onnx"), "ABc")), weights=hashes("AB"))])
        assert traced("net.onnx")[:2] == ("export", "train")
