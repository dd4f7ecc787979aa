import json
import random
from dataclasses import replace

import pytest

from lineage import read_runs
from lineage.query import Family, select_runs, trace_checkpoint
from lineage.query.graph import run_graph
from lineage.query.table.index.table import Table
from lineage.run import Artifact, Attempt, Checkpoint, Dataset, Evaluation, Run, Source, Training
from tests.query.making import as_json, by_case, lineage, write
from tests.query.weights import digest, hashes, saved


def test_each_checkpoint_has_the_scores_that_the_manifest_gives_it(research, tmp_path):
    folder, manifest = research
    truth = by_case(manifest)["baseline"]
    assert len({json.dumps(each["metrics"]) for each in truth["checkpoints"]}) > 1
    for checkpoint in truth["checkpoints"]:
        (tmp_path / "file").write_text(f"{truth['id']}:{checkpoint['epoch']}")
        (writer,) = trace_checkpoint(tmp_path / "file", folder).writers
        assert (writer.run.name, writer.epoch, writer.metrics) == (
            truth["run"],
            checkpoint["epoch"],
            checkpoint["metrics"],
        )


def test_a_shipped_file_leads_to_its_run_and_on_to_the_teacher(research, tmp_path):
    folder, manifest = research
    cases = by_case(manifest)
    (tmp_path / "file").write_text(f"{cases['shipped']['id']}:model.om")
    trace = as_json("trace", tmp_path / "file", folder)
    assert [each["run"] for each in trace["writers"]] == [cases["shipped"]["run"]]
    assert [(each["run"], each["role"]) for each in trace["ancestors"]] == [
        (cases["distilled"]["run"], None),
        (cases["baseline"]["run"], "teacher"),
    ]
    assert "(read as teacher)" in lineage("trace", tmp_path / "file", folder).stdout


@pytest.fixture
def best_saved_after_its_score(tmp_path):
    """The name best.ckpt is used twice, and last.ckpt is never scored."""

    def checkpoint(name, tensors, epoch):
        return Checkpoint(
            name,
            digest=digest(saved(tmp_path / tensors, tensors)),
            epoch=epoch,
            step=epoch,
            weights=hashes(tensors),
        )

    scores = [("AB", 0.5, None), ("CD", 0.875, "best.ckpt"), ("EF", 0.625, None), ("GH", 0.375, None)]
    evaluations = tuple(
        Evaluation({"accuracy": score}, epoch=epoch, step=epoch, weights=hashes(tensors), checkpoint=path)
        for epoch, (tensors, score, path) in enumerate(scores, 1)
    )
    checkpoints = (
        checkpoint("best.ckpt", "AB", 1),
        checkpoint("best.ckpt", "CD", 2),
        checkpoint("last.ckpt", "IJ", 5),
    )
    training = {
        "initial_weights": hashes("xy"),
        "checkpoints": checkpoints,
        "final_weights": hashes("IJ"),
        "epoch": 5,
    }
    return write(tmp_path / "runs/a", training=training, evaluations=evaluations).parent


@pytest.mark.parametrize(
    ("tensors", "by", "metrics"),
    [
        ("AB", "digest", {"accuracy": 0.5}),
        ("CD", "digest", {"accuracy": 0.875}),
        ("IJ", "digest", {}),
        ("DCz", "weights", {"accuracy": 0.875}),
        ("C", "weights", {"accuracy": 0.875}),
        ("EF", "weights", {"accuracy": 0.625}),
    ],
    ids=["overwritten", "best", "never scored", "saved again", "exported in part", "saved without a record"],
)
def test_a_file_has_the_score_of_its_weights_or_none(
    best_saved_after_its_score, tmp_path, tensors, by, metrics
):
    path = saved(tmp_path / "file", tensors)
    (writer,) = as_json("trace", path, best_saved_after_its_score)["writers"]
    assert (writer["by"], writer["metrics"]) == (by, metrics)
    assert "0.375" not in lineage("trace", path, best_saved_after_its_score).stdout


def test_an_ancestor_has_the_score_of_the_checkpoint_that_was_used(best_saved_after_its_score, tmp_path):
    runs = best_saved_after_its_score
    write(
        runs / "b", started=1.8e9, training={"initial_weights": hashes("CD"), "final_weights": hashes("KL")}
    )
    write(runs / "test", training=None, evaluations=(Evaluation({"f1": 0.25}, weights=hashes("KL")),))
    trace = as_json("trace", saved(tmp_path / "file", "KL"), runs)
    assert [(each["run"], each["metrics"]) for each in trace["ancestors"]] == [("a", {"accuracy": 0.875})]
    assert [(each["run"], each["metrics"]) for each in trace["scored_by"]] == [("test", {"f1": 0.25})]


def test_a_teacher_that_was_scored_at_each_epoch_is_not_the_runs_work(tmp_path):
    scores = tuple(Evaluation({"accuracy": 0.9}, epoch=n, step=n, weights=hashes("TU")) for n in (1, 2))
    write(tmp_path / "runs/a", training={"initial_weights": hashes("xy")}, evaluations=scores)
    assert trace_checkpoint(saved(tmp_path / "teacher", "TU"), tmp_path / "runs").writers == ()


