import errno
import logging
import os
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from lineage import LineageError
from lineage.staging import ResultUploader, ledger
from tests.support.programs import environment
from tests.support.trees import read_tree, write_tree

LINEAGE = "run/events.out.events.summary.1700000000.0.-abc.host_lineage"
URL = "obs://bucket/out/"

STOPPED_JOB = """
import os, signal, sys, threading, time
from pathlib import Path
from lineage.staging import ResultUploader
from lineage.storage.local import LocalStorage
from lineage.process.signals import SigtermHook

busy, upload = threading.Event(), LocalStorage.upload

def slow_for_checkpoints(self, path, url, advance):
    if path.suffix == ".ckpt" and sys.argv[2] == "slow":
        busy.set()
        time.sleep(600)
    upload(self, path, url, advance)
    if path.read_text() == "interrupted":
        print("lineage is up", flush=True)

LocalStorage.upload = slow_for_checkpoints
record = Path("out", sys.argv[1])
if "handler" in sys.argv:
    signal.signal(signal.SIGTERM, lambda *_: (print("my handler", flush=True), sys.exit(7)))
signal.signal(signal.SIGINT, signal.default_int_handler)
with ResultUploader("out", "far") as uploader:
    SigtermHook(lambda: record.write_text("interrupted")).install()
    if sys.argv[2] == "slow":
        uploader.upload_soon()
        busy.wait()
    os.kill(os.getpid(), signal.SIGINT if "ctrl-c" in sys.argv else signal.SIGTERM)
    time.sleep(600)
"""


def sent(obs):
    names = [url[len(URL) :] for _, url in obs.file.copies]
    obs.file.copies.clear()
    return names


def test_leaving_the_block_uploads_the_results(bucket):
    with ResultUploader("out", bucket.url("out")):
        write_tree("out", {LINEAGE: b"run", "ckpt_0/模型.ckpt": b"w", ".lineage-0a.tmp": b"half"})
    assert bucket.keys() == ["out/ckpt_0/模型.ckpt", f"out/{LINEAGE}"]


def test_only_what_changed_goes_up_whichever_rank_sent_the_rest(obs):
    write_tree("out", {"a": b"1", "b": b"1"})
    ResultUploader("out", URL).upload()
    assert sorted(sent(obs)) == ["a", "b"]
    write_tree("out", {"b": b"22", "c": b"1"})
    ResultUploader("out", URL).upload()
    assert sorted(sent(obs)) == ["b", "c"]
    assert sorted(os.listdir("out")) == ["a", "b", "c"]


def test_lineage_files_go_first(obs):
    write_tree("out", {"a.ckpt": b"w", LINEAGE: b"run", "run/rank_1.json": b"{}", "z.ckpt": b"w"})
    ResultUploader("out", URL).upload()
    assert sorted(sent(obs)[:2]) == [LINEAGE, "run/rank_1.json"]


def test_a_file_that_the_bucket_lost_goes_up_again(bucket):
    uploader = ResultUploader(write_tree("out", {"a": b"a"}), bucket.url("out/"))
    uploader.upload()
    bucket.delete("out/a")
    uploader.upload()
    assert bucket.keys() == ["out/a"]


def test_a_file_that_changes_on_its_way_goes_again(obs):
    deliver = obs.file.deliver

    def deliver_and_grow(url, content):
        deliver(url, content)
        if content == b"half":
            Path("out/a").write_bytes(b"half and the rest")

    obs.file.deliver = deliver_and_grow
    ResultUploader(write_tree("out", {"a": b"half"}), URL).upload()
    assert obs.get("out/a") == b"half and the rest"


def test_a_checkpoint_that_is_rotated_away_is_no_failure(obs):
    obs.file.before_copy = lambda source, url: source.endswith("old.ckpt") and os.remove("out/old.ckpt")
    write_tree("out", {"old.ckpt": b"1", "new.ckpt": b"2"})
    os.chmod("out/old.ckpt", 0o400)  # As MindSpore leaves it.
    ResultUploader("out", URL).upload()
    assert obs.keys() == ["out/new.ckpt"]


def test_an_epoch_upload_does_not_make_training_wait(obs):
    started, release = threading.Event(), threading.Event()
    obs.file.before_copy = lambda source, url: (started.set(), release.wait(60))
    with ResultUploader(write_tree("out", {"1.ckpt": b"1"}), URL) as uploader:
        uploader.upload_soon()
        assert started.wait(60)
        write_tree("out", {"2.ckpt": b"2"})
        uploader.upload_soon()
        assert obs.keys() == []
        release.set()
    assert sent(obs) == ["1.ckpt", "2.ckpt"]


def test_a_failed_epoch_upload_warns_and_the_next_makes_it_good(obs, monkeypatch):
    events = queue.Queue()
    monkeypatch.setattr(
        logging.getLogger("lineage"), "handle", lambda record: events.put(record.getMessage())
    )
    uploader = ResultUploader(write_tree("out", {"a": b"a"}), URL)
    obs.file.refuses = True
    uploader.upload_soon()
    assert "obs://bucket/out/a: the credentials were refused" in events.get(timeout=60)
    obs.file.refuses = False
    obs.file.before_copy = lambda source, url: events.put(url)
    uploader.upload_soon()
    assert events.get(timeout=60) == "obs://bucket/out/a"
    uploader.upload()
    assert sent(obs) == ["a"]


