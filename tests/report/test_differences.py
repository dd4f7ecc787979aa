"""The page works out differences by itself, and must find the very ones that `lineage diff` does."""

import json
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
    ParameterGroup,
    Run,
    Source,
    Stage,
    Status,
    Training,
)
from lineage.summary.run_file import RunFile
from lineage.synthetic import generate
from tests.report.reader import DIFFERENCES, by_name_and_change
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
# All rounds in one call, so that the browser paints none of them. As JSON, which crosses far faster.
COMPARE = f"""async (rounds) => {{
    const {{ everyRun, nameOf }} = await import("page/data.js");
    const {{ update }} = await import("page/state.js");
    return JSON.stringify(rounds.map(([names, everything]) => {{
        const picked = names.map((name) => everyRun.find((run) => nameOf(run) === name));
        update({{ picked, incidental: everything }});
        return {DIFFERENCES};
    }}));
}}"""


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
    rate = dice.choice([None, 0.1, 0.2])
    scheduled = ParameterGroup(rate, schedule="list", max_learning_rate=dice.choice([0.2, 0.4]))
    training = Training(
        learning_rate=rate,
        parameter_groups=dice.choice([(), (), (scheduled,)]),
        dataset=random_dataset(dice),
        parent=dice.choice([None, Checkpoint("/a.ckpt"), Checkpoint("/b.ckpt")]),
        layers=dice.choice([(), *[(Layer("", "Net", children=random_layers(dice)),)] * 3]),
        initial_weights=dice.choice([(), ("aa",), ("aa",)]),
    )
    scores, name = {dice.choice(["a", "b", "loss"]): dice.choice([1, 2])}, dice.choice([None, None, "test"])
    scored = Evaluation(scores, random_dataset(dice), epoch=1, name=name)
    return Run(
        folder.name,
        dice.choice([Status.COMPLETED, Status.COMPLETED, Status.STOPPED, Status.UNKNOWN]),
        started=dice.random() * 1e9,
        training=training,
        evaluations=dice.choice([(), (scored,), (scored,)]),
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
    choices = [(dice.sample(runs, dice.choice([2, 2, 3, 5])), dice.random() < 0.3) for _ in range(rounds)]
    by_names = [[[run.name for run in picked], everything] for picked, everything in choices]
    for (picked, everything), rows in zip(choices, json.loads(reader.page.evaluate(COMPARE, by_names))):
        diff, shown = diff_runs(picked, everything=everything), by_name_and_change(rows)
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
