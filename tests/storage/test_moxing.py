import errno
import os
import random
import sys
import threading
import types

import pytest

from lineage import LineageError
from lineage.staging import copy_file, copy_folder
from tests.support.moxing import MoxFileReadException, MoxFileRespException
from tests.support.trees import read_tree, write_tree


def failing(*errors):
    left = list(errors)

    def before_copy(source, destination):
        if left:
            raise left.pop(0)

    return before_copy


def test_both_schemes_mean_obs(obs):
    obs.put("a", b"a")
    copy_file("s3://bucket/a", "local/a")
    assert read_tree("local") == {"a": b"a"}


def test_faults_that_pass_are_retried_with_growing_pauses(obs, delays):
    obs.file.before_copy = failing(
        MoxFileReadException(), MoxFileRespException(503, "SlowDown"), ConnectionResetError(), TimeoutError()
    )
    state = random.getstate()
    copy_file(obs.put("a", b"a"), "local/a")
    assert read_tree("local") == {"a": b"a"}
    assert delays == pytest.approx([0.5, 1, 2, 4], rel=0.26)
    assert random.getstate() == state


@pytest.mark.parametrize(("setting", "tries"), [("", 6), ("2", 3)])
def test_retries_are_bounded(obs, delays, monkeypatch, setting, tries):
    monkeypatch.setenv("LINEAGE_STORAGE_RETRIES", setting)
    obs.file.before_copy = failing(*[ConnectionResetError()] * 100)
    with pytest.raises(LineageError, match=rf"obs://bucket/a: the connection failed .*tried {tries} times"):
        copy_file(obs.put("a", b"a"), "local/a")
    assert len(delays) == tries - 1
    assert read_tree("local") == {}


def test_refused_credentials_are_not_retried(obs, delays):
    obs.file.refuses = True
    with pytest.raises(LineageError, match="obs://bucket/data/: the credentials were refused") as caught:
        copy_folder(obs.url("data/"), "local")
    assert "\n" not in str(caught.value)
    assert not delays


def test_a_disk_that_fills_up_on_the_way_leaves_nothing(obs, delays):
    obs.put_all({f"data/{index}": b"x" for index in range(30)})

    def fill(source, destination):
        if source.endswith("/20"):
            raise OSError(errno.ENOSPC, "No space left on device")

    obs.file.before_copy = fill
    with pytest.raises(LineageError, match="obs://bucket/data/20: the disk is full"):
        copy_folder(obs.url("data/"), "local")
    assert os.listdir() == []
    assert not delays


@pytest.mark.parametrize("lost", ["half", "all"])
def test_a_copy_that_silently_falls_short_is_an_error(obs, lost):
    deliver = obs.file.deliver
    obs.file.deliver = lambda url, content: deliver(url, content[:2]) if lost == "half" else None
    with pytest.raises(LineageError, match=r"download obs://bucket/a: [02] of its 4 bytes arrived"):
        copy_file(obs.put("a", b"abcd"), "local/a")
    assert read_tree("local") == {}
    with pytest.raises(LineageError, match=r"upload to obs://bucket/up/b: [02] of its 4 bytes arrived"):
        copy_folder(write_tree("mine", {"b": b"abcd"}), obs.url("up"))


def test_files_move_in_parallel(obs):
    obs.put_all({f"data/{index}": b"x" for index in range(4)})
    together = threading.Barrier(4)
    obs.file.before_copy = lambda source, destination: together.wait(30)
    copy_folder(obs.url("data/"), "local")
    assert len(read_tree("local")) == 4


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["../escaped"], "would land outside its folder"),
        (["a/../../escaped"], "would land outside its folder"),
        (["/escaped"], "would land outside its folder"),
        (["a/b", "a//b"], "would replace another file"),
    ],
)
def test_keys_that_cannot_land_in_the_folder_are_refused(obs, keys, cause):
    obs.put_all({f"data/{key}": b"x" for key in ["fine", *keys]})
    with pytest.raises(LineageError, match=f"obs://bucket/data/: .* {cause}"):
        copy_folder(obs.url("data/"), "deep/local")
    assert read_tree(".") == {}


def test_a_secret_in_a_client_error_is_hidden(obs):
    obs.file.before_copy = failing(*[OSError("GET /a?AccessKeyId=AK123456&Signature=c2VjcmV0 failed")] * 9)
    with pytest.raises(LineageError, match="GET /a") as caught:
        copy_file(obs.put("a", b"a"), "a")
    assert "AK123456" not in str(caught.value)
    assert "c2VjcmV0" not in str(caught.value)


@pytest.mark.parametrize("moxing", [None, types.ModuleType("moxing")], ids=["absent", "unrelated"])
def test_a_bucket_url_without_a_back_end_says_what_to_install(monkeypatch, moxing):
    monkeypatch.setitem(sys.modules, "moxing", moxing)
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(LineageError, match=r"s3://bucket/data/: no back end .* 's3' extra"):
        copy_folder("s3://bucket/data/", "local")


def test_a_bad_setting_is_named(obs, monkeypatch):
    monkeypatch.setenv("LINEAGE_STORAGE_THREADS", "0")
    with pytest.raises(LineageError, match="LINEAGE_STORAGE_THREADS is '0'"):
        copy_file(obs.put("a", b"a"), "a")
