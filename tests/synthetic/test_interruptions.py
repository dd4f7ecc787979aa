"""Signals, a full disk, a rival generator, and runs that go on until they are stopped."""

import contextlib
import errno
import os
import pty
import signal
import time

import pytest

from lineage import LineageError, Status, read_curves, read_run
from lineage.synthetic import generate
from tests.synthetic.generations import contents, faking, manifest_in, whole_runs

pytestmark = pytest.mark.slow


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(("number", "code", "workers"), [(signal.SIGINT, 1, 2), (signal.SIGTERM, -15, 1)])
def test_a_signal_leaves_only_whole_runs_and_their_manifest(tmp_path, number, code, workers):
    with faking(tmp_path, "--runs", 10**9, "--curves", "--workers", workers) as process:
        wait_for((tmp_path / "train_3").exists)
        os.killpg(process.pid, number)
        _, errors = process.communicate(timeout=60)
    manifest = manifest_in(tmp_path)
    assert whole_runs(tmp_path) == {entry["run"] for entry in manifest["runs"]}
    assert (process.returncode, manifest["complete"]) == (code, False)
    assert f"{len(manifest['runs'])} whole runs of seed {manifest['seed']}" in errors
    assert "Traceback" not in errors


def test_workers_end_with_a_parent_that_is_killed(tmp_path):
    with faking(tmp_path, "--runs", 10**9, "--workers", 3) as process:
        wait_for((tmp_path / "train_3").exists)
        process.kill()
        # The workers hold these pipes too, so the end of the output is the end of the last of them.
        assert process.communicate(timeout=60) == ("", "")


def test_a_full_disk_leaves_only_whole_runs(tmp_path, monkeypatch):
    rename, room = os.replace, [30_000]

    def keep_what_fits(source, target):
        room[0] -= os.path.getsize(source)
        if room[0] < 0 and "manifest" not in os.path.basename(target):
            raise OSError(errno.ENOSPC, "No space left on device")
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", keep_what_fits)
        with pytest.raises(LineageError, match=r"No space left on device.*has room.*whole runs of seed 1"):
            generate(tmp_path, 100, seed=1, curves=True)
    assert whole_runs(tmp_path) == {entry["run"] for entry in manifest_in(tmp_path)["runs"]} != set()


def test_a_disk_that_has_no_room_for_the_manifest_is_reported_with_the_runs_that_are_kept(tmp_path):
    with faking(tmp_path, "--runs", 500, max_file_size=20_000) as process:
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.count("\n")) == (1, 1)
    assert f"({len(whole_runs(tmp_path))} whole runs" in errors
    assert list(tmp_path.glob("manifest*")) == []


def test_a_name_that_a_rival_takes_midway_is_left_to_it(tmp_path, monkeypatch):
    mkdir, rivals = os.mkdir, {}

    def let_the_rival_go_first(path, *arguments):
        if str(path).endswith("train_3"):
            monkeypatch.setattr(os, "mkdir", mkdir)
            generate(tmp_path, 1, seed=2, start_id=3)
            rivals.update(contents(tmp_path / "train_3"))
        mkdir(path, *arguments)

    monkeypatch.setattr(os, "mkdir", let_the_rival_go_first)
    with pytest.raises(LineageError, match=r"train_3 already exists.*--start-id 4.*2 whole runs"):
        generate(tmp_path, 5, seed=1)
    assert contents(tmp_path / "train_3") == rivals != {}
    assert whole_runs(tmp_path) == {"train_1", "train_2", "train_3"}
    assert len(list(tmp_path.glob("manifest-*"))) == 2


def test_progress_shows_on_a_terminal(tmp_path):
    screen, terminal = pty.openpty()
    shown = b""
    with faking(tmp_path, "--runs", 3, stderr=terminal) as process, open(screen, "rb", 0) as output:
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error.
            while more := output.read(4096):
                shown += more
        assert process.wait(60) == 0
    assert b"Writing runs" in shown


def test_live_runs_advance_until_ctrl_c_and_then_match_the_manifest(tmp_path):
    with faking(tmp_path, "--runs", 5, "--live", "--curves", "--interval", 0.02) as process:
        assert [process.stdout.readline() for _ in range(3)][-1].endswith("train_3, train_4, train_5\n")
        assert [run["status"] for run in manifest_in(tmp_path)["runs"]] == 2 * ["completed"] + 3 * ["running"]
        first = read_run(tmp_path / "train_5")
        wait_for(lambda: read_run(tmp_path / "train_5").training.epoch > first.training.epoch + 2)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 0
    assert first.status is Status.RUNNING
    assert len(whole_runs(tmp_path)) == 5
    for entry in manifest_in(tmp_path)["runs"][2:]:
        run = read_run(tmp_path / entry["run"])
        assert run.status == entry["status"] == "interrupted"
        curve = read_curves(run)["loss"]
        assert run.training.epoch == entry["epoch"] == len(curve)
        assert curve[-1] == (entry["steps"], entry["loss"])
