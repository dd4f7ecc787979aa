"""The guide to recording a pipeline runs as it stands, and gives what it promises."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from lineage import read_runs
from tests.files.commands import files_of
from tests.support.manual import blocks_of, commands_of, follow, output_of
from tests.support.programs import ROOT, environment, require_program

pytestmark = [pytest.mark.mindspore, pytest.mark.timeout(900)]
PROGRAMS = Path(sys.executable).parent


@pytest.mark.system
def test_the_walkthrough_leads_from_raw_data_to_predictions_and_back(tmp_path):
    require_program("strace")
    page, folder = "docs/walkthrough.md", shutil.copytree(ROOT / "examples/pipeline", tmp_path / "project")
    (folder / "summarize.py").write_text(*blocks_of(page, "python"))
    commands = [*commands_of(page), "python summarize.py"]
    outputs = follow(commands, folder, PROGRAMS, environment(LINEAGE_RESOURCES=1, COLUMNS=400))

    runs = {run.name: run for run in read_runs(folder / "runs")}
    records = ["test.mindrecord", "test.mindrecord.db"]
    assert {name: (run.kind, *files_of(run, folder)) for name, run in runs.items()} == {
        "clean": ("step", ["raw.csv"], ["clean.csv"]),
        "clean-traced": ("step", ["raw.csv"], ["clean.csv"]),
        "split": ("step", ["clean.csv"], ["test.npy", "train.npy"]),
        "convert": ("step", ["test.npy"], records),
        "train": ("training", ["train.npy"], []),
        "predict": ("step", ["model.ckpt", *records], ["predictions.csv"]),
        "summarize": ("step", ["predictions.csv"], ["top.txt"]),
    }
    assert [name for name, run in runs.items() if run.unseen != ()] == ["clean"]

    def words(text):
        """Without figures, times and the host."""
        return re.sub(r" on \S+|[0-9][0-9.:-]*", "", text.replace(str(folder), "/project")).split()

    table, shown, warning = blocks_of(page, "text")
    assert words(output_of(outputs, "lineage ls")) == words(table)
    assert words(output_of(outputs, "lineage show")) == words(shown)
    trace = output_of(outputs, "lineage trace")
    assert re.search(r"(?s)Written by\s+predict.*train.*split.*clean.*convert.*Sources\s+\S+/raw.csv", trace)
    assert warning in trace
    assert "predictions.csv" in output_of(outputs, "lineage impact")
    assert "identical" in output_of(outputs, "lineage reproduce")
