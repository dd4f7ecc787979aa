import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lineage.query import diff_runs
from lineage.run import (
    Artifact,
    Attempt,
    Code,
    Dataset,
    Environment,
    Evaluation,
    Failure,
    Layer,
    Operation,
    ParameterGroup,
    Run,
    Source,
    Stage,
    Status,
    Training,
)
from lineage.values import flatten
from tests.query.making import COLLECTOR, as_json, lineage, write
from tests.support.programs import environment


def changes(*runs, **options):
    return [(each.name, each.change, *each.values) for each in diff_runs(runs, **options).differences]


def piped(text):
    """A run whose map stage has these operations, written as `Name` or `Name=size`."""
    words = (word.partition("=") for word in text.split())
    operations = tuple(Operation(name, {"size": int(size)} if size else {}) for name, _, size in words)
    stage = Stage("MapDataset", operations=operations, children=(Stage("MnistDataset"),))
    return Run(training=Training(dataset=Dataset(pipeline=stage)))


def reading(path, digest):
    pipeline = Stage("MnistDataset", {"dataset_dir": path})
    return Run(training=Training(dataset=Dataset(10, (Source(path, digest=digest),), pipeline)))


def test_exactly_the_values_that_differ_in_the_manifest_are_listed(sweep):
    folder, manifest = sweep
    keys = (
        "network",
        "optimizer",
        "loss_function",
        "learning_rate",
        "epoch",
        "batch_size",
        "loss",
        "user",
        "metrics",
    )
    for start in range(0, 12, 3):
        runs = manifest["runs"][start : start + 3]
        flat = [flatten({key: run[key] for key in keys}) for run in runs]
        expected = {name: [each[name] for each in flat] for name in flat[0]}
        found = as_json("diff", *(folder / run["run"] for run in runs))["differences"]
        assert {each["name"]: each["values"] for each in found if each["name"] in expected} == {
            name: values for name, values in expected.items() if len(set(values)) > 1
        }


def test_no_awkward_run_differs_from_itself(awkward):
    folder, manifest = awkward
    for run in manifest["runs"]:
        assert changes(folder / run["run"], folder / run["run"], everything=True) == []


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("A B", "A X B", [("pipeline.X", "added", None, 3)]),
        ("A B C", "A C", [("pipeline.B", "removed", 3, None)]),
        ("A B C D", "B C D A", [("pipeline.A", "moved", 2, 5)]),
        ("A=1 B", "A=2 B", [("pipeline.A.size", "changed", 1, 2)]),
        ("A=1 B C", "B C A=2", [("pipeline.A", "moved", 2, 4), ("pipeline.A.size", "changed", 1, 2)]),
        ("A=1 B A=2", "B A=2", [("pipeline.A", "removed", 2, None)]),
        ("A=1 B A=2", "A=1 B A=3", [("pipeline.A_2.size", "changed", 2, 3)]),
        ("A B A", "B A", [("pipeline.A", "removed", 2, None)]),
    ],
)
def test_pipelines_are_compared_operation_by_operation(before, after, expected):
    assert changes(piped(before), piped(after)) == expected


def test_an_operation_that_two_runs_add_is_one_operation():
    assert changes(piped("A"), piped("A X=1"), piped("A X=2")) == [
        ("pipeline.X", "added", None, 3, 3),
        ("pipeline.X.size", "changed", None, 1, 2),
    ]


def test_times_hosts_and_output_paths_are_hidden_unless_asked_for(tmp_path):
    for number, name in enumerate(("first", "second")):
        folder = tmp_path / "runs" / name
        write(
            folder,
            id=name,
            started=1.7e9 + number,
            host=name,
            training={"model_path": f"/ckpt/{name}/net.ckpt", "loss": math.nan},
            user={
                "out": Path("runs", name),
                "args": {"ckpt_dir": f"/ckpt/{name}", "log": f"{folder}/log.txt"},
            },
            code=Code(("train.py", "--out", name, f"--save=./runs/{name}/")),
        )
    runs = list((tmp_path / "runs").iterdir())
    assert lineage("diff", *runs).stdout == "No differences.\n"
    assert {"started", "host", "model_path", "user.out", "command"} <= {
        each["name"] for each in as_json("diff", *runs, "--all")["differences"]
    }


