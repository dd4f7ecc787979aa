import os

import pytest

from tests.support.guides import check_examples
from tests.support.manual import blocks_of


@pytest.mark.slow
def test_the_guide_can_be_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_examples("docs/reports.md")
    exec("".join(blocks_of("docs/reports.md", "python")), {})
    assert sorted(os.listdir()) == ["adam.html", "long.html", "report.html", "runs"]
