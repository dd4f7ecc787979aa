"""The manual's examples run as they stand, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lineage import read_run
from tests.support.manual import blocks_of, commands_of, follow, output_of
from tests.support.programs import ROOT, environment

PROGRAMS = Path(sys.executable).parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def run_examples(page, folder):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    (folder / "examples.py").write_text("\n".join(examples))
    done = subprocess.run(
        [sys.executable, "examples.py"], cwd=folder, env=environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "cannot record" not in done.stderr


@pytest.mark.mindspore
def test_both_ways_of_recording_run_and_give_the_same_record(tmp_path):
    run_examples("recording.md", tmp_path)
    for run in (read_run(tmp_path / "runs/first"), read_run(tmp_path / "runs/second")):
        training = run.training
        assert (run.status, training.network, training.optimizer) == ("completed", "Dense", "SGD")
        assert (training.epoch, training.steps, training.samples, training.dataset.size) == (3, 21, 600, 200)
        assert (list(run.metrics), run.evaluation.checkpoint) == (["mae"], training.model_path)
        assert training.checkpoints[-1].digest


def test_the_event_level_example_runs(tmp_path):
    run_examples("reference/format.md", tmp_path)
    assert read_run(tmp_path / "runs/imported").metrics == {"accuracy": 0.93}


@pytest.mark.mindspore
def test_the_guide_to_recording_a_script_gives_the_output_that_it_shows(tmp_path):
    shutil.copy(ROOT / "examples/train.py", tmp_path)
    outputs = follow(commands_of("docs/autolog.md"), tmp_path, PROGRAMS, environment())
    shown, listed = blocks_of("docs/autolog.md", "text")[1], output_of(outputs, "lineage ls")
    assert listed.split()[:-2] == shown.split()[:-2]  # The loss and the accuracy depend on the CPU.
    metrics = read_run(tmp_path / "runs/wide").metrics
    assert metrics["printed"] == round(metrics["accuracy"], 3)


@pytest.mark.mindspore
@pytest.mark.timeout(900)
def test_the_chinese_quick_start_runs(tmp_path):
    page = "docs/quickstart.zh.md"
    folder = shutil.copytree(ROOT / "examples/pipeline", tmp_path / "examples/pipeline")
    (folder / "callbacks.py").write_text(*blocks_of(page, "python"), encoding="utf-8")
    install, *commands = commands_of(page)
    assert install == commands_of("README.md")[0]  # The test of installing runs that one.
    outputs = follow([*commands, "python callbacks.py"], tmp_path, PROGRAMS, environment())

    rows = (folder / "结果.csv").read_text("utf-8-sig").splitlines()
    assert [row.split(",")[:2] for row in rows[1:]] == [["slow", "0.01"], ["train", "0.1"]]
    assert "论文" in rows[1]
    assert re.search(r"(?s)Written by\s+predict.*Sources.*raw.csv", output_of(outputs, "lineage trace"))
    assert "identical" in output_of(outputs, "lineage reproduce").lower()
    run = read_run(folder / "runs/基线")
    assert (run.user, list(run.metrics["test"]), run.training.epoch) == ({"备注": "线性"}, ["mae"], 2)


@pytest.mark.mindspore
def test_the_guide_to_the_built_in_trainer_runs(tmp_path):
    outputs = follow(commands_of("docs/trainer.md"), tmp_path, PROGRAMS, environment())
    assert re.search(r"completed.*LeNet5", output_of(outputs, "lineage ls"))


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")))
    return {"", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_to_a_file_and_a_heading(page):
    text = re.sub(r"(?s)```.*?```|`[^`\n]*\]\([^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        assert not anchor or anchor in anchors_in(target), f"{path}#{anchor}"
