import pytest
from click.testing import CliRunner

from lineage.commands import main


@pytest.fixture
def fake(tmp_path):
    """Runs `lineage fake` on the folder `tmp_path / "runs"`."""
    return lambda *options: CliRunner().invoke(main, ["fake", str(tmp_path / "runs"), *map(str, options)])
