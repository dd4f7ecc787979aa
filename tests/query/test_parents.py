import os
from dataclasses import replace

import pytest

from lineage import read_runs
from lineage.query import Family
from lineage.run import Artifact, Checkpoint, Run, Training
from tests.query.making import as_json, by_case, lineage, write


def trained(name, started, initial, *checkpoints, parent=None):
    """Each letter stands for a tensor."""
    files = tuple(
        Checkpoint(f"/{name}{n}", digest=f"{name}{n}", weights=tuple(each))
        for n, each in enumerate(checkpoints)
    )
    return Run(
        name=name,
        started=started,
        training=Training(initial_weights=tuple(initial), checkpoints=files, parent=parent),
    )


def parents(*runs):
    """Of the last run."""
    return [
        (link.parent and link.parent.name, link.evidence, link.certain)
        for link in Family(runs).parents(runs[-1])
    ]


def checkpoint_of(run, folder):
    path = folder / "renamed.bin"
    path.write_text(f"{run['id']}:{run['epoch']}")
    return path


@pytest.mark.parametrize("scenario", ["family", "sweep"])
def test_parents_ties_and_counts_are_the_manifests(request, scenario):
    folder, manifest = request.getfixturevalue(scenario)
    runs = read_runs(folder)
    relations = Family(runs)
    assert any(truth["parent"] for truth in manifest["runs"])
    for run, truth in zip(runs, manifest["runs"]):
        links, facts = {link.parent.name: link for link in relations.parents(run)}, truth["inheritance"]
        assert set(links) == ({truth["parent"], *facts["ties"]} if facts else set())
        if facts:
            link = links[truth["parent"]]
            assert (link.matched, link.total, link.named) == (
                facts["matching_tensors"],
                facts["tensors"],
                facts["named"],
            )
            assert facts["checkpoint"] in [each.path for each in link.checkpoints]
            assert link.certain == (not facts["ties"])


def test_trace_finds_the_writer_and_its_family_with_their_data_and_code(family, tmp_path):
    folder, manifest = family
    cases = by_case(manifest)
    path = checkpoint_of(cases["named-parent"], tmp_path)
    trace = as_json("trace", path, folder)
    assert [(each["run"], each["by"]) for each in trace["writers"]] == [
        (cases["named-parent"]["run"], "digest")
    ]
    assert [each["run"] for each in trace["ancestors"]] == [cases["root"]["run"]]
    assert [(each["run"], each["parent"]) for each in trace["descendants"]] == [
        (cases[case]["run"], cases[case]["parent"]) for case in ("new-head", "fourth-generation")
    ]
    assert trace["ancestors"][0]["data"][0]["path"] == cases["root"]["train_dataset_path"]
    text, facts = lineage("trace", path, folder).stdout, cases["new-head"]["inheritance"]
    assert f"{facts['matching_tensors']} of {facts['tensors']} match" in text
    assert f"└─ {cases['fourth-generation']['run']}" in text
    assert text.count(f"code     {trace['writers'][0]['code']['script']}") == text.count(" data  ") == 4


def test_trace_lists_a_tie_as_possible(family, tmp_path):
    folder, manifest = family
    tie = by_case(manifest)["tie"]
    text = lineage("trace", checkpoint_of(tie, tmp_path), folder).stdout
    assert all(f"possibly {name} " in text for name in (tie["parent"], *tie["inheritance"]["ties"]))


def test_runs_that_share_only_untrained_tensors_are_strangers():
    assert parents(trained("a", 1, "xyz", "xAB"), trained("same seed", 2, "xyz", "xCD")) == []


def test_a_frozen_backbone_is_a_tie_and_says_who_trained_it():
    assert parents(trained("a", 1, "xyz", "ABC"), trained("b", 2, "ABC", "ABD"), trained("c", 3, "ABq")) == [
        ("a", "2 of 3 match, tied with another run", False),
        ("b", "2 of 3 match, none of them trained by this parent, tied with another run", False),
    ]


def test_the_run_that_matches_more_is_the_parent():
    found = parents(trained("a", 1, "xyz", "ABC"), trained("b", 2, "ABC", "ABD"), trained("c", 3, "ABD"))
    assert found == [("b", "3 of 3 match", True)]


def test_a_named_parent_settles_a_tie():
    child = trained("c", 3, "ABq", parent=Checkpoint("/moved", digest="b0"))
    found = parents(trained("a", 1, "xyz", "ABC"), trained("b", 2, "ABC", "ABD"), child)
    assert found == [("b", "named as the parent, 2 of 3 match", True)]


def test_a_named_file_that_no_run_wrote_is_from_elsewhere_even_if_a_run_wrote_another_at_its_path():
    child = trained("c", 3, "qrs", parent=Checkpoint("/a0", digest="downloaded"))
    assert parents(trained("a", 1, "xyz", "ABC"), child) == [(None, "named as the parent", True)]


