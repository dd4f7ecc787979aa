"""What a real MLflow server gives back of the exported runs."""

import itertools
import math
import shutil
import sys

import pytest

from lineage import LineageError, Status, read_curves
from lineage.exporting import export_mlflow
from lineage.run import Attempt, Checkpoint, Dataset, Evaluation, Source, Training
from lineage.synthetic import generate
from tests.exporting.servers import ask, serving
from tests.exporting.storing import START, store
from tests.support.programs import free_port, unavailable
from tests.synthetic.generations import by_case, manifest_in

pytestmark = pytest.mark.system
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {**QUIET, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}.items():
            patch.setenv(name, value)
        try:
            import mlflow  # noqa: F401
        except ImportError:
            unavailable("MLflow's client is not installed")
        folder = tmp_path_factory.mktemp("mlflow")
        arguments = "server", "--backend-store-uri", f"sqlite:///{folder}/mlflow.db", "--workers", 1

        def ready(url):
            return ask(f"{url}/api/2.0/mlflow/experiments/get?experiment_id=0")

        with serving("mlflow", arguments, folder, ready, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as url:
            yield url


class Experiment:
    def __init__(self, server, name, base):
        from mlflow import MlflowClient

        self.server, self.name, self.base, self.client = server, name, base, MlflowClient(server)

    def export(self, **options):
        return export_mlflow(self.base, self.server, experiment=self.name, **options)

    def runs(self):
        found = self.client.search_runs([self.client.get_experiment_by_name(self.name).experiment_id])
        by_name = {run.info.run_name: run for run in found}
        assert len(by_name) == len(found)
        return by_name

    def curve(self, run, name):
        points = self.client.get_metric_history(run.info.run_id, name)
        return sorted((each.step, each.value, each.timestamp) for each in points)


@pytest.fixture
def experiment(server, tmp_path, request):
    return Experiment(server, request.node.name, tmp_path)


def contexts(run):
    return {each.tags[0].value: each.dataset.name for each in run.inputs.dataset_inputs}


def test_the_command_sends_settings_scores_curves_tags_datasets_and_parents(experiment, export):
    generate(experiment.base, 14, scenario="research", seed=0)
    arguments = (
        "mlflow",
        experiment.base,
        "--tracking-uri",
        experiment.server,
        "--experiment",
        experiment.name,
    )
    assert export(*arguments).output.endswith(": 14 new, 0 updated, 0 unchanged.\n")
    runs, cases = experiment.runs(), by_case(manifest_in(experiment.base))
    for entry in cases.values():
        run = runs[entry["run"]]
        assert run.data.metrics == {tag: each["last"][1] for tag, each in entry["curves"].items()}
        assert (run.info.status, run.info.start_time) == (
            {"completed": "FINISHED", "running": "RUNNING"}[entry["status"]],
            1000 * entry["started"],
        )
        for key in ("optimizer", "learning_rate", "batch_size", "parameters"):
            assert run.data.params[key] == str(entry[key])
        assert run.data.params["user.dropout"] == str(entry["user"]["dropout"])
        parent = runs[entry["parent"]].info.run_id if entry["parent"] else None
        assert run.data.tags.get("mlflow.parentRunId") == parent
        assert contexts(run) == {
            "training": entry["train_dataset_path"],
            "evaluation": entry["train_dataset_path"].replace("train", "test"),
            **{name: each["dataset"] for name, each in entry["scores"].items()},
        }
    tags = {case: runs[entry["run"]].data.tags for case, entry in cases.items()}
    assert tags["distilled"]["lineage.parent.teacher_id"] == runs["train_1"].info.run_id
    assert [name[12:] for name in sorted(tags["tagged"]) if name.startswith("lineage.tag.")] == cases[
        "tagged"
    ]["tags"]
    assert tags["tagged"]["mlflow.note.content"] == cases["tagged"]["note"]
    for tag in ("loss", "val.accuracy"):
        points = read_curves(experiment.base / "train_4", times=True)[tag]
        assert experiment.curve(runs["train_4"], tag) == [
            (step, value, round(1000 * time)) for step, value, time in points
        ]

    assert export(*arguments).output.endswith(": 0 new, 0 updated, 14 unchanged.\n")
    assert experiment.export(where="run = 'train_11'").unchanged == ("train_11",)


def test_names_and_values_past_the_limits_are_adapted_and_reported(experiment, caplog):
    long = "图像" * 7000
    user = {
        "a@b": 1,
        "a_b": 2,
        "a#b": 3,
        "../up": 4,
        "x" * 300: 5,
        "x" * 301: 6,
        "long": long,
        "nul": "a\0b",
        "": 7,
    }
    user |= {f"big{number}": long[:6000] for number in range(30)} | {
        f"n{number}": number for number in range(120)
    }
    metrics = {
        "mAP@0.5": 0.1 + 0.2,
        "ppl": math.inf,
        "nan": math.nan,
        "grade": "good",
        "loss": 3,
        "准确率": 1,
    }
    training = Training(loss=math.nan, steps=1200)
    points = [(step, {"loss": step}) for step in range(1100)]
    points += [(1100, {"own": 1.0}), (1101, {"own": math.nan}), (1102, {"own": math.nan})]
    store(experiment.base / "a", points, user=user, training=training, evaluations=(Evaluation(metrics),))
    done = experiment.export()
    run = experiment.runs()["a"]
    params, scores = run.data.params, run.data.metrics
    assert (params["user.a_b"], params["user.nul"], params["user.big29"], params["user.n119"]) == (
        "2",
        "a\\0b",
        long[:6000],
        "119",
    )
    assert sorted(
        value for name, value in params.items() if len(value) == 1 and "user.n" not in name
    ) == list("1234567")
    parts = [params[f"user.long{part}"] for part in ("", ".part2", ".part3")]
    assert "".join(part.removesuffix(" [continued]") for part in parts) == long
    assert (scores["mAP_0.5"], scores["ppl"], scores["eval_loss"], scores["准确率"]) == (
        0.1 + 0.2,
        sys.float_info.max,
        3,
        1,
    )
    assert [name for name in sorted(scores) if math.isnan(scores[name])] == ["loss", "nan", "own"]
    assert (run.data.tags["lineage.metrics.grade"], len(experiment.curve(run, "loss"))) == ("good", 1101)
    for words in (
        "'mAP@0.5', which becomes 'mAP_0.5'",
        "user.long is over 6000",
        "ppl is infinite",
        "user.nul",
        "user.a#b",
    ):
        assert any(words in each and each in caplog.text for each in done.adapted), words

    store(
        experiment.base / "a",
        points,
        user=user,
        training=training,
        evaluations=(Evaluation(metrics),),
        host="new",
    )
    assert experiment.export().updated == ("a",)
    again = experiment.runs()["a"]
    assert [point[0] for point in experiment.curve(again, "own")] == [1100, 1101, 1102]
    assert (again.info.run_id, len(experiment.curve(run, "loss"))) == (run.info.run_id, 1101)


def test_a_live_run_is_brought_up_to_date_in_place(experiment):
    folder, data = experiment.base / "a", Dataset(10, (Source("/data"),))
    first = Training(epoch=1, steps=2, loss=0.123456789, dataset=data)
    store(folder, [(1, {"loss": 1})], status=Status.RUNNING, training=first, job_id="job")
    experiment.export()
    before = experiment.runs()["a"]
    assert (before.info.status, before.data.tags["lineage.epoch"], contexts(before)) == ("RUNNING", "1", {})
    experiment.client.set_tag(before.info.run_id, "mlflow.note.content", "written in MLflow")

    data = Dataset(10, (Source("/data", digest=f"sha256:{'ab' * 32}"),))
    points = [(1, {"loss": 1}), (2, {"loss": 0.123456789}), (3, {"loss": 0.0625})]
    for time, score in enumerate((0.5, 0.25, 0.5), START):
        scored = Evaluation({"f1": score}, data, time, step=3)
        store(
            folder,
            points,
            training=Training(epoch=2, steps=3, loss=0.0625, dataset=data),
            evaluations=(scored,),
        )
        assert experiment.export().updated == ("a",)
        assert experiment.runs()["a"].data.metrics["f1"] == score
    folder.rename(experiment.base / "renamed")
    experiment.export()
    (after,) = experiment.runs().values()
    assert (after.info.run_id, after.info.run_name) == (before.info.run_id, "renamed")
    assert (after.info.status, after.info.end_time, after.data.params["epoch"]) == (
        "FINISHED",
        1000 * (START + 100),
        "2",
    )
    assert [point[:2] for point in experiment.curve(after, "loss")] == [(1, 1), (2, 0.123456789), (3, 0.0625)]
    assert (contexts(after), after.data.tags["mlflow.note.content"]) == (
        {"training, evaluation": "/data"},
        "written in MLflow",
    )
    assert not {"lineage.epoch", "lineage.job_id"} & set(after.data.tags)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"user": {"rate": 2}}, "user.rate has changed"),
        (
            {
                "points": [(1, {"loss": 3}), (2, {"loss": 1.5}), (4, {"loss": 1})],
                "attempts": (Attempt(), Attempt()),
            },
            "taken back",
        ),
    ],
)
def test_what_mlflow_cannot_change_is_replaced_and_not_left_wrong(experiment, change, reason):
    first = {"user": {"rate": 1}, "points": [(1, {"loss": 3}), (2, {"loss": 2}), (3, {"loss": 2})]}
    store(experiment.base / "a", **first)
    experiment.export()
    experiment.client.set_tag(experiment.runs()["a"].info.run_id, "team", "vision")
    store(experiment.base / "a", **(second := {**first, **change}))
    assert reason in "".join(experiment.export().adapted)
    run = experiment.runs()["a"]
    assert (run.data.params["user.rate"], run.data.tags["team"]) == (str(second["user"]["rate"]), "vision")
    assert [point[:2] for point in experiment.curve(run, "loss")] == [
        (step, each["loss"]) for step, each in second["points"]
    ]