def test_a_setting_is_not_hidden_because_the_folder_is_named_after_it(tmp_path):
    runs = [
        write(
            tmp_path / name,
            user={"optimizer": name, "data_dir": f"/data/{name}"},
            code=Code(("t.py", "--opt", name)),
        )
        for name in ("adam", "sgd")
    ]
    assert [name for name, *_ in changes(*runs)] == ["user.data_dir", "user.optimizer", "command"]


def test_data_is_compared_by_content_and_a_missing_digest_is_unknown():
    assert changes(reading("/a", "sha256:1"), reading("/copy", "sha256:1")) == []
    assert changes(reading("/a", "sha256:1"), reading("/a", "sha256:2")) == [
        ("train_dataset_digest", "changed", "sha256:1", "sha256:2")
    ]
    diff = diff_runs([reading("/a", "sha256:1"), reading("/a", None)])
    assert diff.differences == ()
    assert [(each.name, each.values) for each in diff.unknown] == [
        ("train_dataset_digest", ("sha256:1", None))
    ]
    assert ("train_dataset_path", "changed", "/a", "/b") in changes(reading("/a", None), reading("/b", None))


def test_code_packages_and_a_schedule_differ_where_one_run_has_none(tmp_path):
    def run(name, files, packages, schedule):
        training = {"parameter_groups": (ParameterGroup(0.1, schedule),)}
        return write(
            tmp_path / name,
            training=training,
            code=Code(files=files),
            environment=Environment(packages=packages),
        )

    assert changes(
        run("a", {"train.py": "1", "net.py": "2"}, {"numpy": "1.26"}, None),
        run("b", {"train.py": "1", "net.py": "3"}, {"numpy": "1.26", "scipy": "1.11"}, "CosineDecayLR"),
    ) == [
        ("schedule", "changed", None, "CosineDecayLR"),
        ("files.net.py", "changed", "2", "3"),
        ("packages.scipy", "changed", None, "1.11"),
    ]


def test_values_that_differ_never_look_the_same(tmp_path):
    one = write(tmp_path / "a", user={"rate": 0.1, "size": 8, "flag": 1, "same": 2, "text": "\x1b[2J"})
    other = write(tmp_path / "b", user={"rate": 0.1000001, "size": "8", "flag": True, "same": 2.0})
    assert [line.split() for line in lineage("diff", one, other).stdout.splitlines()[2:]] == [
        ["user.flag", "1", "true"],
        ["user.rate", "0.1", "0.1000001"],
        ["user.size", "8", '"8"'],
        ["user.text", r"\x1b[2J", "-"],
    ]


def test_long_values_wrap_within_the_terminal(tmp_path):
    runs = [write(tmp_path / name, user={"note": name * 150}) for name in "XY"]
    output = lineage("diff", *runs, COLUMNS="80").stdout
    assert max(map(len, output.splitlines())) <= 80
    assert output.partition("User")[2].count("Y") == 150


def test_summary_collectors_runs_differ_in_what_they_recorded_and_their_data_is_unknown():
    runs = COLLECTOR / "mindspore-2.7.0", COLLECTOR / "mindspore-2.10.0"
    assert changes(*runs) == [("user.version", "changed", "2.7.0", "2.10.0")]
    assert "train_dataset_digest" in lineage("diff", *runs).stdout.partition("Unknown for")[2]


def test_one_run_is_misuse(sweep):
    assert "two runs or more" in lineage("diff", sweep[0] / "train_1", code=2).stderr


