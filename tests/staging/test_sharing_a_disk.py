"""Jobs and nodes that stage into one folder."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lineage import LineageError
from lineage.process import locks
from lineage.provenance.origins import marker_path
from lineage.staging import claims, openi, stage_job
from tests.support.programs import environment
from tests.support.trees import read_tree, write_tree, zipped

RUNNING_JOB = """
import sys
from lineage.staging import openi, stage_job

openi.openi_dataset_to_Env("source", "fixed")
print(stage_job({"data_url": sys.argv[1]}).data, flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("place", ["disk", pytest.param("s3", marks=pytest.mark.system)])
def test_a_running_job_keeps_its_copy_when_another_stages_a_changed_source(request, place):
    def publish(content):
        write_tree(".", {"source/a": content, "set.zip": zipped({"a": content})})
        return "set.zip" if place == "disk" else request.getfixturevalue("s3").put_folder("data", "source")

    command = [sys.executable, "-c", RUNNING_JOB, publish(b"old")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(), **pipes) as job:
        first = job.stdout.readline().strip()
        flags = {"data_url": publish(b"newer")}
        second = stage_job(flags).data
        with pytest.raises(LineageError, match="fixed: a running job uses the other files"):
            openi.openi_dataset_to_Env("source", "fixed")
        assert read_tree(first) == read_tree("fixed") == {"a": b"old"}
        assert read_tree(second) == {"a": b"newer"}
        job.kill()
    claims._remove_claims_at_exit(os.getpid())  # As if our own job had ended too.
    openi.openi_dataset_to_Env("source", "fixed")
    assert read_tree("fixed") == read_tree(stage_job(flags).data) == {"a": b"newer"}
    assert list(read_tree("scratch").values()) == [b"newer"]


def test_a_copy_of_another_url_replaces_no_file_that_a_running_job_has_copied(obs, monkeypatch):
    obs.put_all({"1/a": b"first", "2/a": b"second", "3/b": b"third"})
    openi.obs_copy_folder(obs.url("1"), "data")
    monkeypatch.setattr(claims, "_held", set())  # From here on we are another job.
    monkeypatch.setenv("BATCH_JOB_ID", "another")
    with pytest.raises(LineageError, match="a running job uses"):
        openi.obs_copy_folder(obs.url("2"), "data")
    openi.obs_copy_folder(obs.url("3"), "data")
    assert read_tree("data") == {"a": b"first", "b": b"third"}


def test_the_old_files_stay_until_the_new_ones_are_all_there(obs):
    obs.put_all({"data/a": b"old", "data/b": b"old"})
    openi.obs_copy_folder(obs.url("data"), "data")
    obs.put("data/a", b"new")
    meanwhile = []
    obs.file.before_copy = lambda source, url: meanwhile.append(read_tree("data"))
    openi.obs_copy_folder(obs.url("data"), "data")
    assert meanwhile == [{"a": b"old", "b": b"old"}] * 2
    assert read_tree("data") == {"a": b"new", "b": b"old"}


@pytest.fixture
def nfs(monkeypatch):
    """Each thread is a node: it gets every lock, and sees no other's process."""
    monkeypatch.setattr(locks, "_take", lambda descriptor: True)
    monkeypatch.setattr(claims, "this_process", lambda: None)


def test_nodes_that_share_a_folder_without_locks_all_get_every_file(obs, nfs, caplog):
    files = {f"{index}.bin": b"%d" % index for index in range(40)}
    obs.put_all({f"data/{name}": content for name, content in files.items()})
    half, waiting = threading.Event(), threading.Event()
    obs.file.before_copy = lambda source, url: source.endswith("/20.bin") and (half.set(), waiting.wait(60))
    caplog.set_level("INFO", "lineage")
    caplog.handler.addFilter(lambda record: "waiting" in record.getMessage() and waiting.set())

    def node():
        return read_tree(stage_job({"data_url": obs.url("data/")}).data)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(node)
        assert half.wait(60)
        assert (pool.submit(node).result(), first.result()) == (files, files)
    caplog.handler.filters.clear()
    assert len(obs.file.copies) == 40


def test_the_lease_of_a_node_that_died_runs_out(obs, nfs, monkeypatch, tmp_path):
    monkeypatch.setattr(claims, "STALE_SECONDS", 0.2)
    obs.put("data/a", b"a")
    marker_path(tmp_path / "data", "lease").write_text(json.dumps({"job": "other", "process": None}))
    openi.openi_dataset_to_Env(obs.url("data/"), "data")
    assert read_tree("data") == {"a": b"a"}


def test_a_node_that_lost_its_lease_does_not_report_success(obs, nfs, tmp_path):
    obs.put("data/a", b"a")
    obs.file.before_copy = lambda source, url: marker_path(tmp_path / "data", "lease").write_text("another's")
    with pytest.raises(LineageError, match="another node took over"):
        openi.openi_dataset_to_Env(obs.url("data/"), "data")
    assert read_tree(".") == {}
