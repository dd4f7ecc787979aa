"""The page works out differences by itself, and must find the very ones that `lineage diff` does."""

import math
import random
import shutil

import pytest

from lineage import read_runs
from lineage.query import diff_runs
from lineage.run import (
    Checkpoint,
    Code,
    Dataset,
    Evaluation,
    Layer,
    Operation,
    Run,
    Source,
    Stage,
    Status,
    Training,
)
from lineage.summary.run_file import RunFile
from lineage.synthetic import generate
from tests.support.programs import ROOT

pytestmark = pytest.mark.system

ALIKE = [
    None,
    1,
    1.0,
    True,
    "1",
    0,
    -0.0,
    False,
    "",
    math.nan,
    "NaN",
    [1],
    [1.0],
    [True],
    "[1]",
    2**53,
    2**53 + 1,
]
COMPARE = """async ([names, everything]) => {
    const { everyRun, nameOf } = await import("page/data.js");
    const { update } = await import("page/state.js");
    const picked = names.map((name) => everyRun.find((run) => nameOf(run) === name));
    update({ picked, incidental: everything });
}"""


def random_dataset(dice):
    path = dice.choice(["/data/a", "/data/b"])
    operations = [
        Operation(dice.choice(["Crop", "Flip", "Resize"]), {"size": dice.choice([1, 1, 2, None, [1, 2]])})
        for _ in range(dice.randrange(7))
    ]
    pipeline = Stage(
        "MapDataset", {}, tuple(operations), children=(Stage("MnistDataset", {"dataset_dir": path}),)
    )
    source = Source(path, digest=dice.choice([None, "sha256:1", "sha256:1", "sha256:2"]))
    return Dataset(10, (source,), dice.choice([pipeline] * 5 + [None]))


def random_layers(dice, depth=2):
    def layer(name):
        shapes = {"weight": (dice.choice([4, 4, 8]), 2)}
        inner = random_layers(dice, depth - 1) if depth and dice.random() < 0.4 else ()
        return Layer(
            name, "Dense", shapes, dice.choice([(), (), ("weight",)]), {}, dice.choice([1, 1, 3]), inner
        )

    return tuple(map(layer, sorted(dice.sample(["0", "3", "fc1", "head"], dice.randrange(1, 4)))))


def random_run(dice, folder):
    training = Training(
        learning_rate=dice.choice([None, 0.1, 0.2]),
        dataset=random_dataset(dice),
        parent=dice.choice([None, Checkpoint("/a.ckpt"), Checkpoint("/b.ckpt")]),
        layers=dice.choice([(), *[(Layer("", "Net", children=random_layers(dice)),)] * 3]),
        initial_weights=dice.choice([(), ("aa",), ("aa",)]),
    )
    return Run(
        folder.name,
        dice.choice([Status.COMPLETED, Status.COMPLETED, Status.STOPPED, Status.UNKNOWN]),
        started=dice.random() * 1e9,
        training=training,
        evaluations=dice.choice([(), (Evaluation({dice.choice("ab"): 1}, random_dataset(dice)),)]),
        user={"value": dice.choice(ALIKE), "out": dice.choice([str(folder), str(folder), "/elsewhere"])},
        code=Code(("train.py", "--out", str(folder), *dice.choice([(), ("--fast",)]))),
    )


def write_random(base):
    dice = random.Random(0)
    for number in range(60):
        RunFile(base / f"r{number}").write(random_run(dice, base / f"r{number}"))


def write_scenarios(base):
    for scenario in ("awkward", "crashes", "family", "damaged", "research"):
        generate(base / scenario, scenario=scenario, seed=0)
    shutil.copytree(ROOT / "fixtures" / "summary-collector", base / "collector")


def shows(cell, value, difference):
    if value is None:
        return cell in ("–", "unknown")
    if difference.group == "pipeline" and difference.change in ("added", "removed", "moved"):
        return cell == f"step {value}"
    if isinstance(value, str):
        return cell == (value or '""')
    if type(value) in (int, float) and difference.name not in ("started", "updated", "duration"):
        return cell == "NaN" if math.isnan(value) else float(cell) == float(value)
    return cell not in ("–", "unknown")


@pytest.mark.parametrize(("write", "rounds"), [(write_random, 150), (write_scenarios, 50)])
def test_the_page_finds_what_diff_finds(open_report, tmp_path, write, rounds):
    write(tmp_path / "runs")
    reader, runs = open_report(tmp_path / "runs"), read_runs(tmp_path / "runs")
    dice, changes = random.Random(0), set()
    for _ in range(rounds):
        picked, everything = dice.sample(runs, dice.choice([2, 2, 3, 5])), dice.random() < 0.3
        diff = diff_runs(picked, everything=everything)
        reader.page.evaluate(COMPARE, [diff.runs, everything])
        shown = reader.differences()
        expected = {(each.name, each.change): each for each in (*diff.differences, *diff.unknown)}
        assert shown.keys() == expected.keys(), diff.runs
        for key, each in expected.items():
            assert all(shows(cell, value, each) for cell, value in zip(shown[key], each.values)), (
                each,
                shown[key],
            )
        changes.update(change for _, change in shown)
    assert changes >= {"changed", "unknown", "added", "removed"}
    assert "moved" in changes or write is write_scenarios
