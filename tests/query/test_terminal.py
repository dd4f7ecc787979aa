import sys

import pytest

from lineage.commands.render.output import progress


@pytest.mark.parametrize(("total", "shown"), [(None, "1,500"), (3000, "50%")])
def test_a_progress_bar_counts_with_and_without_a_total(capsys, monkeypatch, total, shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress("[red]hashing", total) as advance:
        advance(1500)
    drawn = capsys.readouterr().err
    assert "[red]hashing" in drawn
    assert shown in drawn
