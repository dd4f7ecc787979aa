"""Steps, which are runs that trained nothing, beside trainings."""

import pytest

from lineage import read_run
from lineage.query import group_runs, rank_settings, select_runs
from lineage.run import Artifact, Attempt, Dataset, Evaluation, Resources, Run, Source, Status
from lineage.summary.run_file import RunFile
from tests.query.making import as_json, lineage, write, write_step
from tests.support import mindinsight


@pytest.fixture
def project(tmp_path):
    for seed, accuracy in ((1, 0.5), (2, 0.75)):
        training = {"seed": seed, "network": "Net", "learning_rate": 0.1}
        write(tmp_path / f"s{seed}", training=training, metrics={"accuracy": accuracy}, host="node")
    for number in range(3):
        scored = Evaluation({"accuracy": 0.99, "rows": number}, Dataset(9, (Source(f"/other{number}"),)))
        write_step(tmp_path / f"prepare{number}", user={"clip": number}, evaluations=(scored,), host="node")
    return tmp_path


def test_the_kind_tells_trainings_from_steps(project):
    assert select_runs(project, "kind = 'training'").names == ["s1", "s2"]
    assert [row["kind"] for row in as_json("ls", project)] == ["step"] * 3 + ["training"] * 2
    assert as_json("show", project / "prepare0")["kind"] == "step"


@pytest.mark.parametrize(
    ("order", "first"), [("-accuracy", "s2"), ("accuracy", "s1"), ("-max.accuracy", "s2")]
)
def test_steps_come_last_in_the_order_of_a_metric(project, order, first):
    result = lineage("ls", project, "--sort", order, "--columns", "kind")
    assert result.stdout.split()[2:6] == [first, "training", "s1" if first == "s2" else "s2", "training"]
    assert not result.stderr


def test_steps_alone_are_sorted_and_averaged_as_any_runs(project):
    assert select_runs(project, "kind = 'step'", "-rows").names == ["prepare2", "prepare1", "prepare0"]
    assert select_runs(project, sort="-rows", limit=1).names == ["prepare2"]
    assert group_runs(project, "host", where="clip >= 0").rows()[0]["mean"]["metrics.rows"] == 1
    assert [row["count"] for row in group_runs(project, "kind").rows()] == [3, 2]


@pytest.mark.parametrize("words", [["--across-seeds"], ["--group-by", "host"]])
def test_steps_are_in_no_average(project, words):
    (group,) = as_json("ls", project, *words)
    assert (group["runs"], group["mean"]["metrics.accuracy"]) == (["s1", "s2"], 0.625)
    assert "3 steps are left out" in lineage("ls", project, *words).stderr


def test_steps_choose_no_column_are_never_bold_and_have_no_importance(project):
    assert lineage("ls", project).stdout.splitlines()[0].split() == [
        "run",
        "kind",
        "metrics.accuracy",
        "seed",
    ]
    latex = lineage("ls", project, "--columns", "accuracy", "--format", "latex").stdout
    assert [line for line in latex.splitlines() if "textbf" in line] == [r"s2 & \textbf{0.75} \\"]
    importance = rank_settings(project)
    assert (importance.metric, importance.runs) == ("metrics.accuracy", 2)


def test_each_step_in_a_folder_is_a_run_and_an_evaluation_joins_the_training(tmp_path):
    write(tmp_path, id="trained")
    write_step(tmp_path, id="first", user={"clip": 1})
    write_step(tmp_path, id="second", user={"clip": 2})
    RunFile(tmp_path).write(Run(id="scored", evaluations=(Evaluation({"accuracy": 0.5}),)))
    run = read_run(tmp_path)
    assert [(each.id, each.user, each.metrics) for each in (*run.earlier, run)] == [
        ("trained", {}, {"accuracy": 0.5}),
        ("first", {"clip": 1}, {}),
        ("second", {"clip": 2}, {}),
    ]


@pytest.mark.parametrize(("own", "later", "count"), [((), (), 0), ((), ("tar ran",), 1), ((), None, 1)])
def test_a_later_process_hides_neither_what_the_training_read_nor_its_own_gaps(tmp_path, own, later, count):
    first, second = Artifact("/data.npy", digest="1", time=1.0), Artifact("/data.npy", digest="2", time=2.0)
    write(tmp_path, inputs=(first,), unseen=own)
    scored = Run(id="b2", evaluations=(Evaluation({"accuracy": 0.5}),), inputs=(second,), unseen=later)
    RunFile(tmp_path).write(scored, joins="a1")
    run = read_run(tmp_path)
    assert (run.inputs, len(run.unseen)) == ((first, second), count)


def test_device_hours_leave_out_the_wait_between_attempts_and_groups_total_them(tmp_path):
    attempts = (Attempt(started=0.0, updated=1800.0), Attempt(started=86400.0, updated=90000.0))
    write(tmp_path / "a", started=0.0, updated=90000.0, attempts=attempts, training={"device_num": 8})
    used = Resources(peak_memory=3 << 29)
    write(tmp_path / "b", started=0.0, updated=7200.0, training={"device_num": 1}, resources=used)
    write(tmp_path / "c", status=Status.FAILED)
    write(tmp_path / "d", started=0.0, updated=46800.0, training={"device_num": 1}, host="other")
    assert select_runs(tmp_path).column("device_hours") == [12, 2, None, 13]
    assert select_runs(tmp_path, "peak_memory > 1e9").column("peak_memory") == [3 << 29]
    assert "1.5 GiB" in lineage("ls", tmp_path, "--columns", "peak_memory").stdout
    most, _ = as_json("ls", tmp_path, "--group-by", "host", "--sort", "-device_hours")
    assert (most["device_hours"], most["n"]["device_hours"]) == (14, 2)
    assert "14 (n=2)" in lineage("ls", tmp_path, "--group-by", "host").stdout


@pytest.mark.system
def test_mindinsight_shows_every_training_with_its_own_values_and_no_step(project):
    scored = (Evaluation({"accuracy": 0.99}),)
    write_step(project / "s1", id="later", started=1.8e9, user={"clip": 1}, evaluations=scored)
    write_step(project / "bare")
    rows = mindinsight.by_run(mindinsight.filter_summary_lineage(project))
    shown = {
        name: (row["model_lineage"]["metric"], row["model_lineage"]["user_defined"])
        for name, row in rows.items()
    }
    assert shown == {"./s1": ({"accuracy": 0.5}, {}), "./s2": ({"accuracy": 0.75}, {})}
