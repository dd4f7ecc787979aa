"""What a real TensorBoard serves of the exported files."""

import math
import shutil
import struct
from urllib.parse import urlencode

import pytest

from lineage import LineageError, Status, read_curves
from lineage.exporting import export_tensorboard
from lineage.run import Evaluation, Training
from lineage.synthetic import generate
from tests.exporting.servers import ask, serving
from tests.exporting.storing import START, store
from tests.support.programs import ROOT
from tests.synthetic.generations import by_case, contents, manifest_in

ALL_STATUSES = ["STATUS_UNKNOWN", "STATUS_SUCCESS", "STATUS_FAILURE", "STATUS_RUNNING"]


def float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    base = tmp_path_factory.mktemp("runs")
    generate(base / "research", scenario="research", seed=0)
    generate(base / "awkward", scenario="awkward", seed=0, curves=True)
    shutil.copytree(next(ROOT.glob("fixtures/**/mindspore-2.10.0")), base / "collector")
    scores = [
        Evaluation({"f1": 0.5}, step=30, name="test"),
        Evaluation({"f1": 0.75}, step=10, epoch=1, name="test", other_weights=True),
    ]
    store(base / "went-back", evaluations=tuple(scores), training=Training(loss=1e300, steps=30))
    logs = tmp_path_factory.mktemp("logs")
    return base, logs, export_tensorboard(base, logs)


@pytest.fixture(scope="module", params=["true", "false"], ids=["rust-loader", "python-loader"])
def board(request, exported, tmp_path_factory):
    """Gives the HParams tab's rows by their names, and a function that gives a curve."""
    _, logs, done = exported

    def rows(url):
        query = {"allowedStatuses": ALL_STATUSES, "sliceSize": 100}
        return {
            each["name"]: each
            for each in ask(f"{url}/data/plugin/hparams/session_groups", query)["sessionGroups"]
        }

    seen = [None]

    def loaded(url):
        """It answers while it still reads, so this waits for two polls that agree."""
        seen.append(rows(url))
        return len(seen[-1]) == len(done.created) and seen[-1] == seen[-2]

    arguments = "--logdir", logs, "--load_fast", request.param
    with serving("tensorboard", arguments, tmp_path_factory.mktemp("board"), loaded) as url:
        yield (
            rows(url),
            lambda run, tag: ask(f"{url}/data/plugin/scalars/scalars?{urlencode({'run': run, 'tag': tag})}"),
        )


def results(row):
    return {each["name"]["tag"]: float(each["value"]) for each in row["metricValues"]}


@pytest.mark.system
def test_the_hparams_tab_has_each_runs_settings_scores_and_status(exported, board):
    statuses = {"completed": "STATUS_SUCCESS", "failed": "STATUS_FAILURE", "running": "STATUS_RUNNING"}
    for entry in manifest_in(exported[0] / "research")["runs"]:
        row = board[0][f"research/{entry['run']}"]
        for key in ("learning_rate", "optimizer", "epoch", "batch_size", "parameters", "status"):
            assert row["hparams"].get(key) == entry[key]
        assert row["hparams"]["user.dropout"] == entry["user"]["dropout"]
        expected = {tag: each["last"][1] for tag, each in entry["curves"].items()} or {"loss": entry["loss"]}
        assert results(row) == {tag: float32(value) for tag, value in expected.items()}
        (session,) = row["sessions"]
        assert (session["status"], session["startTimeSecs"]) == (statuses[entry["status"]], entry["started"])


@pytest.mark.system
def test_curves_keep_their_steps_and_times(exported, board):
    for tag in ("loss", "gradient_norm", "val.accuracy"):
        points = read_curves(exported[0] / "research/train_4", times=True)[tag]
        assert board[1]("research/train_4", tag) == [
            [time, step, float32(value)] for step, value, time in points
        ]
    assert board[1]("went-back", "test.f1") == [[START + 100, 10, 0.75]]
    assert [point[1:] for point in board[1]("went-back", "test.f1.history")] == [[10, 0.75], [30, 0.5]]


