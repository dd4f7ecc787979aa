"""What reaches the bucket while links are slow, servers are away, and jobs share a disk or a prefix."""

import os
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from lineage import LineageError, Recorder, Status, read_runs
from lineage.staging import ResultUploader, ledger, openi, repeating, stage_job
from tests.support.moxing import MoxFileRespException
from tests.support.platforms import eventually
from tests.support.programs import environment
from tests.support.s3 import READER
from tests.support.trees import read_tree, write_tree

LINEAGE = "events.out.events.summary.1700000000.0.-abc.host_lineage"


@pytest.fixture
def quick_clock(monkeypatch):
    monkeypatch.setattr(repeating, "SHORTEST_PAUSE_SECONDS", 0.05)


def epoch_in(bucket):
    runs = read_runs(bucket.url("out")) if bucket.keys("out/") else []
    return runs and runs[0].training and runs[0].training.epoch


def train_an_epoch(run, name, content):
    run.log_step(0.5)
    run.log_epoch()
    run.log_checkpoint(write_tree("out/run", {name: content}) / name)


@pytest.mark.system
def test_a_live_run_is_in_the_bucket_before_its_first_epoch_ends(s3, quick_clock):
    with ResultUploader("out", s3.url("out")), Recorder("out/run") as run:
        run.log_step(0.5)
        write_tree("out/run", {"lineage-console-abc.txt": b"so far", "notes.txt": b"later"})
        eventually(lambda: "out/run/lineage-console-abc.txt" in s3.keys("out/"))
        assert eventually(lambda: read_runs(s3.url("out")))[0].status == Status.RUNNING
        run.log_values({"sign": "of life"})
        eventually(lambda: read_runs(s3.url("out"))[0].user)
        assert "out/run/notes.txt" not in s3.keys("out/")


@pytest.mark.system
def test_on_a_slow_link_the_record_overtakes_and_the_run_says_what_arrived(s3, relay, quick_clock, caplog):
    stuck, release = threading.Event(), threading.Event()
    relay.on_request = lambda line: (
        line.startswith("PUT") and "1.ckpt" in line and (stuck.set(), release.wait(60))
    )
    with ResultUploader("out", s3.url("out")) as uploader, Recorder("out/run") as run:
        for epoch in range(1, 7):
            train_an_epoch(run, f"{epoch}.ckpt", b"weights %d" % epoch)
            Path(f"out/run/{epoch - 2}.ckpt").unlink(missing_ok=True)
            uploader.upload_soon()
            assert stuck.wait(60)
            eventually(lambda epoch=epoch: f"run/{epoch}.ckpt" in uploader._results.seen)
        eventually(lambda: epoch_in(s3) == 6)
        assert not [key for key in s3.keys("out/") if key.endswith(".ckpt")]
        release.set()
    assert f"sent to {s3.url('out')}: run/2.ckpt, run/3.ckpt, run/4.ckpt; keep more" in caplog.text
    [stored] = read_runs(s3.url("out"))
    urls = [s3.url(f"out/run/{epoch}.ckpt") if epoch in (1, 5, 6) else None for epoch in range(1, 7)]
    assert [checkpoint.url for checkpoint in stored.training.checkpoints] == urls
    assert [s3.url(key) for key in s3.keys("out/") if key.endswith(".ckpt")] == list(filter(None, urls))


@pytest.mark.system
def test_what_an_outage_kept_back_goes_up_by_itself_afterwards(s3, relay, quick_clock, caplog):
    with ResultUploader("out", s3.url("out")) as uploader:
        relay.cut()
        write_tree("out", {"1.ckpt": b"1", "2.ckpt": b"2"})
        uploader.upload_soon()
        eventually(lambda: "this is tried again later" in caplog.text)
        os.remove("out/1.ckpt")
        relay.mend()
        eventually(lambda: s3.keys() == ["out/2.ckpt"])
    assert caplog.text.count(": 1.ckpt; keep more") == 1


def test_a_checkpoint_that_was_overwritten_has_a_url_only_for_the_version_in_the_bucket(obs):
    def urls():
        return [each.url for each in read_runs(obs.url("out"))[0].training.checkpoints]

    def refuse(source, url):
        if source.endswith(".ckpt"):
            raise PermissionError

    uploader, url = ResultUploader("out", obs.url("out")), obs.url("out/run/best.ckpt")
    with Recorder("out/run") as run:
        train_an_epoch(run, "best.ckpt", b"first")
        eventually(lambda: read_runs("out")[0].training.checkpoints)
        uploader.upload()
        assert urls() == [url]
        train_an_epoch(run, "best.ckpt", b"later")
    obs.file.before_copy = refuse
    with pytest.raises(LineageError):
        uploader.upload()
    assert urls() == [url, None]
    obs.file.before_copy = lambda source, url: None
    uploader.upload()
    assert urls() == [None, url]


