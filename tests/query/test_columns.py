import csv
import io
import time

import pytest

from lineage import LineageError
from lineage.query import load_run, rank_settings, select_runs
from lineage.query.table.metrics import lower_is_better
from lineage.run import (
    Artifact,
    Attempt,
    Dataset,
    Evaluation,
    Extremes,
    ParameterGroup,
    Source,
    Stage,
    Status,
)
from tests.query.making import COLLECTOR, as_json, lineage, write


def header(*arguments):
    return lineage("ls", *arguments).stdout.splitlines()[0].split()


def data(path, digest=None, size=100):
    return Dataset(size, (Source(path, digest=digest),))


def arrays(digest):
    return Dataset(
        8, pipeline=Stage("BatchDataset", children=(Stage("NumpySlicesDataset", {"digest": digest}),))
    )


def test_named_scores_and_best_epochs_are_columns(tmp_path):
    history = [
        Evaluation({"accuracy": value}, epoch=epoch) for epoch, value in ((3, 0.5), (4, 0.9), (5, 0.7))
    ]
    test = Evaluation(
        {"accuracy": 0.8},
        data("/test", "sha256:t"),
        epoch=4,
        checkpoint="/best.ckpt",
        other_weights=True,
        name="test",
    )
    write(
        tmp_path / "a",
        training={"epoch": 5, "loss_extremes": {"loss": Extremes(0.25, 2.0, 4, 1)}},
        evaluations=(*history, test),
        dropped_extremes={"accuracy": Extremes(0.1, 0.2, 1, 2)},
    )
    expected = {
        "metrics.accuracy": 0.7,
        "max.accuracy": 0.9,
        "max_epoch.accuracy": 4,
        "min.accuracy": 0.1,
        "min_epoch.accuracy": 1,
        "min.loss": 0.25,
        "min_epoch.loss": 4,
        "max.test.accuracy": 0.8,
        "metrics.test.accuracy": 0.8,
        "evaluations.test.checkpoint": "/best.ckpt",
        "evaluations.test.epoch": 4,
        "evaluations.test.dataset_path": "/test",
    }
    where = "max.accuracy > 0.8 and min_epoch.loss = 4 and test.accuracy = 0.8"
    assert as_json("ls", tmp_path, "--where", where, "--columns", ",".join(expected)) == [
        {"run": "a", **expected}
    ]
    assert as_json("ls", tmp_path)[0]["metrics"] == {"accuracy": 0.7, "test": {"accuracy": 0.8}}
    assert header(tmp_path)[:4] == ["run", "status", "metrics.accuracy", "metrics.test.accuracy"]
    assert rank_settings(tmp_path, "max.test.accuracy").lower_is_better is False
    assert rank_settings(tmp_path, "min.loss").lower_is_better is True


def test_networks_seeds_attempts_inputs_and_artifacts_are_columns(tmp_path):
    write(
        tmp_path / "a",
        training={
            "parameters": 10,
            "trained_parameters": 4,
            "seeds": {"manual_seed": 3},
            "dataset": arrays("ab12"),
        },
        attempts=(Attempt(Status.KILLED), Attempt(Status.COMPLETED)),
        inputs=(Artifact("/t.ckpt", "teacher", digest="sha256:1"), Artifact("/v.txt", "vocabulary")),
        artifacts=(Artifact("/model.om"),),
    )
    write(tmp_path / "b", training={"seeds": {}})
    names = "parameters,trained_parameters,seeds,attempts,inputs,artifacts,train_dataset_digest,tags"
    first, second = as_json("ls", tmp_path, "--columns", names)
    assert first == {
        "run": "a",
        "parameters": 10,
        "trained_parameters": 4,
        "seeds": None,
        "seeds.manual_seed": 3,
        "attempts": 2,
        "inputs.teacher": "sha256:1",
        "inputs.vocabulary": "/v.txt",
        "artifacts": ["/model.om"],
        "train_dataset_digest": "ab12",
        "tags": [],
    }
    assert second["seeds"] == "none set"
    assert select_runs(tmp_path, "not list_contains(tags, 'bad')").names == ["a", "b"]