def test_copies_stay_apart_and_a_training_whose_folder_was_used_again_is_finished(experiment):
    store(experiment.base / "a", status=Status.RUNNING)
    shutil.copytree(experiment.base / "a", experiment.base / "copy")
    assert experiment.export().created == ("a", "copy")
    assert experiment.export(where="run = 'copy'").unchanged == ("copy",)
    shutil.rmtree(experiment.base / "copy")
    store(experiment.base / "a", status=Status.INTERRUPTED)
    store(experiment.base / "a", id="later", started=START + 500)
    experiment.export()
    statuses = {name: run.info.status for name, run in experiment.runs().items()}
    assert statuses == {"a@abc123": "KILLED", "a": "FINISHED", "copy": "RUNNING"}
    experiment.base /= "a"
    experiment.export()
    assert set(experiment.runs()) == set(statuses)


def test_an_export_that_is_interrupted_after_any_request_is_completed_by_the_next(experiment, monkeypatch):
    from mlflow.store.tracking.rest_store import RestStore

    file = Checkpoint("/out/a.ckpt", digest="sha256:a")
    training = Training(epoch=1, dataset=Dataset(5, (Source("/data"),)), checkpoints=(file,))
    store(experiment.base / "a", [(1, {"loss": 2}), (2, {"loss": 1})], training=training)
    store(experiment.base / "b", id="b", started=START + 200, training=Training(parent=file))
    call, allowed = RestStore._call_endpoint, [math.inf]

    def call_and_lose_the_answer(*arguments, **options):
        answer = call(*arguments, **options)
        allowed[0] -= 1
        if not allowed[0]:
            raise KeyboardInterrupt
        return answer

    monkeypatch.setattr(RestStore, "_call_endpoint", call_and_lose_the_answer)
    for requests in itertools.count(1):
        experiment.name, allowed[0] = f"interrupted-{requests}", requests
        try:
            experiment.export()
            break
        except KeyboardInterrupt:
            experiment.export()
        (_, parent), (_, child) = sorted(experiment.runs().items())
        assert [point[:2] for point in experiment.curve(parent, "loss")] == [(1, 2), (2, 1)]
        assert (parent.data.params["epoch"], contexts(parent)) == ("1", {"training": "/data"})
        assert (parent.info.status, child.info.status) == ("FINISHED", "FINISHED")
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert requests > 10


