import pytest

from lineage.query.table.index import table


@pytest.fixture(scope="session")
def sweep(lineage_runs):
    return lineage_runs(40)


@pytest.fixture(scope="session")
def awkward(lineage_runs):
    return lineage_runs(scenario="awkward")


@pytest.fixture(scope="session")
def family(lineage_runs):
    return lineage_runs(scenario="family")


@pytest.fixture(scope="session")
def research(lineage_runs):
    return lineage_runs(scenario="research", curves=True)


@pytest.fixture(autouse=True)
def _index_at_once(monkeypatch):
    """Otherwise the files of a test would all be too young for the index, which would go untested."""
    monkeypatch.setattr(table, "_SETTLED_SECONDS", -1)
