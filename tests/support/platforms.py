"""Fixtures for the tests of storage and staging."""

import os
import time

import pytest

from lineage.storage import backend
from tests.support.moxing import MoxingBucket
from tests.support.s3 import point_at
from tests.support.s3_relay import Relay

_PLATFORM = (
    "RANK_",
    "OMPI_",
    "MS_ROLE",
    "MS_WORKER",
    "DEVICE_ID",
    "ASCEND_DEVICE",
    "BATCH_JOB",
    "MA_",
    "LOCAL_",
)


@pytest.fixture(autouse=True)
def delays(monkeypatch, tmp_path):
    """The pauses that retries would have made. No test sees the machine's own job."""
    for name in list(os.environ):
        if name.startswith((*_PLATFORM, "DATA_DOWNLOAD_METHOD")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LINEAGE_SCRATCH", str(tmp_path / "scratch"))
    monkeypatch.chdir(tmp_path)
    made = []
    monkeypatch.setattr(backend, "sleep", made.append)
    return made


@pytest.fixture
def obs(monkeypatch):
    return MoxingBucket(monkeypatch)


@pytest.fixture(params=["obs", pytest.param("s3", marks=pytest.mark.system)])
def bucket(request):
    """Through the moxing stand-in, and through boto3 and a real server."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def relay(s3, monkeypatch):
    """The real server, reached through a relay."""
    with Relay(s3.port) as relay:
        point_at(monkeypatch, relay.port)
        yield relay


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.03)
    return result
