"""Files that change on their way, uploads that break off, and mounts that cannot rename."""

import contextlib
import errno
import os
from pathlib import Path

import pytest

from lineage import LineageError
from lineage.staging import ResultUploader, copy_file, copy_folder, origin_of, stage_job
from lineage.storage import s3 as s3_module
from lineage.storage.local import StableReader
from tests.support.trees import read_tree, write_tree

OLD, NEW = b"o" * (17 << 20), b"n" * (17 << 20)


def after_the_first_part(monkeypatch, action):
    part, actions = StableReader.part, [action]

    def part_and_act(reading, start, length):
        content = part(reading, start, length)
        if start == 0 and actions:
            actions.pop()()
        return content

    monkeypatch.setattr(s3_module, "PARTS_AT_ONCE", 1)
    monkeypatch.setattr(StableReader, "part", part_and_act)


def write_model(content, mode):
    with open("model", mode) as file:
        file.write(content)


@pytest.mark.parametrize("place", ["disk", pytest.param("s3", marks=pytest.mark.system)])
@pytest.mark.parametrize(
    ("content", "mode", "arrives"),
    [(NEW, "r+b", NEW), (NEW + b"n", "wb", NEW + b"n"), (b"short", "wb", b"short"), (b"more", "ab", OLD)],
    ids=["in-place", "longer", "shorter", "appended"],
)
def test_a_file_that_is_written_during_its_upload_arrives_as_one_version(
    request, monkeypatch, place, content, mode, arrives
):
    write_model(OLD, "wb")
    os.utime("model", (1, 1))
    after_the_first_part(monkeypatch, lambda: write_model(content, mode))
    if place == "disk":
        copy_file("model", "far/model")
        arrived = Path("far/model").read_bytes()
    else:
        s3 = request.getfixturevalue("s3")
        copy_file("model", s3.url("model"))
        arrived = s3.get("model")
        assert s3.open_uploads() == []
    assert (len(arrived), set(arrived[::4096])) == (len(arrives), {arrives[0]})


def test_moxing_never_reads_a_fresh_file_while_it_is_rewritten(obs):
    write_model(b"old", "wb")
    obs.file.before_copy = lambda source, url: write_model(b"n", "r+b")
    copy_file("model", obs.url("model"))
    assert obs.get("model") == b"old"


def test_moxing_sends_a_rewritten_file_again(obs):
    write_model(b"old", "wb")
    os.utime("model", (1, 1))
    deliver = obs.file.deliver

    def deliver_a_mix(url, content):
        deliver(url, b"oew" if content == b"old" else content)
        if content == b"old":
            write_model(b"new", "r+b")

    obs.file.deliver = deliver_a_mix
    copy_file("model", obs.url("model"))
    assert obs.get("model") == b"new"


@pytest.mark.system
def test_an_object_that_is_replaced_during_its_download_arrives_as_one_version(s3, relay, monkeypatch):
    monkeypatch.setattr(s3_module, "PARTS_AT_ONCE", 1)
    url = s3.put("model", OLD)
    relay.on_request = lambda request: len(relay.requests) == 4 and s3.put("model", NEW)
    copy_file(url, "model")
    assert set(Path("model").read_bytes()[::4096]) == {NEW[0]}


@pytest.mark.system
def test_an_upload_that_broke_off_is_aborted_once_the_server_is_back(s3, relay):
    relay.on_request = lambda request: "partNumber" in request and relay.cut()
    uploader = ResultUploader(write_tree("out", {"old.ckpt": OLD}), s3.url("out"))
    with pytest.raises(LineageError):
        uploader.upload()
    assert s3.open_uploads() == ["out/old.ckpt"]
    os.rename("out/old.ckpt", "rotated")
    relay.mend()
    uploader.upload()
    assert s3.open_uploads() == []


@pytest.mark.system
def test_a_killed_jobs_upload_is_aborted_when_its_file_has_arrived_and_others_are_left(s3):
    for key in ("out/net.ckpt", "out/net.ckpt.other"):
        s3.client.create_multipart_upload(Bucket=s3.name, Key=key)
    ResultUploader(write_tree("out", {"net.ckpt": OLD}), s3.url("out")).upload()
    assert s3.open_uploads() == ["out/net.ckpt.other"]


def test_copies_uploads_and_staging_work_where_nothing_can_be_renamed(obs, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr(os, "rename", refuse)
    files = {"a": b"a", "sub/b": b"b"}
    ResultUploader(write_tree("out", files), "mount/results").upload()
    copy_folder("out", "mount/copy")
    copy_folder("out", obs.url("data"))
    folder = stage_job({"data_url": obs.url("data/")}).data
    assert read_tree("mount/results") == read_tree("mount/copy") == read_tree(folder) == files
    assert origin_of(folder / "sub/b") == obs.url("data/sub/b")


@pytest.mark.skipif(not os.path.isdir("/proc"), reason="open files are found in /proc")
def test_a_checkpoint_whose_rewriting_begins_during_its_upload_never_arrives_in_part(monkeypatch, caplog):
    uploader = ResultUploader(write_tree("out", {"best.ckpt": b"first"}), "far")
    uploader.upload()
    write_tree("out", {"best.ckpt": b"second"})
    with contextlib.ExitStack() as saving:

        def begin_to_save():
            file = saving.enter_context(open("out/best.ckpt", "wb", buffering=0))
            file.write(b"thi")

        after_the_first_part(monkeypatch, begin_to_save)
        uploader.upload()
    assert read_tree("far") == {"best.ckpt": b"first"}
    assert "still written: best.ckpt" in caplog.text