def test_a_summary_collectors_float32_is_no_other_number():
    def rescaling(factor):
        stage = Stage("MapDataset", operations=(Operation("Rescale", {"rescale": factor}),))
        return Run(training=Training(dataset=Dataset(pipeline=stage)))

    assert changes(rescaling(1 / 255), rescaling(0.003921569)) == []
    assert changes(rescaling(1 / 255), rescaling(0.003921)) != []


def dense(name, width=8, **fields):
    return Layer(name, "Dense", {"weight": (width, 4)}, **fields)


def network(*layers):
    return Run(training=Training(layers=(Layer("", "Net", children=layers),)))


NARROW, WIDE = "Dense(weight 8x4)", "Dense(weight 9x4)"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([dense("a"), dense("b", 9)], [dense("a", 9, repeats=2)], [("a", "changed", NARROW, WIDE)]),
        (
            [dense("0", repeats=9)],
            [dense("0", repeats=3), dense("3", 9), dense("4", repeats=5)],
            [("3", "changed", NARROW, WIDE)],
        ),
        ([dense("q", repeats=3)], [dense("q"), dense("k", 9), dense("v")], [("k", "changed", NARROW, WIDE)]),
        ([dense("0", repeats=12)], [dense("0", repeats=24)], [("12..23", "added", None, NARROW)]),
        ([dense("0", repeats=32)], [dense("0", 9, repeats=32)], [("0..31", "changed", NARROW, WIDE)]),
        (
            [dense("a")],
            [dense("a", frozen=("weight",))],
            [("a", "changed", NARROW, "Dense(weight 8x4 frozen)")],
        ),
        ([Layer("x", "Block", children=(dense("a"),))], [], [("x", "removed", "Block", None)]),
        (
            [Layer("x", "Block", children=(Layer("d", "Dropout", settings={"p": 0.1}),))],
            [Layer("x", "Block", children=(Layer("d", "Dropout", settings={"p": 0.5}),))],
            [("x.d", "changed", "Dropout(p=0.1)", "Dropout(p=0.5)")],
        ),
    ],
)
def test_the_layer_that_changed_is_named_however_it_was_folded(before, after, expected):
    found = [each for each in changes(network(*before), network(*after)) if each[0] != "architecture"]
    assert found == [(f"layers.{name}", *rest) for name, *rest in expected]


def test_layers_that_a_run_did_not_record_are_unknown():
    diff = diff_runs([network(dense("a")), Run(training=Training())])
    assert (diff.differences, "layers" in [each.name for each in diff.unknown]) == ((), True)


def test_named_scores_attempts_seeds_inputs_and_artifacts_differ():
    def run(n, seeds, attempts=(), failure=None):
        test = Evaluation({"f1": 0.5}, Dataset(sources=(Source("/test", digest=f"data{n}"),)), name="test")
        own = Evaluation({"f1": 0.25}, name="ood", failure=failure, code=Code(files={"eval.py": f"code{n}"}))
        return Run(
            status=Status.COMPLETED,
            training=Training(seeds=seeds),
            evaluations=(test, own),
            attempts=attempts,
            inputs=(Artifact("/teacher", "teacher", digest=f"teacher{n}"),),
            artifacts=(Artifact(f"/{n}/model.om", digest=f"om{n}"),),
        )

    other = run(2, {}, (Attempt(Status.KILLED, epoch=3), Attempt()), Failure("KeyError"))
    found = {name: values for name, _, *values in changes(run(1, {"set_seed": 1}), other)}
    assert found == {
        "evaluations.test.dataset_digest": ["data1", "data2"],
        "evaluations.ood.failure": [None, "KeyError"],
        "evaluations.ood.files.eval.py": ["code1", "code2"],
        "metrics.ood.f1": [0.25, None],
        "attempts": [None, 2],
        "attempts.1.status": [None, "killed"],
        "attempts.1.epoch": [None, 3],
        "artifacts.model.om": ["om1", "om2"],
        "inputs.teacher": ["teacher1", "teacher2"],
        "seeds": [None, "none set"],
        "seeds.set_seed": [1, None],
    }


