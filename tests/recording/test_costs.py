"""What recording takes from a job: room on its disk, waits, and calls of the file system."""

import concurrent.futures
import contextlib
import hashlib
import os
import threading
import time
from pathlib import Path

import pytest

from lineage import Recorder, read_run
from lineage.recording import checkpoints, writer
from lineage.summary.run_file import RunFile
from tests.support.mindinsight import eventually

LARGE = checkpoints.HASHED_AT_ONCE_BYTES + 1


@pytest.fixture
def slow_hashing(monkeypatch):
    """Each digest of a large checkpoint stops after its first bytes, until the event is set."""
    go_on, whole = threading.Event(), checkpoints.stream_digest

    class Halting:
        def __init__(self, file):
            self.file = file

        def read(self, size):
            content = self.file.read(4096)
            if threading.current_thread() is not threading.main_thread():
                go_on.wait(30)
            return content

    monkeypatch.setattr(checkpoints, "stream_digest", lambda file: whole(Halting(file)))
    yield go_on
    go_on.set()


def open_deleted_files(folder):
    targets = []
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            targets.append(os.readlink(link))
    return sum(each.startswith(str(folder)) and each.endswith("(deleted)") for each in targets)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="open files cannot be counted")
@pytest.mark.slow
def test_a_backlog_of_digests_holds_no_checkpoint_that_was_rotated_away(tmp_path, slow_hashing):
    held = []
    with Recorder(tmp_path) as run:
        for epoch in range(1, 13):
            (tmp_path / f"{epoch}.ckpt").write_bytes(bytes([epoch]) * LARGE)
            run.log_checkpoint(tmp_path / f"{epoch}.ckpt")
            (tmp_path / f"{epoch - 2}.ckpt").unlink(missing_ok=True)
            run.log_epoch()
            held.append(open_deleted_files(tmp_path))
        slow_hashing.set()
    assert max(held) <= 1  # The one that is in the middle of a read.
    assert open_deleted_files(tmp_path) == 0
    kept = [f"sha256:{hashlib.sha256(bytes([epoch]) * LARGE).hexdigest()}" for epoch in (11, 12)]
    stored = read_run(tmp_path).training.checkpoints
    assert [each.digest for each in stored] == [None] * 10 + kept
    assert [each.rotated for each in stored] == [True] * 10 + [False] * 2


def test_a_checkpoint_that_is_written_again_while_it_is_hashed_gets_no_mixed_digest(tmp_path, slow_hashing):
    with Recorder(tmp_path) as run:
        for content in (b"a", b"b"):
            (tmp_path / "last.ckpt").write_bytes(content * (LARGE + content[0]))
            run.log_checkpoint(tmp_path / "last.ckpt")
            run.log_epoch()
        slow_hashing.set()
    last = hashlib.sha256((tmp_path / "last.ckpt").read_bytes()).hexdigest()
    assert [each.digest for each in read_run(tmp_path).training.checkpoints] == [None, f"sha256:{last}"]


def test_a_late_digest_is_waited_for_once_and_is_recorded_when_it_comes(tmp_path, slow_hashing, monkeypatch):
    waits, wait = [], concurrent.futures.wait
    monkeypatch.setattr(writer, "DIGEST_SECONDS", 0.05)
    monkeypatch.setattr(
        concurrent.futures, "wait", lambda these, limit: waits.append(these) or wait(these, limit)
    )
    for name in "ab":
        (tmp_path / f"{name}.ckpt").write_bytes(bytes(LARGE))
    with Recorder(tmp_path) as run:
        run.log_epoch()
        run.log_checkpoint(tmp_path / "a.ckpt")
    run.log_values({"verdict": "keep"})
    run.log_metrics({"accuracy": 0.5})
    run.log_checkpoint(tmp_path / "b.ckpt")
    assert [len(each) for each in waits if each] == [1]
    assert read_run(tmp_path).metrics == {"accuracy": 0.5}
    slow_hashing.set()
    assert eventually(lambda: all(each.digest for each in read_run(tmp_path).training.checkpoints))


@pytest.fixture
def file_calls(monkeypatch):
    """The calls of the file system that the training's thread makes."""
    calls = []

    def counted(call):
        def counting(*arguments, **options):
            if threading.current_thread() is threading.main_thread():
                calls.append(call.__name__)
            return call(*arguments, **options)

        return counting

    for name in ("stat", "lstat", "listdir", "scandir", "replace", "mkdir"):
        monkeypatch.setattr(os, name, counted(getattr(os, name)))
    return calls


def test_logging_a_checkpoint_does_not_look_at_the_earlier_ones(tmp_path, file_calls):
    counts = []
    with Recorder(tmp_path) as run:
        for step in range(300):
            run.log_step(1.0)
            (tmp_path / f"{step}.ckpt").write_text(str(step))
            file_calls.clear()
            run.log_checkpoint(tmp_path / f"{step}.ckpt")
            counts.append(len(file_calls))
    assert 0 < counts[-1] == counts[1] < 10


def test_scores_scalars_values_and_steps_do_not_touch_the_disk(tmp_path, file_calls):
    with Recorder(tmp_path) as run:
        run.log_step(1.0)
        file_calls.clear()
        for step in range(50):
            run.log_step(1.0)
            run.log_scalars({"norm": 1.0})
            run.log_metrics({"accuracy": step}, name="validation")
            run.log_values({"step": step})
        assert file_calls == []
    assert read_run(tmp_path).metrics == {"validation": {"accuracy": 49}}


def test_a_slow_disk_is_left_to_our_own_thread(tmp_path, monkeypatch):
    in_training_thread, write = [], RunFile.write

    def slowly(*arguments, **options):
        in_training_thread.append(threading.current_thread() is threading.main_thread())
        time.sleep(0.12)
        write(*arguments, **options)

    monkeypatch.setattr(RunFile, "write", slowly)
    with Recorder(tmp_path) as run:
        for _ in range(30):
            run.log_step(1.0)
            run.log_epoch()
        assert sum(in_training_thread) <= 2
        assert eventually(lambda: read_run(tmp_path).training and read_run(tmp_path).training.epoch == 30)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_pipe_in_place_of_a_checkpoint_does_not_block_the_training(tmp_path, caplog):
    os.mkfifo(tmp_path / "pipe.ckpt")
    with Recorder(tmp_path / "run") as run:
        run.log_epoch()
        run.log_checkpoint(tmp_path / "pipe.ckpt")
    assert ["no plain file" in each for each in caplog.messages] == [True]
