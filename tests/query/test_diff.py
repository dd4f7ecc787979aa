import math
from pathlib import Path

import pytest

from lineage.query import diff_runs
from lineage.run import Code, Dataset, Environment, Operation, ParameterGroup, Run, Source, Stage, Training
from lineage.values import flatten
from tests.query.making import COLLECTOR, as_json, lineage, write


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
