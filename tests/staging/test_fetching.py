"""One download per node, and when a copy is trusted."""

import logging
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lineage import LineageError
from lineage.staging import origin_of, stage_job
from tests.support.moxing import MoxFileRespException
from tests.support.programs import environment
from tests.support.trees import read_tree, write_tree, zipped

FILES = {"a": b"aaa", "sub/b": b"bbb"}
FLAGS = {"data_url": "obs://bucket/data/"}

STUCK_LEADER = """
import os, sys, pytest
from lineage.staging import stage_job
from tests.support.moxing import MoxingBucket

def stick(source, destination):
    if source.endswith("b"):
        worker = os.fork()  # As a data loader would. It outlives its parent.
        if worker:
            print("stuck", flush=True)
        sys.stdin.read()
        os._exit(0)

obs = MoxingBucket(pytest.MonkeyPatch())
obs.put_all({"data/a": b"aaa", "data/sub/b": b"bbb"})
obs.file.before_copy = stick
stage_job({"data_url": "obs://bucket/data/"})
"""


@pytest.fixture
def data(obs):
    obs.put_all({f"data/{name}": content for name, content in FILES.items()})
    return obs


@pytest.fixture
def waiters(caplog):
    """A semaphore that counts the processes which have begun to wait for a leader."""
    count = threading.Semaphore(0)

    def notice(record):
        if record.getMessage().startswith("waiting for"):
            count.release()
        return True

    caplog.set_level(logging.INFO, "lineage")
    logging.getLogger("lineage").addFilter(notice)
    yield count
    logging.getLogger("lineage").removeFilter(notice)


def four_ranks(obs, waiters, fault=None):
    def hold(source, destination):
        if source.endswith("/a"):
            assert all(waiters.acquire(timeout=60) for _ in range(3))
            if fault:
                raise fault

    obs.file.before_copy = hold
    with ThreadPoolExecutor(4) as pool:
        return [pool.submit(lambda: read_tree(stage_job(FLAGS).data)) for _ in range(4)]


def test_one_rank_downloads_and_the_others_get_the_whole_copy(data, waiters):
    assert [rank.result() for rank in four_ranks(data, waiters)] == [FILES] * 4
    assert len(data.file.copies) == 2


def test_those_who_wait_fail_with_the_leaders_reason_and_a_new_start_tries_again(data, waiters):
    errors = [rank.exception() for rank in four_ranks(data, waiters, MoxFileRespException(403, "Expired"))]
    assert all("data/a: the credentials were refused" in str(error) for error in errors)
    assert sum("reported by rank 0" in str(error) for error in errors) == 3
    data.file.before_copy = lambda source, destination: None
    assert read_tree(stage_job(FLAGS).data) == FILES


def test_those_who_wait_fail_when_the_leader_dies_and_its_half_is_not_trusted(data, waiters):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    variables = environment(RANK_ID=5, RANK_SIZE=8, LINEAGE_STORAGE_THREADS=1)
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen([sys.executable, "-c", STUCK_LEADER], env=variables, **pipes) as leader,
    ):
        assert leader.stdout.readline() == b"stuck\n"
        follower = pool.submit(stage_job, FLAGS)
        assert waiters.acquire(timeout=60)
        leader.send_signal(signal.SIGKILL)
        with pytest.raises(LineageError, match=f"rank 5, process {leader.pid} began to stage obs:.* died"):
            follower.result(60)
    assert list(read_tree("scratch").values()) == [b"aaa"]
    job = stage_job(FLAGS)
    assert read_tree(job.data.parent) == {"data/a": b"aaa", "data/sub/b": b"bbb"}


def test_a_second_start_reuses_a_complete_copy(bucket):
    bucket.put("data/a", b"a")
    for url in (bucket.url("data/"), bucket.put("set.zip", zipped({"a": b"a"}))):
        first = (stage_job({"data_url": url}).data / "a").stat()
        second = (stage_job({"data_url": url}).data / "a").stat()
        assert (second.st_ino, second.st_ctime_ns) == (first.st_ino, first.st_ctime_ns)


def test_a_copy_follows_each_change_of_its_source(bucket):
    flags = {"data_url": bucket.url("data/")}
    bucket.put_all({"data/a": b"old", "data/class/b": b"b"})
    stage_job(flags)
    bucket.put("data/a", b"new")
    assert read_tree(stage_job(flags).data) == {"a": b"new", "class/b": b"b"}
    bucket.put("data/c", b"c")
    assert read_tree(stage_job(flags).data) == {"a": b"new", "class/b": b"b", "c": b"c"}
    bucket.delete("data/class/b")
    assert sorted(os.listdir(stage_job(flags).data)) == ["a", "c"]


@pytest.mark.parametrize("harm", [os.remove, lambda path: path.write_bytes(b"b")], ids=["removed", "cut"])
def test_a_copy_that_was_harmed_is_fetched_again(data, harm):
    harm(stage_job(FLAGS).data / "sub/b")
    assert read_tree(stage_job(FLAGS).data) == FILES


def test_a_users_own_files_survive_a_refresh_and_get_no_origin(data):
    folder = write_tree(stage_job(FLAGS).data, {"sub/index.cache": b"mine"})
    data.put("data/a", b"new")
    assert read_tree(stage_job(FLAGS).data) == {"a": b"new", "sub/b": b"bbb", "sub/index.cache": b"mine"}
    assert origin_of(folder / "sub/index.cache") is None
    assert origin_of(folder) == "obs://bucket/data/"


def test_an_outdated_copy_does_not_outlive_a_failed_refresh(data):
    folder = stage_job(FLAGS).data
    data.put("data/a", b"new")
    data.file.deliver = lambda url, content: None
    with pytest.raises(LineageError):
        stage_job(FLAGS)
    assert read_tree(folder) == {}
    assert origin_of(folder) is None


def test_a_file_that_was_replaced_has_no_origin(data):
    path = stage_job({"ckpt_url": data.url("data/a")}).pretrained["a"]
    path.write_bytes(b"fine-tuned")
    assert origin_of(path) is None


def test_damaged_bookkeeping_only_costs_a_download(data):
    folder = stage_job(FLAGS).data
    for path in folder.parent.glob(".lineage-staged-*"):
        path.write_bytes(b"\xff[")
    assert origin_of(folder) is None
    assert read_tree(stage_job(FLAGS).data) == FILES