def test_the_peak_of_a_warm_up_leads_in_the_table_and_in_importance(tmp_path):
    for number in range(40):
        peak = (0.01, 0.1)[number % 2]
        group = ParameterGroup(0.0, "WarmUpLR", 0.0, peak) if number > 3 else ParameterGroup(peak)
        training = {"learning_rate": group.learning_rate, "parameter_groups": (group,)}
        write(tmp_path / f"run_{number}", training=training, metrics={"accuracy": peak + number % 7 / 1000})
    assert header(tmp_path)[2:4] == ["max_learning_rate", "learning_rate"]
    assert header(tmp_path, "--limit", 4) == ["run", "metrics.accuracy", "learning_rate"]
    assert select_runs(tmp_path).column("max_learning_rate") == [0.01, 0.1] * 20
    assert as_json("ls", tmp_path)[-1]["learning_rate"] == 0.0
    first = rank_settings(tmp_path).settings[0]
    assert (first.name, first.best) == ("max_learning_rate", (0.1,))
    assert set(select_runs(COLLECTOR).column("max_learning_rate")) == {None}


def test_a_live_run_shows_its_steps_loss_last_sign_and_planned_epochs(tmp_path):
    training = {"epoch": 0, "planned_epochs": 90, "steps": 17, "loss": 2.5}
    write(tmp_path / "a", status=Status.RUNNING, updated=time.time(), training=training)
    write(tmp_path / "b", status=Status.RUNNING, updated=time.time(), training=training)
    names, row, _ = (line.split() for line in lineage("ls", tmp_path).stdout.splitlines())
    shown = dict(zip(names, row[:2] + row[2:5] + [" ".join(row[5:7])] + row[7:]))
    assert shown.pop("updated").startswith(time.strftime("%Y-"))
    assert shown == {
        "run": "a",
        "status": "running",
        "loss": "2.5",
        "epoch": "0",
        "planned_epochs": "90",
        "steps": "17",
    }


@pytest.mark.parametrize(
    ("one", "other", "named"),
    [
        (data("/a", "sha256:1"), data("/b", "sha256:2"), ["/a", "/b"]),
        (data("/a", "sha256:111"), data("/a", "sha256:222"), ["digest 111", "digest 222"]),
        (data("/a", "sha256:1", 100), data("/a", "sha256:1", 50), ["100 rows", "50 rows"]),
        (data("/a"), data("/b"), ["/a", "/b"]),
        (arrays("aa"), arrays("bb"), ["data in memory", "digest aa", "digest bb"]),
        (Dataset(100), Dataset(50), ["100 rows", "50 rows"]),
        (data("/a", "sha256:1"), data("/moved", "sha256:1"), []),
        (data("/a", "sha256:1"), data("/a", None, None), []),
        (data("/a", "sha256:1"), Dataset(), []),
    ],
)
@pytest.mark.parametrize("name", [None, "test"])
def test_ranking_by_a_metric_of_different_data_warns_and_names_the_data(tmp_path, one, other, named, name):
    for folder, dataset in (("x", one), ("y", other)):
        beside = Evaluation({"f1": 0.5}, data("/same", "sha256:0"), epoch=1, name=None if name else "extra")
        scored = Evaluation({"acc": 0.5}, dataset, epoch=1, name=name)
        write(tmp_path / folder, evaluations=(scored, beside), training={"loss": 1.0})
    key = f"{name}.acc" if name else "acc"
    for words in (
        ["ls", "--sort", f"-{key}", "--limit", 1],
        ["ls", "--sort", f"max.{key}"],
        ["ls", "--sort", key, "--group-by", "run"],
        ["importance", "--metric", key],
    ):
        warnings = [
            line for line in lineage(*words, tmp_path).stderr.splitlines() if "different data" in line
        ]
        assert len(warnings) == bool(named)
        assert all(text in warnings[0] for text in named)
    assert not lineage("ls", tmp_path, "--sort", "f1,loss").stderr
    assert not lineage("ls", tmp_path, "--sort", key, "--where", "run = 'x'").stderr


@pytest.mark.parametrize(
    ("lower", "names"),
    [
        (True, "val_losses rmsle L1 ce bpc valloss top1Error dice_loss WER FID epoch_loss min.loss.critic"),
        (True, "negative_log_likelihood brier_score test.MAE max.eval_loss cross_entropy l2_distance 损失"),
        (
            False,
            "Accuracy mIoU mAP@0.5 AP50 top5 F1 r2 cancer_auc l2_accuracy max.test.acc log_likelihood rougeL",
        ),
        (None, "score power loss_scale accuracy_drop neg_mse loss_dice max_epoch.accuracy grad_norm acc_std"),
        (None, "fpr_at_95_tpr fpr@tpr95 tpr@fpr time_to_accuracy accuracy_per_time acc_size_224 psnr_l1"),
    ],
)
def test_a_name_tells_which_way_is_better_or_that_this_is_not_known(lower, names):
    assert {name: lower_is_better(name) for name in names.split()} == dict.fromkeys(names.split(), lower)


