"""The manual's examples run as they stand, and its links lead somewhere."""

import re
import subprocess
import sys

import pytest

from lineage import read_run
from tests.support.programs import ROOT, environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