@pytest.mark.parametrize("error", [ValueError("diverged"), KeyboardInterrupt(), SystemExit(3)])
def test_results_go_up_after_a_failure(obs, error):
    with pytest.raises(type(error)), ResultUploader(write_tree("out", {"log": b"so far"}), URL):
        raise error
    assert obs.keys() == ["out/log"]


@pytest.mark.parametrize("ending", [lambda: None, sys.exit], ids=["return", "exit-0"])
def test_a_failed_final_upload_raises_and_says_where_the_files_are(obs, tmp_path, ending):
    obs.file.refuses = True
    message = f"refused .* likewise for 1 more; the results are still in {tmp_path / 'out'}"
    with (
        pytest.raises(LineageError, match=message),
        ResultUploader(write_tree("out", {"a": b"", "b": b""}), URL),
    ):
        ending()


def test_a_failed_final_upload_does_not_hide_the_jobs_own_error(obs, caplog):
    obs.file.refuses = True
    with pytest.raises(ValueError, match="diverged"), ResultUploader(write_tree("out", {"a": b"a"}), URL):
        raise ValueError("diverged")
    assert "the results are still in" in caplog.text


def test_one_unreadable_file_does_not_keep_back_the_others(obs):
    def refuse(source, url):
        if source.endswith("_lineage"):
            raise PermissionError(errno.EACCES, "Permission denied", source)

    obs.file.before_copy = refuse
    with pytest.raises(LineageError, match="Permission denied"):
        ResultUploader(write_tree("out", {LINEAGE: b"run", "a.ckpt": b"w"}), URL).upload()
    assert obs.keys() == ["out/a.ckpt"]


def test_results_leave_a_volume_whose_lost_and_found_is_roots(obs, monkeypatch):
    def as_a_user(path, scandir=os.scandir):
        if str(path).endswith("lost+found"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    write_tree("out", {"a": b"a", "lost+found/b": b"b"})
    monkeypatch.setattr(os, "scandir", as_a_user)
    with ResultUploader("out", URL):
        pass
    assert sent(obs) == ["a"]


def test_results_leave_a_full_disk(obs, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ledger, "locked", full)
    monkeypatch.setattr(ledger, "replace_file", full)
    ResultUploader(write_tree("out", {"a": b"a"}), URL).upload()
    assert sent(obs) == ["a"]


def stopped_job(*how):
    write_tree("out", {LINEAGE: b"running", "a.ckpt": b"w"})
    command = [sys.executable, "-c", STOPPED_JOB, LINEAGE, *how]
    return subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE)


def test_sigterm_records_then_uploads_then_ends_the_process():
    with stopped_job("fast") as job:
        assert job.wait(60) == -signal.SIGTERM
    assert read_tree("far") == {LINEAGE: b"interrupted", "a.ckpt": b"w"}


def test_on_sigterm_the_lineage_does_not_queue_behind_a_large_checkpoint():
    with stopped_job("slow") as job:
        line = job.stdout.readline()
        job.kill()
    assert line == b"lineage is up\n"
    assert read_tree("far") == {LINEAGE: b"interrupted"}


def test_a_slow_upload_does_not_keep_the_users_sigterm_handler_waiting(monkeypatch):
    monkeypatch.setenv("LINEAGE_UPLOAD_STOP_SECONDS", "600")
    with stopped_job("slow", "handler") as job:
        (deadline := threading.Timer(30, job.kill)).start()
        lines = {job.stdout.readline(), job.stdout.readline()}
        deadline.cancel()
        job.kill()
    assert lines == {b"lineage is up\n", b"my handler\n"}


def test_the_upload_after_ctrl_c_is_cut_short(monkeypatch):
    monkeypatch.setenv("LINEAGE_UPLOAD_STOP_SECONDS", "1")
    with stopped_job("slow", "ctrl-c") as job:
        try:
            assert job.wait(30) == -signal.SIGINT
        finally:
            job.kill()


def test_the_sigterm_handler_is_restored(obs):
    before = signal.getsignal(signal.SIGTERM)
    with ResultUploader("out", URL):
        assert signal.getsignal(signal.SIGTERM) != before
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize(("url", "role"), [(None, ""), ("out/", ""), (URL, "MS_SCHED")])
def test_there_is_nothing_to_do_without_another_place_or_in_the_scheduler(obs, monkeypatch, url, role):
    monkeypatch.setenv("MS_ROLE", role)
    with ResultUploader(write_tree("out", {"a": b"a"}), url) as uploader:
        uploader.upload_soon()
    assert (os.listdir(), obs.keys()) == (["out"], [])


@pytest.mark.parametrize(
    ("folder", "url", "cause"),
    [
        (URL, "out", "give the folder first"),
        ("out", "out/copy", "into itself"),
        ("out", Path(URL), "a slash"),
    ],
)
def test_mistaken_places_are_refused_before_training(obs, folder, url, cause):
    with pytest.raises(LineageError, match=cause):
        ResultUploader(folder, url)
