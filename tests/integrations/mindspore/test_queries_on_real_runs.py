"""The queries on real trainings. The expected values are those that the trainings themselves saw."""

import importlib.util
import shutil
import statistics
from types import SimpleNamespace

import pytest

from lineage import EvalLineage, Recorder, TrainLineage
from tests.integrations.mindspore.tiny import (
    Callback,
    Losses,
    Tiny,
    data,
    ds,
    model,
    momentum,
    ms,
    np,
    rows,
    saver,
)
from tests.query.making import as_json, lineage

pytestmark = pytest.mark.mindspore
RATES, SEEDS = (0.5, 0.01), (1, 2, 3)


def table(folder, count):
    """A dataset of one file, with the tiny network's rows."""
    folder.mkdir(parents=True)
    lines = [",".join(map(str, [*inputs, label])) for inputs, label in rows(count)]
    (folder / "rows.csv").write_text("\n".join(lines) + "\n")
    return folder / "rows.csv"


def read(file):
    source = ds.CSVDataset(
        str(file), column_defaults=[0.0] * 4 + [0], column_names=list("abcdy"), shuffle=False
    )
    source = source.map(
        lambda *cells: np.array(cells, np.float32), list("abcd"), ["x"], num_parallel_workers=1
    )
    return source.project(["x", "y"]).batch(4)


def fit(folder, file, seed, rate=0.1, start=None, epochs=2):
    ms.set_seed(seed)
    net, losses = Tiny(), Losses()
    if start:
        ms.load_param_into_net(net, ms.load_checkpoint(str(start)))
    trained = model(net, momentum(net, rate), {"accuracy", "loss"})
    recorder = TrainLineage(folder, raise_exception=True)
    trained.train(epochs, read(file), [saver(folder), losses, recorder], dataset_sink_mode=False)
    return SimpleNamespace(
        net=net, model=trained, loss=losses.seen[-1], checkpoint=folder / f"net-{epochs}_3.ckpt"
    )