def test_failures_are_one_line_without_the_password(experiment, export, monkeypatch):
    store(experiment.base / "a")
    result = export(
        "mlflow", experiment.base, "--tracking-uri", f"http://me:hunter22@127.0.0.1:{free_port()}"
    )
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert "check the tracking URI" in result.output
    assert "hunter22" not in result.output
    experiment.client.delete_experiment(experiment.client.create_experiment(experiment.name))
    with pytest.raises(LineageError, match="was deleted; restore it"):
        experiment.export()
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(LineageError, match="the 'mlflow' extra"):
        experiment.export()


def test_runs_on_parts_of_one_folder_each_show_their_own_rows(experiment):
    for rows in (5000, 50_000):
        data = Dataset(rows, (Source("/data", digest=f"sha256:{'ab' * 32}"),))
        store(experiment.base / str(rows), id=f"id{rows}", training=Training(dataset=data))
    experiment.export()
    profiles = {name: run.inputs.dataset_inputs[0].dataset.profile for name, run in experiment.runs().items()}
    assert profiles == {"5000": '{"num_rows": 5000}', "50000": '{"num_rows": 50000}'}


def test_resources_are_system_metrics_and_a_steps_metrics_stand_apart(experiment):
    points = [(1, {"accuracy": 0.5, "system.memory": 1024})]
    store(experiment.base / "trained", points)
    store(experiment.base / "prepared", points, id="def456", is_step=True)
    experiment.export()
    assert {name: run.data.metrics for name, run in experiment.runs().items()} == {
        "trained": {"accuracy": 0.5, "system/memory": 1024},
        "prepared": {"step/accuracy": 0.5, "system/memory": 1024},
    }