def test_a_short_name_works_where_it_is_unambiguous(tmp_path):
    for name, value in (("a", 0.5), ("b", 0.9)):
        metrics = {"accuracy": value, "top": {"accuracy": 0, "k": 5}, "decay": 1}
        write(tmp_path / name, metrics=metrics, user={"aug": {"flip": True}, "decay": 2, "epoch": 7})
    found = as_json(
        "ls", tmp_path, "--sort", "-accuracy", "--where", "flip and K = 5", "--columns", "accuracy,aug,epoch"
    )
    assert found[0] == {"run": "b", "metrics.accuracy": 0.9, "user.aug.flip": True, "epoch": None}
    assert (
        "ambiguous: write metrics.decay or user.decay"
        in lineage("ls", tmp_path, "--sort", "decay", code=1).stderr
    )


def test_the_folder_defaults_to_runs_or_else_the_current_one(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "here" / "a").parent)
    assert [run["run"] for run in as_json("ls")] == ["a"]
    write(tmp_path / "here" / "runs" / "b", id="b2")
    assert [run["run"] for run in as_json("ls")] == select_runs().names == ["b"]
    assert (load_run("b").id, load_run("b@b").id) == ("b2", "b2")


@pytest.fixture
def used_again(tmp_path):
    for number, key in enumerate(["ab12", "ab34", "cd56"]):
        write(
            tmp_path / "twice",
            id=key,
            started=1.7e9 + number * 100,
            updated=1.7e9 + number * 100,
            training={"epoch": number},
        )
    write(tmp_path / "odd@ab", id="ef78", training={"epoch": 9})
    return tmp_path


def test_earlier_lists_every_training_under_a_name_that_other_commands_take(used_again):
    assert [run["run"] for run in as_json("ls", used_again)] == ["odd@ab", "twice"]
    listed = as_json("ls", used_again, "--earlier")
    assert [(run["run"], run["id"], run["epoch"]) for run in listed] == [
        ("odd@ab", "ef78", 9),
        ("twice@ab12", "ab12", 0),
        ("twice@ab34", "ab34", 1),
        ("twice", "cd56", 2),
    ]
    assert [as_json("show", used_again / run["run"])["id"] for run in listed] == [run["id"] for run in listed]
    (run,) = select_runs(used_again, "epoch = 1", earlier=True).runs()
    assert (run.name, run.id, run.folder) == ("twice@ab34", "ab34", str(used_again / "twice"))
    rows = csv.DictReader(io.StringIO(lineage("ls", used_again, "--earlier", "--format", "csv").stdout))
    assert len(list(rows)) == 4


def test_a_unique_start_of_an_id_names_a_training(used_again):
    assert [load_run(used_again / name).id for name in ("twice@ab3", "twice@c", "odd@ab@e")] == [
        "ab34",
        "cd56",
        "ef78",
    ]
    with pytest.raises(
        LineageError, match=r"several trainings whose id starts with ab; choose from ab12, ab34$"
    ):
        load_run(used_again / "twice@ab")
    with pytest.raises(
        LineageError, match="no training whose id starts with zz; choose from ab12, ab34, cd56"
    ):
        load_run(used_again / "twice@zz")


def test_another_writers_earlier_trainings_go_by_number(tmp_path):
    source = min((COLLECTOR / "mindspore-2.7.0").glob("*_lineage"))
    for second in (1, 2):
        (tmp_path / f"events.out.events.summary.{second}.0.host_lineage").write_bytes(source.read_bytes())
    assert select_runs(tmp_path, earlier=True).names == [".@#1", "."]
    assert load_run(f"{tmp_path}@#1").files == ("events.out.events.summary.1.0.host_lineage",)


def test_a_selection_draws_itself_with_recorded_markup_as_text(tmp_path):
    for number in range(70):
        write(tmp_path / f"run_{number}", metrics={"accuracy": number}, user={"<i>": f"<b>{number}"})
    selection = select_runs(tmp_path, sort="-accuracy")
    page = selection._repr_html_()
    assert (page.count("<tr>"), "<b>" in page, "<i>" in page) == (61, False, False)
    assert all(text in page for text in ("run_69", "&lt;b&gt;69", "the first 60"))
    assert repr(selection) == f"<Selection of 70 of the 70 runs in {tmp_path}>"
    assert "0 of the 70" in select_runs(tmp_path, limit=0)._repr_html_()
