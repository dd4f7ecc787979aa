import importlib.util
import sys

import pytest
from hypothesis import HealthCheck, settings

from lineage.redaction import forget_secrets
from tests.support.programs import unavailable
from tests.support.s3 import s3, s3_server  # noqa: F401

pytest_plugins = ["lineage.synthetic.pytest_plugin"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Slow files go first, by their time limits, so that no worker is left alone with one at the end."""
    limits, slow = {}, {item.path for item in items if {"mindspore", "system"} & set(item.keywords)}
    for item in items:
        if mark := item.get_closest_marker("timeout"):
            limits[item.path] = max(limits.get(item.path, 0), *mark.args)
    items.sort(key=lambda item: (item.path not in slow, -limits.get(item.path, 0)))


def pytest_runtest_setup(item):
    if item.get_closest_marker("mindspore") and importlib.util.find_spec("mindspore") is None:
        unavailable("MindSpore is not installed")


@pytest.fixture(scope="session", autouse=True)
def _private_cache_and_no_cloud(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LINEAGE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("LINEAGE_STRICT_HOOKS", "1")
        patch.setenv("LINEAGE_RESOURCES", "0")  # Its first point would make files depend on timing.
        patch.delenv("COLUMNS", raising=False)  # readline exports it, so only xdist's workers would have it.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(autouse=True)
def _nothing_of_earlier_tests():
    """One process runs many tests, and a run gets all that its process has read and written."""
    forget_secrets()
    if log := getattr(sys.modules.get("lineage.provenance.file_access.watching"), "_log", None):
        with log.lock:
            log.hook.channel.clear()
            log.hook.forget()
            vars(log).update(vars(type(log)(log.hook)), lock=log.lock)
            # What a test writes before its first run is not that run's output.
            log.begin("earlier tests", is_block=True)
            log.end("earlier tests")
