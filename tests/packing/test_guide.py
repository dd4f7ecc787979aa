"""The guide to packs and exports runs as it stands, on real trainings."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import blocks_of, commands_of, follow, output_of, printed_accuracies
from tests.support.programs import ROOT, environment

pytestmark = [pytest.mark.mindspore, pytest.mark.timeout(600)]
PAGE, PROGRAMS = "docs/exporting.md", Path(sys.executable).parent


def test_the_guide_hands_over_a_model_that_is_checked_with_the_project_gone(tmp_path):
    (project := tmp_path / "project").mkdir()
    shutil.copy(ROOT / "examples/train.py", project)
    commands = commands_of(PAGE)
    checks = [each for each in commands if "elsewhere" in each]
    outputs = follow([each for each in commands if each not in checks], project, PROGRAMS, environment())
    subprocess.run(
        [sys.executable, "-c", *blocks_of(PAGE, "python")], cwd=project, env=environment(), check=True
    )

    packed, _, exported = blocks_of(PAGE, "text")
    assert output_of(outputs, "lineage pack").splitlines()[0] == packed.splitlines()[0]
    assert output_of(outputs, "lineage export tensorboard") == exported
    assert "--init '…' --output '…'" in (project / "card.md").read_text("utf-8")
    assert "--init models/base/model.ckpt --output '…'" in (project / "README.md").read_text("utf-8")
    card = json.loads((project / "bom.json").read_text("utf-8"))["metadata"]["component"]["modelCard"]
    (metric,) = card["quantitativeAnalysis"]["performanceMetrics"]
    assert float(metric["value"]) == printed_accuracies(outputs)[-1]
    for name in ("card.md", "bom.json", "events.jsonl"):
        assert str(tmp_path) not in (project / name).read_text("utf-8")

    shutil.move(project / "spirals-v1.zip", tmp_path)
    shutil.rmtree(project)
    outputs = follow(checks, tmp_path, PROGRAMS, environment())
    assert "base" in output_of(outputs, "lineage trace")
    assert "referred" in output_of(outputs, "lineage verify")
    assert (tmp_path / "elsewhere/code/train.py").read_bytes() == (ROOT / "examples/train.py").read_bytes()
