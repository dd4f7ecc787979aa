"""The guide "Compare runs" and its reference page."""

import re
import shlex
import sys

import pytest

from lineage.query.table.fields import FIELDS
from tests.query.making import lineage
from tests.support.manual import blocks_of
from tests.support.programs import ROOT, run_lineage, unavailable

GUIDE = "docs/querying.md"


def test_the_reference_names_every_column():
    page = (ROOT / "docs/reference/querying.md").read_text("utf-8")
    table = page.partition("| Group | Columns |")[2].partition("\n\n")[0]
    assert [field.name for field in FIELDS if not re.search(rf"`{field.name}(\.\*)?`", table)] == []


@pytest.mark.slow
def test_each_command_of_the_guide_prints_what_the_guide_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"(?m)^\$ lineage (.*)\n((?:[^$].*\n)*)", "".join(blocks_of(GUIDE, "console")))
    assert len(examples) > 8
    for command, shown in examples:
        words = [sys.executable if word == "python" else word for word in shlex.split(command)]
        printed = (run_lineage(*words, cwd=tmp_path) if words[0] == "run" else lineage(*words)).stdout
        pattern = "(?:.*\\n)*".join(map(re.escape, shown.split("...\n")))
        assert not shown or re.fullmatch(pattern, printed), f"{command}\n{printed}"


def test_the_python_of_the_guide_runs(sweep, tmp_path, monkeypatch, capsys):
    (tmp_path / "runs").symlink_to(sweep[0])
    monkeypatch.chdir(tmp_path)
    try:
        exec("".join(blocks_of(GUIDE, "python")), {})
    except ImportError as error:
        unavailable(str(error))
    assert capsys.readouterr().out.startswith(f"['{sweep[1]['best']}', ")
