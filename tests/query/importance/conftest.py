import importlib.util

import pytest

from tests.support.programs import unavailable


@pytest.fixture(scope="session", autouse=True)
def _report_extra():
    if importlib.util.find_spec("numpy") is None:
        unavailable("the report extra is not installed")