def test_a_later_repeat_of_the_parent_is_no_parent():
    found = parents(trained("a", 1, "xyz", "ABC"), trained("again", 9, "xyz", "ABC"), trained("c", 3, "ABC"))
    assert found == [("a", "3 of 3 match", True)]


def test_a_training_resumed_in_its_folder_descends_from_the_earlier_one(tmp_path):
    write(tmp_path, id="first", training=vars(trained("a", 1, "xy", "AB").training))
    write(tmp_path, id="second", started=1.8e9, training=vars(trained("b", 2, "AB", "CD").training))
    (run,) = read_runs(tmp_path)
    assert [link.parent.id for link in Family([run]).ancestors(run)] == ["first"]


def test_runs_that_name_each_other_end_the_search():
    one = trained("a", None, "", "A", parent=Checkpoint("", digest="b0"))
    other = trained("b", None, "", "B", parent=Checkpoint("", digest="a0"))
    assert [link.parent.name for link in Family([one, other]).ancestors(one)] == ["b", "a"]


def test_without_a_digest_the_path_and_size_are_all_the_evidence(tmp_path):
    path = tmp_path / "net.ckpt"
    path.write_bytes(b"12345")
    write(tmp_path / "runs" / "fits", training={"model_path": str(path), "model_size": 5})
    write(tmp_path / "runs" / "overwritten", training={"model_path": str(path), "model_size": 6})
    assert [(each["run"], each["by"]) for each in as_json("trace", path, tmp_path / "runs")["writers"]] == [
        ("fits", "path")
    ]


def test_a_file_that_no_run_wrote_or_that_is_no_file_fails_in_one_line(family, tmp_path):
    (tmp_path / "other.ckpt").write_bytes(b"\x0a\xff" * 50)
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("other.ckpt", "no run in"), ("typo", "no such file"), ("pipe", "no regular file")):
        (line,) = lineage("trace", tmp_path / name, family[0], code=1).stderr.splitlines()
        assert cause in line


def test_a_partial_match_is_not_certain_if_the_parents_own_start_is_unknown():
    assert parents(trained("a", 1, "", "xAB"), trained("b", 2, "xyz")) == [("a", "1 of 3 match", False)]
    assert parents(trained("a", 1, "", "xAB"), trained("b", 2, "xAB")) == [("a", "3 of 3 match", True)]


def test_a_sweep_on_one_frozen_backbone_does_not_tie_every_run_with_every_other():
    runs = [trained("base", 0, "xyz", "ABC")]
    runs += [trained(f"probe{n}", n, "ABq", f"AB{chr(1000 + n)}") for n in range(1, 61)]
    relations = Family(runs)
    assert [link.parent.name for link in relations.parents(runs[-1])] == [
        "base",
        *(f"probe{n}" for n in range(40, 60)),
    ]
    assert [link.child for link in relations.descendants(runs[0])] == runs[1:]


def distilled(name, started, initial, final):
    return replace(trained(name, started, initial, final), inputs=(Artifact("/t0", "teacher", digest="t0"),))


def test_a_teacher_inside_the_network_is_no_start_and_does_not_relate_its_students():
    runs = [trained("t", 1, "ab", "AB"), distilled("first", 2, "ABcd", "ABCD")]
    assert parents(*runs, distilled("second", 3, "ABef", "ABEF")) == [("t", "read as teacher", True)]
    assert parents(*runs, trained("tuned", 3, "AB", "GH")) == [("t", "2 of 2 match", True)]
    assert parents(*runs, distilled("resumed", 3, "ABCD", "ABIJ")) == [
        ("first", "2 of 2 match", True),
        ("t", "read as teacher", True),
    ]


@pytest.mark.parametrize("final", ["ABCD", "CD"])
def test_a_student_that_began_as_a_copy_of_its_teacher_started_from_it(final):
    links = parents(trained("t", 1, "ab", "AB"), distilled("copy", 2, "AB", final))
    assert links == [("t", "2 of 2 match", True), ("t", "read as teacher", True)]


def test_the_parent_columns_tell_the_trainings_of_a_folder_apart(tmp_path):
    for time, (folder, initial, final) in enumerate(
        [("base", "ab", "AB"), ("base", "AB", "CD"), ("base", "ef", "EF"), ("tuned", "CD", "GH")]
    ):
        training = vars(trained(final, 0, initial, final).training)
        write(tmp_path / folder, id=f"n{time}", started=1.7e9 + time, training=training)

    def listed(*flags):
        rows = as_json("ls", tmp_path, "--columns", "parent,parent_run", *flags)
        return {row["run"]: (row["parent"], row["parent_run"]) for row in rows if row["parent"]}

    assert listed() == {"tuned": ("/CD0", "base@n1")}
    assert listed("--earlier") == {"base@n1": ("/AB0", "base@n0"), "tuned": ("/CD0", "base@n1")}
    groups = as_json("ls", tmp_path, "--earlier", "--across-seeds")
    assert {row["parent_run"]: row["runs"] for row in groups} == {
        None: ["base@n0", "base"],
        "base@n0": ["base@n1"],
        "base@n1": ["tuned"],
    }
