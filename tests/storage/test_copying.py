"""The contract that all three back ends keep."""

import os
import re
import shutil
from pathlib import Path

import pytest

from lineage import LineageError
from lineage.staging import copy_file, copy_folder
from lineage.storage.copying import copy_entries
from lineage.storage.listing import list_files
from tests.support.trees import read_tree, write_tree

FILES = {
    "a.txt": b"first",
    "empty": b"",
    "deep/er/b.bin": bytes(range(256)),
    "训练 数据/猫 1.jpg": b"cat",
    "odd/50% a+b#c?d=e&f.txt": b"odd",
}


class Disk:
    def __init__(self, folder):
        self.folder = folder

    def url(self, key=""):
        return f"{self.folder}/{key}"

    def put(self, key, content):
        if key.endswith("/"):
            (self.folder / key).mkdir(parents=True, exist_ok=True)
        else:
            write_tree(self.folder, {key: content})
        return self.url(key)

    def put_all(self, contents):
        write_tree(self.folder, contents)

    def get(self, key):
        return (self.folder / key).read_bytes()

    def keys(self, prefix=""):
        return sorted(key for key in read_tree(self.folder) if key.startswith(prefix))


@pytest.fixture(params=["disk", "obs", pytest.param("s3", marks=pytest.mark.system)])
def store(request, tmp_path):
    return Disk(tmp_path / "disk") if request.param == "disk" else request.getfixturevalue(request.param)


def under(prefix, contents):
    return {prefix + name: content for name, content in contents.items()}


def held(store, prefix):
    return {key[len(prefix) :]: store.get(key) for key in store.keys(prefix)}


@pytest.mark.parametrize("spelling", ["data", "data/"])
def test_a_folder_comes_down_without_its_neighbours(store, spelling):
    store.put_all({**under("data/", FILES), "data2/other": b"no", "data.txt": b"no"})
    copy_folder(store.url(spelling), "new/place")
    assert read_tree("new") == under("place/", FILES)


def test_a_folder_goes_up(store):
    copy_folder(write_tree("local", FILES), store.url("up"))
    assert held(store, "up/") == FILES


def test_a_folder_is_copied_within_the_store(store):
    store.put_all(under("from/", FILES))
    copy_folder(store.url("from/"), store.url("to/"))
    assert held(store, "to/") == FILES


@pytest.mark.parametrize("size", [0, 5, 17 << 20])
def test_a_file_goes_up_across_and_down(store, size):
    content = os.urandom(size)
    Path("model").write_bytes(content)
    copy_file("model", store.url("a/模型 1.ckpt"))
    copy_file(store.url("a/模型 1.ckpt"), store.url("b/copy.ckpt"))
    copy_file(store.url("b/copy.ckpt"), Path("back/model"))
    assert store.get("b/copy.ckpt") == content
    assert read_tree("back") == {"model": content}


@pytest.mark.slow
def test_more_than_a_thousand_keys_all_arrive(store):
    files = {f"{index % 3}/{index} +图.txt": b"%d" % index for index in range(1050)}
    store.put_all(under("many/", files))
    copy_folder(store.url("many/"), "local")
    assert read_tree("local") == files


def test_files_that_only_the_destination_has_are_kept(store):
    store.put_all({"data/sub/a": b"new"})
    copy_folder(store.url("data/"), write_tree("local", {"sub/a": b"old", "sub/mine": b"mine"}))
    assert read_tree("local") == {"sub/a": b"new", "sub/mine": b"mine"}


def test_folder_markers_are_not_files(store):
    for key, content in {
        "marked/": b"",
        "marked/sub/": b"",
        "marked/sub/a": b"a",
        "marked/void/": b"",
    }.items():
        store.put(key, content)
    copy_folder(store.url("marked"), "local")
    assert read_tree("local") == {"sub/a": b"a"}


def test_only_the_wanted_files_of_a_listing_are_fetched(store):
    store.put_all({"runs/a/x_lineage": b"small", "runs/a/model.ckpt": b"large"})
    entries = list_files(store.url("runs"), lambda name: name.endswith("_lineage"))
    assert [(entry.name, entry.size) for entry in entries] == [("a/x_lineage", 5)]
    copy_entries(store.url("runs"), entries, "local")
    assert read_tree("local") == {"a/x_lineage": b"small"}


@pytest.mark.parametrize(
    ("copy", "key", "cause"),
    [
        (copy_folder, "absent/", "does not exist"),
        (copy_folder, "void/", "is empty"),
        (copy_folder, "full/a", "is a file, where a folder is due"),
        (copy_file, "absent", "does not exist"),
        (copy_file, "full", "is a folder, where a file is due"),
        (copy_file, "full/", "is a folder, where a file is due"),
    ],
)
def test_a_bad_source_is_named_with_its_cause_and_leaves_nothing(store, copy, key, cause):
    store.put("void/", b"")
    store.put("full/a", b"a")
    with pytest.raises(LineageError, match=re.escape(f"{store.url(key)} {cause}")):
        copy(store.url(key), "local")
    assert not os.path.exists("local")


def test_a_destination_of_the_wrong_kind_is_left_as_it_is(store):
    store.put("data/a", b"a")
    write_tree("local", {"file": b"mine", "folder/x": b"mine"})
    with pytest.raises(LineageError, match="a file is in the way"):
        copy_folder(store.url("data"), "local/file")
    with pytest.raises(LineageError, match="a folder is in the way"):
        copy_file(store.url("data/a"), "local/folder")
    with pytest.raises(LineageError, match="add the file's name"):
        copy_file("local/file", store.url("data/"))
    assert read_tree("local") == {"file": b"mine", "folder/x": b"mine"}


def test_a_copy_that_cannot_fit_is_refused_before_it_starts(store, monkeypatch):
    store.put("data/a", b"x" * 2000)
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=1500))
    with pytest.raises(
        LineageError, match=r"data/ to local: the disk is full \(2,000 bytes .* 1,500 are free"
    ):
        copy_folder(store.url("data/"), "local")
    assert not os.path.exists("local")


def test_links_are_followed_but_not_in_a_circle():
    folder = write_tree("data", {"a": b"a"})
    (folder / "elsewhere").symlink_to(write_tree("other", {"b": b"b"}).absolute())
    (folder / "circle").symlink_to(".")
    (folder / "dangling").symlink_to("nowhere")
    os.mkfifo(folder / "pipe")
    copy_folder(folder, "copy")
    assert read_tree("copy") == {"a": b"a", "elsewhere/b": b"b"}


def test_a_terminal_sees_progress_and_a_log_does_not(obs, capsys, monkeypatch):
    obs.put("data/a", b"x" * 2500)
    copy_folder(obs.url("data/"), "quiet")
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    copy_folder(obs.url("data/"), "shown")
    out, err = capsys.readouterr()
    assert "of 2.5 kB: download obs://bucket/data/" in err
    assert not out
