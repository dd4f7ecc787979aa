import re
import shlex
import shutil

from lineage.query import select_runs
from tests.query.making import by_case, lineage
from tests.support.programs import ROOT


def test_the_examples_on_the_page_run(research, tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "tracing.md").read_text(encoding="utf-8")
    commands, python = (re.search(f"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("sh", "python"))
    shutil.copytree(research[0], tmp_path / "runs")
    monkeypatch.chdir(tmp_path)
    for line in commands.splitlines():
        assert lineage(*shlex.split(line)[1:]).stdout
    exec(python, {})
    cases = by_case(research[1])
    assert cases["distilled"]["run"] in capsys.readouterr().out.splitlines()[-1]
    assert cases["changed-layer"]["run"] in select_runs(where="list_contains(tags, 'retrain')").names