def test_a_best_score_is_listed_only_where_it_is_not_the_last():
    def run(*scores):
        return Run(
            evaluations=tuple(Evaluation({"accuracy": each}, epoch=n) for n, each in enumerate(scores, 1))
        )

    assert [each[0] for each in changes(run(0.1, 0.5), run(0.2, 0.6))] == ["metrics.accuracy"]
    assert changes(run(0.1, 0.5), run(0.9, 0.5)) == [
        ("max.accuracy", "changed", 0.5, 0.9),
        ("max_epoch.accuracy", "changed", 2, 1),
    ]


def test_the_lowest_of_a_score_called_loss_is_no_difference_of_its_own():
    one, other = (Run(evaluations=(Evaluation({"loss": each}, epoch=1),)) for each in (0.5, 0.25))
    assert changes(one, other) == [("metrics.loss", "changed", 0.5, 0.25)]


def test_a_diff_draws_itself_and_has_a_short_repr():
    diff = diff_runs([Run(name="a", user={"tag": "<i>"}), Run(name="b", user={"tag": "x"})])
    assert repr(diff) == "<Diff of a, b: user.tag (1 in all)>"
    assert ">&lt;i&gt;</td>" in diff._repr_html_()


def test_code_cannot_be_compared_without_a_snapshot(tmp_path):
    runs = [write(tmp_path / name, code=Code(files={"train.py": name})) for name in "ab"]
    assert "a has no snapshot" in lineage("diff", *runs).stdout
    assert "a has no snapshot" in lineage("diff", *runs, "--code", code=1).stderr


@pytest.mark.system
def test_code_shows_what_was_edited_between_two_recordings_after_the_files_are_gone(tmp_path):
    script = (
        "import json, sys\nfrom lineage import Recorder\nimport model\n"
        "with Recorder(sys.argv[1], json.load(open('settings.json'))) as run:\n    run.log_epoch(1.0)\n"
    )
    project = tmp_path / "project"
    project.mkdir()
    (project / "train.py").write_text(script)
    for name, width, rate in (("a", 8, 0.1), ("b", 128, 0.05)):
        (project / "model.py").write_text(f"DEPTH = 2\nWIDTH = {width}\n")
        (project / "settings.json").write_text(f'{{"rate": {rate}}}\n')
        command = [sys.executable, "train.py", tmp_path / name]
        subprocess.run(command, cwd=project, env=environment(), check=True, timeout=100)
    shutil.rmtree(project)
    lines = lineage("diff", tmp_path / "a", tmp_path / "b", "--code").stdout.splitlines()
    assert [line for line in lines if line.startswith(("+", "-")) and line[:3] not in ("+++", "---")] == [
        *("-WIDTH = 8", "+WIDTH = 128"),
        *('-{"rate": 0.1}', '+{"rate": 0.05}'),
    ]
    assert " DEPTH = 2" in lines
    assert "4 lines" in lineage("diff", tmp_path / "a", tmp_path / "b").stdout
    assert as_json("diff", tmp_path / "a", tmp_path / "b")["code"][0]["lines"] == 4


def test_a_constant_rate_is_its_own_peak_and_a_missing_named_score_is_not_unknown():
    warm_up = Training(learning_rate=0.0, parameter_groups=(ParameterGroup(0.0, "list", 0.0, 0.3),))
    scored = (Evaluation({"f1": 0.5}, Dataset(40), name="test"),)
    one = Run(status=Status.COMPLETED, training=warm_up, evaluations=scored)
    found = diff_runs([one, Run(status=Status.COMPLETED, training=Training(learning_rate=0.01))])
    assert {each.name: each.values for each in found.differences}["max_learning_rate"] == (0.3, 0.01)
    assert not [each for each in (*found.differences, *found.unknown) if "evaluations" in each.name]
