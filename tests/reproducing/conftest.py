import tempfile

import pytest


@pytest.fixture(autouse=True)
def _scratch_folders_are_cleared_away(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("scratch")))
