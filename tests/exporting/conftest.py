import pytest
from click.testing import CliRunner

from lineage.commands import main


@pytest.fixture(scope="session")
def export():
    """Runs `lineage export` in this process."""
    return lambda *arguments: CliRunner().invoke(main, ["export", *map(str, arguments)])