@pytest.mark.system
def test_awkward_values_arrive_as_they_were_or_as_text(exported, board):
    cases = by_case(manifest_in(exported[0] / "awkward"))
    rows = {case: board[0][f"awkward/{entry['run']}"] for case, entry in cases.items()}
    assert math.isnan(results(rows["nan-loss"])["Accuracy"])
    assert results(rows["infinite-loss"])["loss"] == results(board[0]["went-back"])["loss"] == math.inf
    assert results(rows["chinese"])["准确率"] == 0.875
    assert [rows[f"mixed-{kind}"]["hparams"]["user.mixed"] for kind in ("integer", "text", "others")] == [
        "8",
        "16",
        "true",
    ]
    assert rows["mixed-text"]["hparams"]["metrics.grade"] == "good"
    assert rows["huge-integers"]["hparams"]["user.past_double"] == "9007199254740993"
    assert (
        rows["ordinary"]["hparams"]["user.schedule.warmup"] is cases["ordinary"]["user"]["schedule"]["warmup"]
    )
    assert board[0]["collector"]["sessions"][0]["status"] == "STATUS_UNKNOWN"
    assert "loss" in results(board[0]["collector"])
    reported = "\n".join(exported[2].adapted)
    assert all(
        words in reported
        for words in ("user.mixed is written as text", "went-back: loss is too large", "test.f1.history")
    )


def test_exporting_again_rewrites_only_what_changed_and_keeps_other_files(export, tmp_path):
    runs, logs = tmp_path / "runs", tmp_path / "logs"
    store(runs / "a", [(1, {"loss": 2})], status=Status.RUNNING)
    store(runs / "deep/b", id="b", user={"wanted": 1})
    assert "2 new, 0 updated" in export("tensorboard", runs, "--output", logs).output
    (logs / "a/mine.txt").write_text("mine")
    before = contents(logs)
    store(runs / "a", [(1, {"loss": 2}), (2, {"loss": 1})])
    assert "0 new, 1 updated, 1 unchanged" in export("tensorboard", runs, "--output", logs).output
    after = contents(logs)
    assert [name for name in {*before, *after} if before.get(name) != after.get(name)] == [
        "a/events.out.tfevents.lineage"
    ]
    store(runs / "a", id="later", started=START + 500)
    assert export_tensorboard(runs, logs, earlier=True).created == ("a@abc123",)
    assert export_tensorboard(runs, tmp_path / "few", where="user.wanted = 1").created == ("deep/b",)


def test_an_output_that_cannot_be_used_is_explained(tmp_path):
    store(tmp_path / "runs/a")
    (tmp_path / "file").touch()
    for output, words in (
        (tmp_path / "file", "choose another output"),
        ("s3://bucket/logs", "give a local folder"),
    ):
        with pytest.raises(LineageError, match=words):
            export_tensorboard(tmp_path / "runs", output)


def test_runs_that_are_exported_one_by_one_stay_apart_under_their_names(tmp_path, monkeypatch):
    store(tmp_path / "a")
    store(tmp_path / "b", id="first")
    store(tmp_path / "b", id="later", started=START + 500)
    export_tensorboard(tmp_path / "a", tmp_path / "logs")
    monkeypatch.chdir(tmp_path / "b")
    export_tensorboard(".", tmp_path / "logs", earlier=True)
    assert sorted(path.name for path in (tmp_path / "logs").iterdir()) == ["a", "b", "b@first"]


def test_resources_have_a_group_of_their_own_and_a_step_spoils_no_column(tmp_path):
    store(tmp_path / "runs/trained", [(1, {"system.memory": 1024})], user={"size": 32})
    store(tmp_path / "runs/prepared", [(1, {"loss": 0.5})], id="def456", is_step=True, user={"size": "large"})
    done = export_tensorboard(tmp_path / "runs", tmp_path / "logs")
    trained, prepared = (
        next(tmp_path.glob(f"logs/{name}/*")).read_bytes() for name in ("trained", "prepared")
    )
    assert done.adapted == ()
    assert (b"system/memory" in trained, b"_hparams_" in trained) == (True, True)
    assert (b"step/loss" in prepared, b"_hparams_" in prepared) == (True, False)