def score(folder, trained, file, name=None):
    callbacks = [EvalLineage(folder, raise_exception=True, name=name)]
    return trained.eval(read(file), callbacks=callbacks, dataset_sink_mode=False)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A sweep on clean data. And on bad data a teacher, with a fine-tuning and a student of that."""
    home = tmp_path_factory.mktemp("lab")
    runs = home / "runs"
    clean, bad, test = (
        table(home / name, count) for name, count in (("clean", 10), ("bad", 11), ("test", 9))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        ms.set_context(mode=ms.PYNATIVE_MODE)
        sweep = {}
        for rate in RATES:
            for seed in SEEDS:
                folder = runs / f"sweep/lr{rate}_s{seed}"
                sweep[rate, seed] = fit(folder, clean, seed, rate)
                sweep[rate, seed].scores = score(folder, sweep[rate, seed].model, test, "test")
        score(runs / "sweep/lr0.5_s1", sweep[0.5, 1].model, bad, "other")
        # The first of these shares its seed, and so its initial weights, with two runs of the sweep.
        base = fit(runs / "base", bad, 1)
        base.scores = score(runs / "base", base.model, test)
        tuned = fit(runs / "tuned", clean, 5, start=base.checkpoint)
        score(runs / "tuned", tuned.model, clean)
        with Recorder(runs / "student", raise_exception=True) as run:
            run.log_input(shutil.copy(tuned.checkpoint, home / "teacher.ckpt"), "teacher")
            fit(runs / "student", clean, 6)
        (home / "predictions.txt").write_text("0 1 2\n")
        Recorder(runs / "student", raise_exception=True).log_artifact(home / "predictions.txt")
    return SimpleNamespace(
        home=home, runs=runs, clean=clean, bad=bad, test=test, sweep=sweep, base=base, tuned=tuned
    )


def test_means_and_deviations_over_seeds_are_those_of_the_scores_that_the_script_saw(lab):
    groups = as_json("ls", lab.runs / "sweep", "--across-seeds", "--sort", "-learning_rate")
    assert [(each["learning_rate"], each["count"]) for each in groups] == [(0.5, 3), (0.01, 3)]
    for group, rate in zip(groups, RATES):
        members = [lab.sweep[rate, seed] for seed in SEEDS]
        for column, values in {
            "loss": [each.loss for each in members],
            "metrics.test.loss": [each.scores["loss"] for each in members],
            "metrics.test.accuracy": [each.scores["accuracy"] for each in members],
        }.items():
            assert group["mean"][column] == pytest.approx(statistics.mean(values), abs=1e-6)
            assert group["std"][column] == pytest.approx(statistics.stdev(values), abs=1e-6)


def test_runs_on_other_data_or_with_a_parent_or_a_teacher_are_no_seeds_of_each_other(lab):
    groups = as_json("ls", lab.runs, "--across-seeds", "--where", "learning_rate = 0.1")
    assert [each["runs"] for each in groups] == [["base"], ["student"], ["tuned"]]


def test_bad_data_leads_to_those_that_read_it_and_to_their_descendants_alone(lab):
    copy = shutil.copy(lab.bad, lab.home / "renamed.csv")
    for path in (lab.bad, lab.bad.parent, copy):
        found = {each["run"]: each for each in as_json("impact", path, lab.runs)["runs"]}
        assert {name: [hop["run"] for hop in each["way"]] for name, each in found.items()} == {
            "base": ["base"],
            "sweep/lr0.5_s1": ["sweep/lr0.5_s1"],
            "tuned": ["base", "tuned"],
            "student": ["base", "tuned", "student"],
        }
        assert (found["base"]["uses"], found["sweep/lr0.5_s1"]["uses"]) == (["trained on"], ["scored on"])
        assert str(lab.home / "predictions.txt") in found["student"]["artifacts"]
        assert str(lab.tuned.checkpoint) in found["tuned"]["checkpoints"]


def test_a_checkpoint_leads_to_the_runs_that_came_of_it(lab):
    def affected(checkpoint):
        return [(each["run"], each["uses"]) for each in as_json("impact", checkpoint, lab.runs)["runs"]]

    assert affected(lab.base.checkpoint) == [("tuned", ["started from"]), ("student", [])]
    assert affected(lab.tuned.checkpoint) == [("student", ["read as teacher"])]
    assert affected(lab.runs / "base/net-1_3.ckpt") == []


def test_ls_names_a_parent_that_nobody_named(lab):
    listed = as_json("ls", lab.runs, "--columns", "parent,parent_run", "--where", "parent is not null")
    assert listed == [{"run": "tuned", "parent": str(lab.base.checkpoint), "parent_run": "base"}]


def test_an_artifact_leads_back_through_the_teacher(lab):
    trace = as_json("trace", shutil.copy(lab.home / "predictions.txt", lab.home / "sent.txt"), lab.runs)
    assert [(each["run"], each["by"]) for each in trace["writers"]] == [("student", "digest")]
    assert [(each["run"], each["role"]) for each in trace["ancestors"]] == [
        ("tuned", "teacher"),
        ("base", None),
    ]
    findings = as_json("verify", lab.runs / "student")["findings"]
    assert {each["state"] for each in findings} == {"same"}
    assert {"artifact", "input", "checkpoint", "data"} <= {each["kind"] for each in findings}


@pytest.mark.parametrize("kind", ["MINDIR", "ONNX", "safetensors"])
def test_an_export_that_nobody_logged_leads_to_its_run_and_its_score(lab, tmp_path, kind):
    path = tmp_path / f"shipped.{kind.lower()}"
    if kind != "safetensors":
        ms.export(
            lab.base.net,
            ms.Tensor(np.ones((1, 4), np.float32)),
            file_name=str(tmp_path / "shipped"),
            file_format=kind,
        )
    elif hasattr(ms, "ckpt_to_safetensors") and importlib.util.find_spec("safetensors"):
        ms.save_checkpoint(lab.base.net, str(path), format="safetensors")
    else:
        pytest.skip("this MindSpore writes no safetensors")
    trace = as_json("trace", path, lab.runs)
    (writer,) = trace["writers"]
    assert (writer["run"], writer["by"], writer["epoch"]) == ("base", "weights", 2)
    assert writer["metrics"] == pytest.approx(lab.base.scores)
    assert [each["run"] for each in trace["descendants"]] == ["tuned", "student"]


def test_a_ranking_names_the_datasets_only_where_they_differ(lab):
    assert "different data" not in lineage("ls", lab.runs, "--sort", "-test.accuracy").stderr
    warning = lineage("ls", lab.runs, "--sort", "-metrics.accuracy").stderr
    assert str(lab.test) in warning
    assert str(lab.clean) in warning


def test_the_file_that_was_saved_after_the_best_score_has_that_score(tmp_path):
    folder, best, seen = tmp_path / "runs/a", tmp_path / "best.ckpt", []
    net = Tiny()
    optimizer = momentum(net, 0.5)
    trained = model(net, optimizer, {"loss"})
    with Recorder(folder, raise_exception=True) as run:

        class SaveBest(Callback):
            def on_train_epoch_end(self, run_context):
                seen.append(trained.eval(data(), dataset_sink_mode=False)["loss"])
                run.log_metrics({"error": seen[-1]}, name="val")
                if seen[-1] == min(seen):
                    ms.save_checkpoint(net, str(best))
                    run.log_checkpoint(best)
                if len(seen) == 2:  # From here on it only gets worse.
                    optimizer.learning_rate.set_data(ms.Tensor(-1.0, ms.float32))

        callbacks = [TrainLineage(folder, raise_exception=True), SaveBest()]
        trained.train(4, data(), callbacks, dataset_sink_mode=False)
    epoch = seen.index(min(seen)) + 1
    assert epoch < 4
    (writer,) = as_json("trace", best, tmp_path / "runs")["writers"]
    assert (writer["epoch"], writer["metrics"]) == (epoch, {"val": {"error": min(seen)}})
    (row,) = as_json("ls", tmp_path / "runs", "--columns", "val.error,min.val.error,min_epoch.val.error")
    assert list(row.values()) == ["a", seen[-1], min(seen), epoch]


def test_a_copy_of_a_run_is_checked_and_not_its_original(lab, tmp_path):
    copy = shutil.copytree(lab.runs / "base", tmp_path / "copy")
    assert as_json("verify", copy)["ok"]
    (copy / "net-1_3.ckpt").unlink()
    findings = as_json("verify", copy, code=1)["findings"]
    assert [(each["path"], each["state"]) for each in findings if each["state"] != "same"] == [
        (str(copy / "net-1_3.ckpt"), "missing")
    ]


def test_a_folder_that_was_used_twice_names_both_trainings_and_the_layer_that_changed(tmp_path):
    folder = tmp_path / "runs/a"
    for classes in (3, 5):
        with Recorder(folder, raise_exception=True) as run:
            run.describe(Tiny(classes))
            run.log_epoch(1.0)
    first, second = as_json("ls", tmp_path / "runs", "--earlier", "--columns", "id,parameters")
    assert [each["parameters"] for each in (first, second)] == [4 * 6 + 6 + 7 * 3, 4 * 6 + 6 + 7 * 5]
    assert (first["run"], second["run"]) == (f"a@{first['id']}", "a")
    differences = as_json("diff", f"{folder}@{first['id'][:6]}", folder)["differences"]
    assert [each["name"] for each in differences if each["name"].startswith("layers")] == ["layers.head"]


def test_a_resumed_job_is_one_run_and_not_its_own_parent(lab, tmp_path):
    folder = tmp_path / "runs/a"
    first = fit(folder, lab.clean, 7)
    fit(folder, lab.clean, 7, start=first.checkpoint, epochs=1)
    listed = as_json("ls", tmp_path / "runs", "--earlier", "--columns", "attempts,epoch,steps,parent")
    assert listed == [{"run": "a", "attempts": 2, "epoch": 3, "steps": 9, "parent": None}]
    trace = as_json("trace", first.checkpoint, tmp_path / "runs")
    assert ([each["epoch"] for each in trace["writers"]], trace["descendants"]) == ([2], [])
    (affected,) = as_json("impact", first.checkpoint, tmp_path / "runs")["runs"]
    assert affected["uses"] == ["resumed from"]
    assert as_json("verify", folder)["ok"]
