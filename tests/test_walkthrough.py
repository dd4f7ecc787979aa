"""The walk-through and the Chinese quick start run as they stand, and give what they promise."""

import re
import shutil
import statistics
import sys
from pathlib import Path

import pytest

from lineage import read_run
from tests.support.manual import blocks_of, commands_of, follow, output_of, printed_accuracies
from tests.support.programs import ROOT, environment

pytestmark = [pytest.mark.mindspore, pytest.mark.timeout(900)]
PROGRAMS = Path(sys.executable).parent


def test_the_walkthrough_leads_from_a_sweep_to_a_table_to_a_shipped_model(tmp_path):
    shutil.copy(ROOT / "examples/train.py", tmp_path)
    outputs = follow(commands_of("docs/walkthrough.md"), tmp_path, PROGRAMS, environment())
    *sweep, final = printed_accuracies(outputs)

    table, (shown,) = (tmp_path / "table.tex").read_text(), blocks_of("docs/walkthrough.md", "latex")
    figure = r"\d\.\d{4}"
    assert re.sub(figure, "", table) == re.sub(figure, "", shown)
    expected = [
        each(group) for group in (sweep[3:], sweep[:3]) for each in (statistics.mean, statistics.stdev)
    ]
    assert list(map(float, re.findall(figure, table))) == pytest.approx(expected, abs=1e-4)
    assert len(output_of(outputs, "lineage ls --across-seeds").splitlines()) == 3
    assert len(list((tmp_path / "logs").iterdir())) == 6

    card = (tmp_path / "release/README.md").read_text("utf-8")
    assert f"| accuracy | {final} | 500 |" in card
    assert "| final | starting weights | lr0.03_s2 |" in card
    assert "\npython train.py --lr 0.003 --init '…' " in card
    assert "\nlineage reproduce final\n" in card
    assert str(tmp_path) not in card
    assert re.search(r"(?s)Written by\s+final.*Ancestors\s+lr0.03_s2", output_of(outputs, "lineage trace"))
    assert re.search(r"(?s)changed +code .*train.py.*Something has", output_of(outputs, "lineage verify"))
    assert (tmp_path / "final-code/train.py").read_bytes() == (ROOT / "examples/train.py").read_bytes()
    assert "identical" in output_of(outputs, "lineage reproduce").lower()
    assert "models/final/model.mindir" in output_of(outputs, "lineage impact")


def test_the_chinese_quick_start_runs(tmp_path):
    page, folder = "docs/quickstart.zh.md", tmp_path / "examples"
    folder.mkdir()
    shutil.copy(ROOT / "examples/train.py", folder)
    (folder / "callbacks.py").write_text(*blocks_of(page, "python"), encoding="utf-8")
    install, *commands = commands_of(page)
    assert install == commands_of("README.md")[0]  # The test of installing runs that one.
    outputs = follow([*commands, "python callbacks.py"], tmp_path, PROGRAMS, environment())

    base, tuned = printed_accuracies(outputs)
    rows = (folder / "结果.csv").read_text("utf-8-sig").splitlines()
    assert [row.split(",")[:2] for row in rows[1:]] == [["base", str(base)], ["tuned", str(tuned)]]
    assert "论文" in rows[2]
    assert re.search(r"(?s)Written by\s+tuned.*Ancestors\s+base", output_of(outputs, "lineage trace"))
    assert "identical" in output_of(outputs, "lineage reproduce").lower()
    run = read_run(folder / "runs/基线")
    assert (run.user, list(run.metrics["test"]), run.training.epoch) == ({"备注": "两层"}, ["accuracy"], 2)