@pytest.mark.parametrize("first_job", ["ended", "killed"])
def test_runs_that_were_deleted_from_the_bucket_do_not_come_back(bucket, monkeypatch, caplog, first_job):
    def job(name):
        monkeypatch.setattr(ledger, "_found", {})  # As in a new process.
        staged = stage_job({"train_url": bucket.url("out/")})
        with ResultUploader(staged.output, staged.output_url):
            write_tree(staged.output / name, {LINEAGE: name.encode(), "net.ckpt": b"w"})
        return staged.output

    output = job("a")
    if first_job == "killed":
        write_tree(output / "a", {LINEAGE: b"later", "unsent.ckpt": b"w"})
    for key in bucket.keys("out/"):
        bucket.delete(key)
    job("b")
    assert bucket.keys() == [f"out/b/{LINEAGE}", "out/b/net.ckpt"]
    assert f"being an earlier job's: a/{LINEAGE}, a/net.ckpt" in caplog.text
    if first_job == "killed":
        job("a")
        assert "out/a/unsent.ckpt" in bucket.keys("out/")


@pytest.mark.parametrize("name", ["ckpt_0/net.ckpt", "scores.csv", "run/rank_1.json"])
@pytest.mark.parametrize("second_disk", ["node-1", "node-2"])
def test_jobs_that_save_to_one_name_both_keep_their_file(bucket, monkeypatch, caplog, second_disk, name):
    def save(job, disk, content):
        monkeypatch.setenv("BATCH_JOB_ID", job)
        ResultUploader(write_tree(disk, {name: content}), bucket.url("out/")).upload()

    save("first", "node-1", b"1")
    save("first", "node-1", b"11")
    save("second", second_disk, b"11")
    assert not caplog.text
    save("second", second_disk, b"22")
    save("second", second_disk, b"222")
    (aside,) = set(bucket.keys()) - {f"out/{name}"}
    assert (bucket.get(f"out/{name}"), bucket.get(aside)) == (b"11", b"222")
    assert caplog.text.count(f"so this job's go to {bucket.url(aside.removesuffix(name))};") == 1


@pytest.mark.parametrize("send", [openi.env_to_openi, openi.obs_copy_folder])
def test_a_models_folder_goes_aside_as_a_whole(obs, send):
    theirs = {"model/config.json": b"{}", "model/w.safetensors": b"theirs"}
    obs.put_all({f"out/{name}": content for name, content in theirs.items()})
    send(write_tree("out", {"model/config.json": b"{}", "other/a": b"a"}), obs.url("out"))
    send(write_tree("out", {"model/w.safetensors": b"ours", "model/new": b"n"}), obs.url("out"))
    names = list(obs.keys())
    stored = {name.removeprefix("out/"): obs.get(name) for name in names}
    aside = {name.partition("/")[2]: stored.pop(name) for name in list(stored) if name.startswith("job-")}
    assert stored == {**theirs, "other/a": b"a"}
    assert aside == {"model/config.json": b"{}", "model/w.safetensors": b"ours", "model/new": b"n"}


@pytest.mark.system
def test_many_new_files_cost_no_request_each_to_find_other_jobs(s3, relay):
    ResultUploader(write_tree("out", {f"run/{n}.png": b"ours" for n in range(50)}), s3.url("out")).upload()
    assert len(s3.keys("out/run/")) == 50
    assert len([line for line in relay.requests if not line.startswith("PUT")]) < 10


@pytest.mark.parametrize("may_list", [True, False])
@pytest.mark.parametrize("folder", ["", "run/", "run/images/"])
def test_another_jobs_file_is_found_among_many_new_ones(obs, monkeypatch, folder, may_list):
    def refuse(url, recursive):
        raise MoxFileRespException(403, "AccessDenied")

    obs.put(f"out/{folder}7.png", b"theirs")
    if not may_list:
        monkeypatch.setattr(obs.file, "list_directory", refuse)
    ours = write_tree("out", {f"{folder}{n}.png": b"ours" for n in range(50)})
    ResultUploader(ours, obs.url("out")).upload()
    assert obs.get(f"out/{folder}7.png") == b"theirs"
    assert len([key for key in obs.keys("out/") if key.startswith("out/job-")]) == 50


def test_a_single_file_replaces_only_what_this_job_sent(obs):
    obs.put("single/m.csv", b"theirs")
    for content in (b"1", b"2"):
        for name in ("m.csv", "own.csv"):
            openi.obs_copy_file(write_tree("out", {name: content}) / name, obs.url(f"single/{name}"))
    assert list(map(obs.get, obs.keys())) == [b"2", b"theirs", b"2"]


def test_a_checkpoint_that_went_aside_is_recorded_with_the_url_that_it_has(obs):
    obs.put("out/run/best.ckpt", b"another job's")
    with Recorder("out/run") as run:
        train_an_epoch(run, "best.ckpt", b"ours")
    ResultUploader("out", obs.url("out")).upload()
    (checkpoint,) = read_runs(obs.url("out"))[0].training.checkpoints
    assert obs.get(checkpoint.url.removeprefix(obs.url(""))) == b"ours"
    assert obs.get("out/run/best.ckpt") == b"another job's"


