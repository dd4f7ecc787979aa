import re
import shlex

import pytest

from lineage.query.table.fields import FIELDS
from tests.query.making import lineage
from tests.support.programs import ROOT, unavailable

PAGE = (ROOT / "docs" / "querying.md").read_text(encoding="utf-8")


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture
def beside_runs(sweep, tmp_path, monkeypatch):
    (tmp_path / "runs").symlink_to(sweep[0])
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_page_names_every_column():
    table = PAGE.partition("| Group | Columns |")[2].partition("\n\n")[0]
    assert [field.name for field in FIELDS if not re.search(rf"`{field.name}(\.\*)?`", table)] == []


def test_the_commands_on_the_page_run(beside_runs):
    top, markdown, _ = (lineage(*shlex.split(line)[1:]).stdout for line in example("sh").splitlines())
    assert len(top.splitlines()) == 11
    assert "pipeline.Resize.size" in markdown
    assert (beside_runs / "runs.parquet").read_bytes().startswith(b"PAR1")


def test_the_python_on_the_page_runs(beside_runs, sweep, capsys):
    try:
        exec(example("python"), {})
    except ImportError as error:
        unavailable(str(error))
    assert capsys.readouterr().out.startswith(f"['{sweep[1]['best']}', ")
