"""A server that takes connections and answers nothing. The timeout is cut from 20 s to 1."""

import logging
import signal
import subprocess
import sys
import threading

import pytest

from lineage import LineageError, read_runs
from lineage.process.locks import locked
from lineage.staging import copy_file
from lineage.storage import waiting
from lineage.storage.mirror_cache import home_of
from tests.support.programs import environment
from tests.support.trees import write_tree

STOPPED_JOB = """
import sys, time
from pathlib import Path
from lineage.staging import ResultUploader

with ResultUploader("out", sys.argv[1]) as uploader:
    print("ready", flush=True)
    sys.stdin.readline()
    Path("out/net.ckpt").write_bytes(bytes(9 << 20))
    uploader.upload_soon()
    print("training", flush=True)
    time.sleep(600)
"""


@pytest.fixture(autouse=True)
def short_timeout(monkeypatch):
    monkeypatch.setenv("LINEAGE_STORAGE_TIMEOUT", "1")
    monkeypatch.setenv("LINEAGE_STORAGE_RETRIES", "1000")
    monkeypatch.setattr(waiting, "_warned", float("-inf"))


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


@pytest.mark.system
def test_a_query_warns_and_gives_up_after_two_timeouts(s3, s3_server, caplog):
    with s3_server.frozen(), pytest.raises(LineageError, match=r"cannot list .*ReadTimeout.*tried 2 times"):
        read_runs(s3.url("runs"))
    assert f"still trying to list {s3.url('runs')}" in warnings_in(caplog)[0]


def test_a_query_does_not_queue_behind_another_that_waits_for_the_server(obs, monkeypatch):
    monkeypatch.setenv("LINEAGE_STORAGE_RETRIES", "0")
    release, errors = threading.Event(), []
    monkeypatch.setattr(obs.file, "exists", lambda url: release.wait(60))

    def query():
        with pytest.raises(LineageError) as raised:
            read_runs(obs.url("runs"))
        errors.append(str(raised.value))

    with locked(home_of(obs.url("runs/"))[0] / "lock"):
        (second := threading.Thread(target=query)).start()
        second.join(20)
        assert ["gave no answer" in each for each in errors] == [True]
    release.set()


@pytest.mark.system
def test_a_large_upload_that_stalls_halfway_warns_and_is_given_up(s3, s3_server, relay, caplog, monkeypatch):
    monkeypatch.setattr(waiting, "_JOB_PATIENCE", 2)
    write_tree(".", {"large": bytes(9 << 20)})
    release = threading.Event()
    relay.on_request = lambda request: "partNumber" in request and release.wait(60)
    with pytest.raises(LineageError, match=f"^cannot upload to {s3.url('large')}: the connection failed"):
        copy_file("large", s3.url("large"))
    assert "no answer from the server" in warnings_in(caplog)[0]
    assert sum("partNumber" in request for request in relay.requests) <= 4
    assert (s3.keys(), s3.open_uploads()) == ([], [])
    release.set()


@pytest.mark.system
def test_sigterm_ends_a_job_whose_server_is_frozen_and_says_how_to_send_the_rest(s3, s3_server):
    variables = environment(LINEAGE_STORAGE_TIMEOUT=1000, LINEAGE_UPLOAD_STOP_SECONDS=1)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", STOPPED_JOB, s3.url("out")], env=variables, **pipes) as job:
        try:
            job.stdout.readline()
            with s3_server.frozen():
                job.stdin.close()
                job.stdout.readline()
                job.terminate()
                assert job.wait(120) == -signal.SIGTERM
        finally:
            job.kill()
        last = job.stderr.read().decode().splitlines()[-1]
    assert "did not end within 1 s" in last
    subprocess.run(last.partition("run: ")[2], shell=True, env=environment(), check=True, timeout=120)
    assert s3.keys() == ["out/net.ckpt"]


def test_moxing_is_given_up_too(obs, monkeypatch, caplog):
    monkeypatch.setattr(waiting, "_QUERY_PATIENCE", 0.5)
    release = threading.Event()
    obs.file.exists = lambda url: release.wait(60)
    with pytest.raises(LineageError, match="moxing gave no answer within 1 s"):
        read_runs(obs.url("runs"))
    release.set()
    assert "still trying to list obs://bucket/runs" in warnings_in(caplog)[0]
