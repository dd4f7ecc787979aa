import json
import os

import pytest

from lineage import LineageError
from lineage.staging import openi, origin_of
from tests.support.trees import read_tree, tarred, write_tree, zipped


def listed(noun, urls):
    return json.dumps([{f"{noun}_url": url, f"{noun}_name": name} for name, url in urls.items()])


def test_a_ported_script_finds_its_files_where_the_originals_put_them(bucket):
    bucket.put_all({"d/a": b"a", "m": b"m", "x": zipped({"x1": b"x"}), "y": tarred({"y1": b"y"})})
    archives = {"x.zip": bucket.url("x"), "y.tar.gz": bucket.url("y")}
    os.makedirs("cache/one")
    openi.openi_dataset_to_Env(data_url=bucket.url("d/"), data_dir="cache/one")
    openi.openi_multidataset_to_env(
        multi_data_url=listed("dataset", {"d": bucket.url("d/")}), data_dir="cache/many"
    )
    openi.c2net_multidataset_to_env(multi_data_url=listed("dataset", archives), data_dir="cache/many")
    openi.pretrain_to_env(pretrain_url=listed("model", {"m.ckpt": bucket.url("m")}), pretrain_dir="cache/pre")
    openi.pretrain_to_env("[]", "cache/none")
    openi.obs_copy_file(src=bucket.url("m"), dst="cache/checkpoint.ckpt")
    assert read_tree("cache") == {
        "one/a": b"a",
        "many/d/a": b"a",
        "many/x/x1": b"x",
        "many/y/y1": b"y",
        "pre/m.ckpt": b"m",
        "checkpoint.ckpt": b"m",
    }
    assert origin_of("cache/checkpoint.ckpt") == bucket.url("m")
    openi.env_to_openi(train_dir="cache/pre", train_url=bucket.url("out/"))
    openi.obs_copy_folder(src="cache/one", dst=bucket.url("out/folder"))
    openi.obs_copy_file("cache/one/a", bucket.url("out/file"))
    assert bucket.keys("out/") == ["out/file", "out/folder/a", "out/m.ckpt"]


def test_another_dataset_replaces_the_last_but_not_the_users_files(obs, caplog):
    obs.put_all({"1/a": b"a", "2/b": b"b"})
    openi.openi_dataset_to_Env(obs.url("1/"), "data")
    write_tree("data", {"notes": b"mine"})
    openi.openi_dataset_to_Env(obs.url("2/"), "data")
    assert read_tree("data") == {"b": b"b", "notes": b"mine"}
    assert "obs://bucket/2/ replaces obs://bucket/1/" in caplog.text


def test_folders_copied_into_one_merge_and_the_mixture_has_no_single_origin(obs):
    obs.put_all({"1/a": b"a", "2/b": b"b"})
    openi.obs_copy_folder(obs.url("1/"), "data")
    assert origin_of("data") == "obs://bucket/1/"
    for _ in range(2):
        openi.obs_copy_folder(obs.url("2/"), "data")
        assert read_tree("data") == {"a": b"a", "b": obs.get("2/b")}
        assert (origin_of("data"), origin_of("data/b")) == (None, "obs://bucket/2/b")
        obs.put("2/b", b"changed")


def test_a_dataset_that_is_already_in_its_place_is_left_alone():
    write_tree("data", {"a": b"a"})
    openi.openi_dataset_to_Env("data", "./data/")
    assert (os.listdir(), read_tree("data")) == (["data"], {"a": b"a"})


@pytest.mark.parametrize(
    "call",
    [
        lambda url: openi.openi_dataset_to_Env(url, "data"),
        lambda url: openi.openi_multidataset_to_env(listed("dataset", {"a": url}), "data"),
        lambda url: openi.c2net_multidataset_to_env(listed("dataset", {"a.zip": url}), "data"),
        lambda url: openi.pretrain_to_env(listed("model", {"a": url}), "data"),
        lambda url: openi.obs_copy_file(url, "data"),
        lambda url: openi.obs_copy_folder(url, "data"),
        lambda url: openi.env_to_openi("absent", url),
    ],
)
def test_each_function_raises_on_failure(obs, call):
    with pytest.raises(LineageError, match="absent does not exist"):
        call(obs.url("absent"))
    assert read_tree(".") == {}