def test_one_runs_predictions_as_anothers_data_make_it_a_parent():
    labeller = Run(name="labeller", artifacts=(Artifact("/labels.csv", digest="d"),))
    student = Run(training=Training(dataset=Dataset(sources=(Source("/copy.csv", digest="d"),))))
    (link,) = Family([labeller, student]).parents(student)
    assert (link.parent, link.role, link.certain) == (labeller, "data", True)


def test_a_resumed_run_descends_neither_from_itself_nor_from_its_backup():
    own = Checkpoint("/a/1.ckpt", digest="d", weights=("A",))
    training = Training(
        parent=own, initial_weights=("A",), checkpoints=(own, Checkpoint("/a/2.ckpt", weights=("B",)))
    )
    run = Run(id="a", training=training, attempts=(Attempt(), Attempt(resumed_from=own.path)))
    backup = replace(run, training=replace(training, initial_weights=("x",)))
    assert Family([run, backup]).parents(run) == []


def test_an_earlier_training_is_named_with_its_id(tmp_path):
    write(tmp_path / "runs/a", id="first", training={"final_weights": hashes("AB")})
    write(tmp_path / "runs/a", id="second", started=1.8e9)
    assert "a@first " in lineage("trace", saved(tmp_path / "file", "AB"), tmp_path / "runs").stdout


@pytest.mark.parametrize("keys_at_once", [1, 1000])
def test_the_index_leads_to_the_same_family_as_reading_every_run(tmp_path, monkeypatch, keys_at_once):
    monkeypatch.setattr(run_graph, "_KEYS_AT_ONCE", keys_at_once)
    rng, states = random.Random(1), {}
    for number in range(40):
        start = list(rng.choice([*states.values(), ("x", "y", "z")] if number % 6 else [("x", "y", "z")]))
        start[2] = rng.choice([start[2], f"head {number}"])
        states[number] = (
            *(rng.choice([each, f"{number}.{n}"]) for n, each in enumerate(start[:2])),
            f"{number}.2",
        )
        file = Checkpoint(f"/{number}", digest=digest(str(number)), weights=states[number])
        teacher = (Artifact("/t", "teacher", digest=digest(str(rng.randrange(40)))),) * (number % 5 == 0)
        training = {"initial_weights": tuple(start), "checkpoints": (file,)}
        times = {"started": 1.7e9 + number, "updated": 1.7e9 + number}
        write(tmp_path / f"runs/{number % 35}", id=f"id{number}", training=training, inputs=teacher, **times)

    def facts(links):
        return [(each.parent.id, each.child.id, each.evidence) for each in links]

    runs = read_runs(tmp_path / "runs")
    family = Family(runs)
    for run in runs[::3]:
        (tmp_path / "file").write_text(run.id[2:])
        trace = trace_checkpoint(tmp_path / "file", tmp_path / "runs")
        assert facts(trace.ancestors) == facts(family.ancestors(run))
        assert facts(trace.descendants) == facts(family.descendants(run))
    certain = [link for run in runs for link in family.parents(run) if link.certain and not link.role]
    labels = {each.id: f"{run.name}@{each.id}" for run in runs for each in run.earlier}
    expected = {link.child.name: labels.get(link.parent.id, link.parent.name) for link in certain}
    rows = select_runs(tmp_path / "runs", "parent_run is not null").rows("parent_run")
    assert {row["run"]: row["parent_run"] for row in rows} == expected != {}


def test_strangers_are_not_read(sweep, tmp_path, monkeypatch):
    folder, manifest = sweep
    parents = {each["parent"] for each in manifest["runs"]}
    linked = [each for each in manifest["runs"] if each["parent"] or each["run"] in parents]
    truth = next(each for each in manifest["runs"] if each not in linked)
    (tmp_path / "file").write_text(f"{truth['id']}:{truth['epoch']}")
    monkeypatch.setenv("LINEAGE_CACHE_DIR", str(tmp_path / "cache"))
    read, runs = [], Table.runs
    monkeypatch.setattr(Table, "runs", lambda table, rows: read.extend(rows) or runs(table, rows))
    for expected in (1 + len(linked), 1):  # The first trace also fills the cache of links.
        read.clear()
        (writer,) = trace_checkpoint(tmp_path / "file", folder).writers
        assert (writer.run.name, len(read)) == (truth["run"], expected)


def test_a_trace_draws_itself_and_has_a_short_repr(tmp_path):
    write(tmp_path / "runs/<b>", training={"final_weights": hashes("AB")})
    write(tmp_path / "runs/child", training={"initial_weights": hashes("AB")})
    trace = trace_checkpoint(saved(tmp_path / "file", "AB"), tmp_path / "runs")
    assert repr(trace).endswith("file: written by <b>; ancestors: 0, descendants: 1>")
    assert "child of &lt;b&gt;" in trace._repr_html_()