def test_a_job_that_resumes_a_run_may_replace_its_files(obs, caplog):
    obs.put("out/run/best.ckpt", b"epoch 1")
    obs.put("out/run/log.txt", b"1")
    uploader = ResultUploader("out", obs.url("out"))
    uploader.download("run")
    write_tree("out", {"run/best.ckpt": b"epoch 2", "run/log.txt": b"1 2"})
    uploader.upload()
    assert list(map(obs.get, obs.keys())) == [b"epoch 2", b"1 2"]
    assert not caplog.text


def test_a_job_whose_checkpoint_another_program_replaced_is_told(obs, caplog):
    ResultUploader(write_tree("out", {"net.ckpt": b"1"}), obs.url("out")).upload()
    obs.put("out/net.ckpt", b"22")
    ResultUploader("out", obs.url("out")).upload()
    assert "another job has overwritten net.ckpt" in caplog.text


def test_a_job_that_the_same_launcher_starts_next_is_another_job(monkeypatch, caplog):
    def save(content):
        ResultUploader(write_tree("out", {"ckpt_0/net.ckpt": content}), "far").upload()

    for name, value in {"MS_ROLE": "MS_WORKER", "MS_WORKER_NUM": "2", "MS_SCHED_PORT": "8118"}.items():
        monkeypatch.setenv(name, value)
    save(b"1")
    save(b"11")
    assert not caplog.text
    monkeypatch.setattr("lineage.staging.run_names._STARTED", time.time())
    save(b"222")
    assert sorted(path.read_bytes() for path in Path("far").rglob("net.ckpt")) == [b"11", b"222"]


@pytest.mark.system
def test_a_url_that_cannot_be_written_is_refused_before_any_work(s3, monkeypatch):
    flags = {"data_url": s3.put("data/a", b"a").removesuffix("a"), "train_url": s3.url("out")}
    stage_job({"train_url": s3.url("out")})
    assert (s3.keys(), s3.open_uploads()) == (["data/a"], [])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER)
    with pytest.raises(LineageError, match=f"cannot write to {s3.url('out')}: the credentials were refused"):
        stage_job(flags)
    assert read_tree("scratch") == {}
    with pytest.raises(LineageError, match="cannot write to"), ResultUploader("out", s3.url("out")):
        pytest.fail("it trained")


def test_moxing_finds_a_url_that_cannot_be_written(obs):
    obs.file.is_read_only = True
    with pytest.raises(LineageError, match="cannot write to obs://bucket/out: the credentials were refused"):
        stage_job({"train_url": obs.url("out")})


@pytest.mark.system
def test_a_server_that_is_away_at_the_start_only_warns(s3, relay, caplog):
    relay.cut()
    assert stage_job({"train_url": s3.url("out")}).output_url
    assert "results will not arrive unless this passes" in caplog.text


def test_a_failed_last_upload_gives_a_command_that_sends_the_rest():
    Path("far away").write_text("a file is in the way")
    with pytest.raises(LineageError) as caught:
        ResultUploader(write_tree("it's $out", {"a": b"a"}), "far away").upload()
    os.remove("far away")
    subprocess.run(str(caught.value).partition("run: ")[2], shell=True, env=environment(), check=True)
    assert read_tree("far away") == {"a": b"a"}


def test_an_interrupted_last_upload_gives_the_command_too(obs, caplog):
    def interrupt(source, url):
        raise KeyboardInterrupt

    obs.file.before_copy = interrupt
    with pytest.raises(KeyboardInterrupt):
        ResultUploader(write_tree("out", {"a": b"a"}), obs.url("out")).upload()
    assert shlex.join([sys.executable, "-m", "lineage.staging", os.path.abspath("out")]) in caplog.text


def test_checkpoints_that_are_not_whole_stay_back(obs, caplog):
    write_tree("out", {"net-1_4.ckpt": b"whole", "net-2_4.tmp": b"ha"})
    with open("out/net-3_4.ckpt", "ab", buffering=0) as saving, open("out/net-1_4.ckpt", "rb"):
        saving.write(b"ha")
        ResultUploader("out", obs.url("out")).upload()
    assert obs.keys() == ["out/net-1_4.ckpt"]
    assert "still written: net-2_4.tmp, net-3_4.ckpt" in caplog.text


@pytest.mark.mindspore
def test_the_last_upload_waits_for_a_checkpoint_that_is_saved_in_the_background(obs):
    import mindspore

    network = mindspore.nn.Dense(2000, 2000, weight_init="zeros")
    with ResultUploader("out", obs.url("out")) as uploader:
        mindspore.save_checkpoint(network, "out/net.ckpt", async_save=True)
        uploader.upload_soon()
    assert obs.keys() == ["out/net.ckpt"]
    assert len(obs.get("out/net.ckpt")) == os.path.getsize("out/net.ckpt") > 16_000_000
