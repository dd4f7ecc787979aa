import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lineage import LineageError
from lineage.staging import origin_of, stage_job
from tests.support.programs import environment
from tests.support.trees import read_tree, tarred, write_tree, zipped


def listed(noun, urls):
    return json.dumps([{f"{noun}_url": url, f"{noun}_name": name} for name, url in urls.items()])


def contents(paths):
    return {name: read_tree(path) if path.is_dir() else path.read_bytes() for name, path in paths.items()}


def set_all(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


def test_old_modelarts_passes_bucket_urls(bucket):
    bucket.put("mnist/train/a", b"a")
    job = stage_job({"data_url": bucket.url("mnist/"), "train_url": bucket.url("out/")})
    assert contents(job.datasets) == {"mnist": {"train/a": b"a"}}
    assert job.output_url == bucket.url("out/")
    assert os.listdir(job.output) == []
    assert origin_of(job.data) == bucket.url("mnist/")
    assert origin_of(job.data / "train") == bucket.url("mnist/train/")
    assert origin_of(job.data / "train/a") == bucket.url("mnist/train/a")
    assert origin_of(job.output) is None


def test_current_modelarts_passes_local_paths_which_are_used_in_place(tmp_path):
    write_tree("inputs", {"data/a": b"a", "m.ckpt": b"m"})
    job = stage_job(
        argparse.Namespace(data_url="inputs/data", ckpt_url=Path("inputs/m.ckpt"), train_url="out")
    )
    assert (job.data, job.output, job.output_url) == (tmp_path / "inputs/data", tmp_path / "out", None)
    assert job.pretrained == {"m.ckpt": tmp_path / "inputs/m.ckpt"}
    assert sorted(os.listdir()) == ["inputs", "out"]


def test_qizhi_passes_folders_and_checkpoints(bucket):
    bucket.put_all({"1/x/a": b"a", "2/b": b"b", "m/one": b"1", "m/two": b"2"})
    job = stage_job(
        {
            "data_url": bucket.url("1/x"),
            "multi_data_url": listed("dataset", {"MNIST": bucket.url("1/x/"), "猫 狗.zip": bucket.url("2/")}),
            "pretrain_url": listed("model", {"a.ckpt": bucket.url("m/one"), "b.ckpt": bucket.url("m/two")}),
            "ckpt_url": bucket.url("m/two"),
        }
    )
    assert contents(job.datasets) == {"MNIST": {"a": b"a"}, "猫 狗.zip": {"b": b"b"}}
    assert job.datasets["猫 狗.zip"] == job.data.parent / "猫 狗.zip"
    assert list(contents(job.pretrained).items()) == [("b.ckpt", b"2"), ("a.ckpt", b"1")]
    assert origin_of(job.pretrained["a.ckpt"]) == bucket.url("m/one")


def test_c2net_passes_archives(bucket):
    urls = {
        "x.zip": bucket.put("0f3a", zipped({"a": b"a"})),
        "y.v2.tar.gz": bucket.put("y", tarred({"b": b"b"})),
    }
    job = stage_job({"multi_data_url": listed("dataset", urls), "model_url": "obs://bucket/not-an-input"})
    assert contents(job.datasets) == {"x": {"a": b"a"}, "y.v2": {"b": b"b"}}
    assert job.pretrained == {}


@pytest.mark.parametrize("sign", ["grampus_code_file_name", "grampus_code_url"])
def test_c2net_results_go_to_the_model_url(obs, monkeypatch, tmp_path, sign):
    url = obs.url("results/")
    assert stage_job({"model_url": url}).output_url is None
    assert stage_job({"model_url": "mount/", sign: "code.zip"}).output == tmp_path / "mount"
    job = stage_job({"model_url": url, sign: "code.zip", "train_url": "local"})
    assert (job.output, job.output_url) == (tmp_path / "local", url)
    monkeypatch.setattr(sys, "argv", ["train.py", f"--model_url={url}", f"--{sign}=code.zip"])
    assert (
        stage_job().output_url == stage_job(argparse.Namespace(train_url=obs.url("other"))).output_url == url
    )
    (tmp_path / "cache").mkdir()
    monkeypatch.delenv("LINEAGE_SCRATCH")
    monkeypatch.setattr("lineage.staging.job._PLATFORM_SCRATCH", str(tmp_path / "cache"))
    assert stage_job().output == tmp_path / "cache/output"


@pytest.mark.parametrize("unzip", ["true", "false"])
def test_mounted_models_are_unpacked_if_the_platform_says_so(monkeypatch, unzip):
    packed = zipped({"w.ckpt": b"w"})
    others = {"done/w.ckpt": b"1", "plain.ckpt": b"2"}
    write_tree("models", {"m.zip": packed, "done.tar.gz": b"unpacked by c2net", **others})
    set_all(
        monkeypatch,
        DATA_DOWNLOAD_METHOD="MOUNT",
        LOCAL_PRETRAIN_MODEL_PATH="models",
        PRETRAIN_MODEL_NEED_UNZIP=unzip,
    )
    archives = (
        {"m": {"w.ckpt": b"w"}} if unzip == "true" else {"m.zip": packed, "done.tar.gz": b"unpacked by c2net"}
    )
    assert contents(stage_job({}).pretrained) == {"done": {"w.ckpt": b"1"}, "plain.ckpt": b"2", **archives}


@pytest.mark.parametrize("unzip", ["true", "false"])
def test_openi_passes_urls_and_folders_in_the_environment(bucket, monkeypatch, tmp_path, unzip):
    bucket.put_all(
        {"d/a": b"a", "m/w.ckpt": b"w", "d1": zipped({"a": b"a"}), "m.zip": zipped({"w.ckpt": b"w"})}
    )
    data, model = ({"d.zip": "d1"}, {"m.zip": "m.zip"}) if unzip == "true" else ({"d": "d/"}, {"m": "m/"})
    set_all(
        monkeypatch,
        DATA_DOWNLOAD_METHOD="MOXING",
        DATASET_URL=listed("dataset", {name: bucket.url(key) for name, key in data.items()}),
        PRETRAIN_MODEL_URL=listed("model", {name: bucket.url(key) for name, key in model.items()}),
        DATASET_NEED_UNZIP=unzip,
        PRETRAIN_MODEL_NEED_UNZIP=unzip,
        OUTPUT_URL=bucket.url("out/"),
        LOCAL_DATASET_PATH=tmp_path / "node/dataset",
        LOCAL_PRETRAIN_MODEL_PATH=tmp_path / "node/model",
        LOCAL_OUTPUT_PATH=tmp_path / "node/output",
    )
    job = stage_job({})
    assert read_tree("node") == {"dataset/d/a": b"a", "model/m/w.ckpt": b"w"}
    assert (job.data, job.pretrained) == (tmp_path / "node/dataset/d", {"m": tmp_path / "node/model/m"})
    assert (job.output, job.output_url) == (tmp_path / "node/output", bucket.url("out/"))


def test_mounted_folders_are_used_in_place(monkeypatch, tmp_path):
    write_tree(".", {"sets/b/x": b"x", "sets/a/x": b"x", "sets/.dataset_cache_file": b"", "models/m/w": b"w"})
    set_all(
        monkeypatch,
        DATA_DOWNLOAD_METHOD="MOUNT",
        LOCAL_DATASET_PATH="sets",
        LOCAL_PRETRAIN_MODEL_PATH="models",
        LOCAL_OUTPUT_PATH="out",
    )
    job = stage_job({})
    assert job.datasets == {"a": tmp_path / "sets/a", "b": tmp_path / "sets/b"}
    assert job.pretrained == {"m": tmp_path / "models/m"}
    assert (job.output, job.output_url) == (tmp_path / "out", None)


def test_a_mount_of_loose_files_is_one_dataset(monkeypatch, tmp_path):
    set_all(monkeypatch, DATA_DOWNLOAD_METHOD="MOUNT", LOCAL_DATASET_PATH=write_tree("set", {"a.csv": b"a"}))
    assert stage_job({}).datasets == {"set": tmp_path / "set"}


def test_flags_are_read_from_the_command_line_and_never_by_prefix(obs, monkeypatch):
    obs.put("data/a", b"a")
    words = ["--lr", "0.1", "--data_url", obs.url("data/"), f"--train_url={obs.url('x=1/')}", "--ckpt=no"]
    monkeypatch.setattr(sys, "argv", ["train.py", "--ckpt_url", *words, "--data_url_2=no", "--pretrain_url"])
    job = stage_job()
    assert (read_tree(job.data), job.output_url, job.pretrained) == ({"a": b"a"}, "obs://bucket/x=1/", {})


@pytest.mark.parametrize("nothing", [None, "", "''", "[]", "[{}]", " [ { } ] ", []])
def test_every_spelling_of_nothing_is_nothing(nothing, tmp_path):
    flags = dict.fromkeys(["data_url", "multi_data_url", "pretrain_url", "ckpt_url", "train_url"], nothing)
    job = stage_job(flags, default_output="runs")
    assert (job.data, job.pretrained, job.output, job.output_url) == (None, {}, tmp_path / "runs", None)


def test_a_data_url_outside_the_list_keeps_apart_from_a_namesake(obs):
    obs.put_all({"one/data/a": b"1", "two/a": b"2"})
    job = stage_job(
        {"data_url": obs.url("one/data"), "multi_data_url": listed("dataset", {"data": obs.url("two/")})}
    )
    assert (read_tree(job.data), read_tree(job.datasets["data"])) == ({"a": b"1"}, {"a": b"2"})


def test_jobs_that_share_a_scratch_disk_keep_apart(obs):
    obs.put_all({"1/data/a": b"1", "2/data/a": b"2"})
    first, second = (stage_job({"data_url": obs.url(f"{n}/data/"), "train_url": obs.url(n)}) for n in "12")
    assert (read_tree(first.data), read_tree(second.data)) == ({"a": b"1"}, {"a": b"2"})
    assert first.output != second.output


def test_the_scheduler_learns_the_paths_and_touches_nothing(obs, monkeypatch):
    monkeypatch.setenv("MS_ROLE", "MS_SCHED")
    assert stage_job({"data_url": obs.url("data/"), "train_url": obs.url("out/")}).data.name == "data"
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[{dataset_url:obs://bucket/a/,dataset_name:a}]", "a shell has taken its quotes"),
        ('[{"dataset_url": "obs://bucket/a/"', "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ("obs://bucket/a/", "is not JSON"),
        ('{"dataset_url": "obs://bucket/a/"}', "no list of objects"),
        ('[{"dataset_url": "obs://bucket/a/"}]', "item 1 has no dataset_name"),
        ('[{"dataset_url": 3, "dataset_name": "a"}]', "item 1 has no dataset_url"),
        (listed("dataset", {"../a": "obs://bucket/a/"}), "would land outside its folder"),
        (listed("dataset", {"/a": "obs://bucket/a/"}), "would land outside its folder"),
        (listed("dataset", {".": "obs://bucket/a/"}), "is no name"),
        (listed("dataset", {"\ud800": "obs://bucket/a/"}), "is no name"),
        (listed("dataset", {"a": "obs://bucket/a/", "a.zip": "obs://bucket/b"}), "would both land in 'a'"),
        (listed("dataset", {"a": "obs://bucket/a/", "a/b": "obs://bucket/b/"}), "would both land in 'a'"),
        (listed("dataset", {"a": "hdfs://cluster/a/"}), "hdfs://cluster/a/: no back end"),
        (listed("dataset", {"a": "obs:///a/"}), "names no bucket"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_list_is_refused_before_anything_is_written(obs, text, cause):
    with pytest.raises(LineageError, match=re.escape(cause)) as caught:
        stage_job({"multi_data_url": text})
    assert len(str(caught.value).splitlines()) == 1
    assert os.listdir() == []


@pytest.mark.parametrize(
    "url",
    [
        "obs://bucket/a.zip?AccessKeyId=AK&Signature=hunter2",
        "s3://bucket/a.zip?X-Amz-Signature=hunter2",
        "s3://AK:hunter2@bucket/a/",
        "s3://AK:ab/hunter2@bucket/a/",
        "s3:/AK:hunter2@bucket/a/",
        "https://AK:hunter2@bucket.invalid/a?token=hunter2",
    ],
)
def test_secrets_in_a_url_are_refused_and_not_repeated(obs, url):
    for flags in ({"data_url": url}, {"train_url": url}, {"multi_data_url": f"[{{dataset_url:{url}}}]"}):
        with pytest.raises(LineageError) as caught:
            stage_job(flags)
        assert "hunter2" not in str(caught.value)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("flag", "key", "cause"),
    [
        ("data_url", "absent/", "does not exist"),
        ("data_url", "absent.zip", "does not exist"),
        ("data_url", "full/a", "is a file, where a folder is due"),
        ("data_url", "marked", "is empty"),
        ("ckpt_url", "full", "is a folder, where a file is due"),
        ("ckpt_url", "zero.ckpt", "is empty"),
    ],
)
@pytest.mark.parametrize("place", ["obs://bucket/", "local/"])
def test_a_bad_input_is_named_with_its_cause(obs, place, flag, key, cause):
    files = {"full/a": b"a", "zero.ckpt": b"", "marked/.dataset_cache_file": b"time"}
    obs.put_all(files)
    write_tree("local", files)
    with pytest.raises(LineageError, match=re.escape(f"{place}{key} {cause}")):
        stage_job({flag: place + key})
    assert read_tree("scratch") == {}


def test_an_unknown_download_method_lists_the_known(monkeypatch):
    monkeypatch.setenv("DATA_DOWNLOAD_METHOD", "FTP")
    with pytest.raises(LineageError, match="DATA_DOWNLOAD_METHOD is 'FTP': set it to MOXING or MOUNT"):
        stage_job({})


def test_staging_loads_neither_mindspore_nor_a_bucket_client():
    script = (
        "import sys; from lineage.staging import *; from lineage.staging.openi import *; stage_job(); "
        "run_name(); print([name for name in ('mindspore', 'boto3') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=environment(), text=True) == "[]\n"
