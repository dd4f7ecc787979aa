import pytest

from lineage.redaction import forget_secrets


@pytest.fixture(autouse=True)
def _no_secrets_of_other_tests():
    forget_secrets()
    yield
    forget_secrets()
