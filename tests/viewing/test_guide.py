import sys

import pytest

from tests.query.making import lineage
from tests.support import mindinsight
from tests.support.guides import examples_of
from tests.support.manual import blocks_of
from tests.support.programs import ROOT

GUIDE = "docs/mindinsight.md"


@pytest.mark.system
def test_the_guide_can_be_followed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for words, shown in examples_of(GUIDE):
        if words[0] != "view":
            assert lineage(*words, code=int(words[0] == "check")).stdout == shown
            continue
        with mindinsight.view_command([sys.executable, ROOT / "cli.py", *words]) as (process, server):
            assert process.stderr.readline() == shown.splitlines(keepends=True)[0]
            assert f"shows {len(server.rows())} runs" in shown
    monkeypatch.setenv("LINEAGE_MINDINSIGHT", str(mindinsight.python()))
    exec("".join(blocks_of(GUIDE, "python")), {})
    printed = capsys.readouterr().out
    assert printed.startswith("hidden nested/train_1 None")
    assert printed.endswith(" 10\n")
